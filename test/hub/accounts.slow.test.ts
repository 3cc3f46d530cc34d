import { sql } from "kysely";
import { afterEach, beforeAll, expect, it, vi } from "vitest";
import { authenticate } from "../../hub/accounts/authenticate.js";
import { beginSession } from "../../hub/accounts/sessions.js";
import { noise } from "../support/snapshots.js";
import { artifactOf, basic, Client, descriptorOf, digestOf } from "./client.js";
import { HOUR, newHub, onEachDatabase } from "./fixture.js";

const PASSWORD = "crème brûlée";

afterEach(() => vi.useRealTimers().restoreAllMocks());

function skip(ms) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ms, shouldAdvanceTime: true });
}

onEachDatabase("accounts", (backEnds) => {
  let hub;
  let alice;
  let bob;
  beforeAll(async () => {
    hub = await newHub(backEnds, { proxies: 1 });
    alice = await hub.user("alice", { team: "admin" }, { password: PASSWORD });
    bob = await hub.user("bob", { team: "write" });
    for (const name of ["alice/a", "alice/a_b", "alice/deep/x", "alice/deeper", "team/t"])
      await alice.pushArtifact(name, "v1", [name]);
  });
  const canPush = async (client, name) =>
    (await client.call("POST", `/v2/${name}/blobs/uploads/`)).status === 202;
  const visible = async (client) => (await client.ok("GET", "/v2/_catalog")).json.repositories;
  const whoami = (secret) => new Client(hub.url, secret).outcome("GET", "/api/v1/whoami");
  const logIn = (username, password, address) =>
    hub.anonymous.call("POST", "/api/v1/login", { username, password }, { "x-forwarded-for": address });

  it("gives users their own namespace and their organisations', and library/ to admins alone", async () => {
    const names = ["bob/x", "team/x", "alice/x", "bobby/x", "library/x"];
    expect(await Promise.all(names.map((name) => canPush(bob, name)))).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(await canPush(hub.admin, "library/x")).toBe(true);
    expect(await hub.admin.outcome("POST", "/api/v1/accounts", { name: "library" })).toBe("400 BAD_REQUEST");
    expect(await hub.admin.outcome("POST", "/api/v1/accounts", { name: " Team " })).toBe("409 CONFLICT");
  });

  it("holds a token to its scope and repositories, in listings as in single requests", async () => {
    const reading = await hub.token({ user: "alice", scope: "read" });
    await reading.pull("alice/a", "v1");
    expect(await canPush(reading, "alice/a")).toBe(false);

    const confined = await hub.token({
      user: "alice",
      scope: "admin",
      repositories: ["alice/a", "alice/deep/*", "bob/*"],
    });
    expect(await visible(confined)).toEqual(["alice/a", "alice/deep/x"]);
    const names = ["alice/a", "alice/deep/new", "alice/a_b", "alice/deeper", "bob/x"];
    expect(await Promise.all(names.map((name) => canPush(confined, name)))).toEqual([
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(await confined.outcome("GET", "/v2/alice/deeper/manifests/v1")).toBe("404 NAME_UNKNOWN");

    const ofAdmin = await hub.token({ user: "admin", scope: "write" });
    for (const lesser of [reading, confined, ofAdmin]) {
      expect(await lesser.outcome("POST", "/api/v1/tokens", { scope: "admin" })).toBe("403 DENIED");
      expect(await lesser.outcome("GET", "/api/v1/audit")).toBe("403 DENIED");
      const session = await logIn("alice", lesser.token, "192.0.2.1");
      const { scope, repositories } = await lesser.api("GET", "/whoami");
      expect(session.json.token).toMatchObject({ scope, repositories });
    }
    expect(await alice.outcome("PATCH", "/api/v1/accounts/alice", { admin: true })).toBe("403 DENIED");
  });

  it("ends a token when it expires or is revoked, with the sessions begun from it", async () => {
    const { secret, token } = await alice.api("POST", "/tokens", { name: "ci", expires_in_seconds: 60 });
    const first = await beginSession(hub.inner, { username: "", password: secret }, undefined, 9999);
    const second = await beginSession(hub.inner, { username: "", password: first.secret }, undefined, 9999);
    const outcomes = () => Promise.all([secret, first.secret, second.secret].map(whoami));
    expect(await outcomes()).toEqual(["200", "200", "200"]);
    skip(61_000);
    expect(await outcomes()).toEqual(Array(3).fill("401 UNAUTHORIZED"));
    vi.useRealTimers();
    await alice.api("DELETE", `/tokens/${token.id}`);
    expect(await outcomes()).toEqual(Array(3).fill("401 UNAUTHORIZED"));
  });

  it("lets a token that expires make none that outlasts it, and a password make any", async () => {
    const first = await alice.api("POST", "/tokens", {
      name: "brief",
      scope: "admin",
      expires_in_seconds: 600,
    });
    const expiryThrough = async (secret) =>
      (await new Client(hub.url, secret).api("POST", "/tokens", { name: "next" })).token.expires_at;
    const session = async (username, password) =>
      (await beginSession(hub.inner, { username, password }, undefined, 60)).secret;
    expect(await expiryThrough(first.secret)).toBe(first.token.expires_at);
    expect(await expiryThrough(await session("", first.secret))).toBe(first.token.expires_at);
    expect(await expiryThrough(await session("alice", PASSWORD))).toBeNull();
  });

  it("keeps no secret in the database, a listing or the audit log", async () => {
    const { secret, token } = await alice.api("POST", "/tokens", {});
    await logIn(PASSWORD, "typed into the wrong field", "192.0.2.2");
    const listed = await alice.api("GET", "/tokens");
    expect(listed.tokens).toContainEqual(token);
    const tables = ["tokens", "accounts", "audit_events"].map((name) =>
      sql.raw(`select * from ${name}`).execute(hub.inner.db.read),
    );
    const everything = JSON.stringify([await Promise.all(tables), listed, hub.auditLines()]);
    for (const text of [secret.slice(6), PASSWORD, hub.adminToken]) expect(everything).not.toContain(text);
  });

  it("takes a lost role away at once", async () => {
    const carol = await hub.user("carol", { team: "read" });
    await carol.pull("team/t", "v1");
    await alice.api("DELETE", "/accounts/team/members/carol");
    expect(await carol.outcome("GET", "/v2/team/t/manifests/v1")).toBe("404 NAME_UNKNOWN");
  });

  it("logs in with a password however its accents are composed, and OCI clients too", async () => {
    const { secret } = (await logIn("Alice ", PASSWORD.normalize("NFD"), "192.0.2.3")).json;
    expect(await new Client(hub.url, secret).api("GET", "/whoami")).toMatchObject({
      user: "alice",
      admin: false,
      organisations: [{ name: "team", role: "admin" }],
    });
    await new Client(hub.url, secret).api("POST", "/logout");
    expect(await whoami(secret)).toBe("401 UNAUTHORIZED");

    const { token } = (await hub.anonymous.ok("GET", "/auth/token", undefined, basic("alice", PASSWORD)))
      .json;
    expect(await whoami(token)).toBe("200");
    skip(HOUR + 1000);
    expect(await whoami(token)).toBe("401 UNAUTHORIZED");
  });

  it("needs the old password for a new one, and then ends other sessions", async () => {
    const dave = await hub.user("dave", {}, { password: "first password" });
    const session = await beginSession(
      hub.inner,
      { username: "dave", password: "first password" },
      undefined,
      60,
    );
    const change = { password: "second password" };
    expect(await dave.outcome("PATCH", "/api/v1/accounts/dave", change)).toBe("401 UNAUTHORIZED");
    await dave.api("PATCH", "/accounts/dave", { ...change, current_password: "first password" });
    await expect(authenticate(hub.inner, session.secret, undefined)).rejects.toThrow(/revoked/);
    expect((await logIn("dave", "second password", "192.0.2.4")).status).toBe(200);
    await hub.admin.api("DELETE", "/accounts/dave/credentials");
    expect([(await logIn("dave", "second password", "192.0.2.4")).status, await whoami(dave.token)]).toEqual([
      401,
      "401 UNAUTHORIZED",
    ]);
  });

  it("locks an address out after ten different wrong secrets, but not its good tokens or other addresses", async () => {
    // Its own hub, since the clock goes back when this test ends.
    const hub = await newHub(backEnds, { proxies: 1 });
    const alice = await hub.user("alice", {}, { password: PASSWORD });
    const from = (address, secret) =>
      hub.anonymous.call("GET", "/v2/", undefined, {
        ...basic("x", secret),
        "x-forwarded-for": `10.0.0.1, ${address}`,
      });
    for (let n = 0; n < 20; n++) expect((await from("192.0.2.9", "one stale token")).status).toBe(401);
    const guesses = await Promise.all(Array.from({ length: 20 }, (_, n) => from("192.0.2.9", `guess ${n}`)));
    expect(guesses.filter(({ status }) => status === 401)).toHaveLength(9);
    const refused = await from("192.0.2.9", hub.adminToken);
    expect(refused.outcome).toBe("429 TOOMANYREQUESTS");
    expect(Number(refused.headers["retry-after"])).toBeGreaterThan(0);
    const login = { username: "alice", password: PASSWORD };
    expect(
      (await alice.call("POST", "/api/v1/login", login, { "x-forwarded-for": "192.0.2.9" })).status,
    ).toBe(429);
    expect((await from("192.0.2.9", alice.token)).status).toBe(200);
    expect((await from("192.0.2.10", hub.adminToken)).status).toBe(200);
    vi.spyOn(performance, "now").mockReturnValue(performance.now() + 61_000);
    expect((await from("192.0.2.9", hub.adminToken)).status).toBe(200);
  });

  it("hashes a password once for all who send it at the same time", async () => {
    const check = vi.fn(async () => false);
    await Promise.all([1, 2, 3].map(() => hub.inner.logins.checks.run("guess", { address: "a" }, check)));
    expect(check).toHaveBeenCalledTimes(1);
    await hub.inner.logins.checks.run("guess", { address: "a" }, check);
    expect(check).toHaveBeenCalledTimes(2);
  });

  it("locks an account after thirty wrong passwords from any addresses", () => {
    const guess = (n) => hub.inner.logins.attempt(`guess ${n}`, { address: `192.0.2.${n}`, account: "bob" });
    for (let n = 0; n < 30; n++) guess(n);
    expect(() => guess(30)).toThrow(/too many failed logins for this account/);
  });

  it("mounts nothing that the caller may not read, and shows no one another's upload", async () => {
    for (const query of ["&from=alice/a", ""]) {
      expect(
        await bob.outcome("POST", `/v2/bob/loot/blobs/uploads/?mount=${digestOf("alice/a")}${query}`),
      ).toBe("202");
    }
    expect(await bob.outcome("POST", `/v2/bob/loot/blobs/uploads/?mount=${digestOf("team/t")}`)).toBe("201");
    const upload = await alice.beginUpload("team/t");
    expect(await bob.outcome("PATCH", upload, "x")).toBe("404 BLOB_UPLOAD_UNKNOWN");
    expect(await alice.outcome("PATCH", upload.replace("team/t", "alice/a"), "x")).toBe(
      "404 BLOB_UPLOAD_UNKNOWN",
    );
  });

  it("lets a writer publish only with a repository's first version, and outsiders only read a public one", async () => {
    const patch = (name, change) => bob.outcome("PATCH", `/api/v1/repositories/${name}`, change);
    const publish = async (name, manifest) => {
      for (const blob of ["{}", "open"]) await bob.pushBlob(name, blob);
      return bob.outcome("PUT", `/v2/${name}/manifests/v1`, manifest, { "forkd-visibility": "public" });
    };
    expect(await patch("team/open", { visibility: "public" })).toBe("403 DENIED");
    expect(await publish("team/open", artifactOf(["never sent"]))).toBe("400 MANIFEST_BLOB_UNKNOWN");
    expect((await bob.api("GET", "/repositories/team/open")).visibility).toBe("private");
    await bob.pushArtifact("team/open", undefined, ["signature"], {
      subject: descriptorOf(artifactOf(["open"])),
    });
    for (const _ of ["first", "repeated"])
      expect(await publish("team/open", artifactOf(["open"]))).toBe("201");

    await alice.api("PATCH", "/repositories/team/prepared", { visibility: "private" });
    for (const name of ["team/t", "team/prepared"])
      expect(await publish(name, artifactOf(["open"]))).toBe("403 DENIED");
    expect(await bob.tags("team/prepared")).toEqual([]);
    expect(await patch("team/open", { visibility: "public", description: "same" })).toBe("200");
    for (const change of [{ visibility: "public" }, { keep_last: 1 }, { immutable_tags: true }]) {
      expect(await patch("team/t", change)).toBe("403 DENIED");
    }
    await hub.anonymous.pull("team/open", "v1");
    expect(await visible(hub.anonymous)).toEqual(["team/open"]);
    expect((await hub.anonymous.putManifest("team/open", "v1", artifactOf([]))).status).toBe(401);
    expect(await new Client(hub.url, "wrong").outcome("GET", "/v2/team/open/tags/list")).toBe(
      "401 UNAUTHORIZED",
    );
    await alice.api("PATCH", "/repositories/team/open", { visibility: "private" });
    expect(await hub.anonymous.outcome("GET", "/v2/team/open/manifests/v1")).toBe("401 UNAUTHORIZED");
  });

  it("holds a namespace to its quota by every way in, counting each blob once", async () => {
    const erin = await hub.user("erin", { team: "read" }, { quota_bytes: 10_000 });
    const held = noise("held", 6000);
    const more = noise("more", 6000);
    const { manifest } = await erin.pushArtifact("erin/a", "v1", [held]);
    await erin.pushBlob("erin/b", held);
    await alice.pushBlob("team/t", more);
    const uploads = "/v2/erin/b/blobs/uploads/";
    const refusals = [
      await erin.call("POST", `${uploads}?digest=${digestOf(more)}`, more),
      await erin.call("POST", `${uploads}?digest=${digestOf(more)}`, new Blob([more]).stream()),
      await erin.call("POST", `${uploads}?mount=${digestOf(more)}`),
      await erin.call("PATCH", await erin.beginUpload("erin/b"), new Blob([more]).stream()),
      await erin.putManifest("erin/a", "v2", artifactOf([], { annotations: { big: "x".repeat(6000) } })),
    ];
    for (const { outcome, error } of refusals) {
      expect(outcome).toBe("403 DENIED");
      expect(error.message).toMatch(/erin uses .* of its quota of 9.8 KiB/);
    }
    expect((await erin.api("GET", "/accounts/erin")).used_bytes).toBe(6000 + 2 + manifest.length);

    const racing = [1, 2, 3]
      .map((n) => noise(n, 3000))
      .map((bytes) => erin.call("POST", `${uploads}?digest=${digestOf(bytes)}`, bytes));
    expect((await Promise.all(racing)).map(({ status }) => status).sort()).toEqual([201, 403, 403]);
  });

  it("removes an account only once no new one of that name could inherit its repositories", async () => {
    const frank = await hub.user("frank");
    await frank.pushArtifact("frank/x", "v1", []);
    expect(await hub.admin.outcome("DELETE", "/api/v1/accounts/frank")).toBe("409 CONFLICT");
    await frank.api("DELETE", "/repositories/frank/x");
    await hub.admin.api("DELETE", "/accounts/frank");
    expect(await whoami(frank.token)).toBe("401 UNAUTHORIZED");
    expect(await hub.admin.outcome("DELETE", "/api/v1/accounts/admin")).toBe("409 CONFLICT");
  });

  it("hands an admin's repositories to a new account of their name only when asked", async () => {
    await hub.admin.pushArtifact("grace/secret", "v1", []);
    for (const kind of ["user", "organisation"]) {
      const { outcome, error } = await hub.admin.call("POST", "/api/v1/accounts", { name: "grace", kind });
      expect([outcome, error.message]).toEqual(["409 CONFLICT", expect.stringContaining("grace/secret")]);
    }
    await (await hub.user("grace", {}, { adopt: true })).pull("grace/secret", "v1");
  });

  it("takes no form that another site's page posts", async () => {
    const form = { origin: "http://elsewhere.example", "content-type": "text/plain" };
    expect(await alice.outcome("POST", "/api/v1/tokens", {}, form)).toBe("415 BAD_REQUEST");
  });
});
