import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { Sandbox as E2b, Template } from "e2b";
import { beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { startDaemon } from "../../../daemon/start-daemon.js";
import { rebootTag } from "../../../runtime/find/find-runnable.js";
import { range } from "../../../runtime/network/addresses.js";
import { hostRanges } from "../../../runtime/network/host-facts.js";
import { planNetwork } from "../../../runtime/network/plan.js";
import { isAllowed } from "../../../runtime/network/rules.js";
import { isLocalTag } from "../../../schemas/reference.js";
import { workspaceTag } from "../../../schemas/state-tags.js";
import { pull, push } from "../../../store/transfer/index.js";
import { putBlob, withHead } from "../../store/forge.js";
import { tempDir } from "../../support/temp.js";
import { ADDRESS, ask } from "../services.js";
import { clientOf, OPERATOR_TOKEN, startScene } from "./scene.js";

const refusal = (status, code, words = "") => ({
  status,
  body: { code, error: expect.stringContaining(words) },
});
const idsOf = (list) => list.map(({ id }) => id);

let scene, daemon, alice, bob, operator;

beforeAll(async () => {
  scene = await startScene();
  daemon = await scene.serve();
  ({ alice, bob, operator } = daemon);
});

/** A server that no request may reach. */
async function startBystander() {
  const requests = [];
  const server = createServer((request, answer) => answer.end(String(requests.push(request.url))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return { port: server.address().port, requests };
}

describe("owners", () => {
  it("each have names of their own, and lists of their own", async () => {
    const { alice, bob, operator } = await scene.serve();
    const made = await Promise.all([alice, bob, operator].map((each) => each.spawn({ name: "notebook" })));
    expect(made.map(({ name, owner }) => [name, owner])).toEqual([
      ["notebook", "alice"],
      ["notebook", "bob"],
      ["notebook", undefined],
    ]);
    for (const [at, each] of [alice, bob, operator].entries())
      expect((await each.ok("GET", "/v1/sandboxes/notebook")).id).toBe(made[at].id);
    expect((await operator.ok("GET", "/v1/sandboxes/bob.notebook")).id).toBe(made[1].id);
    expect((await alice.call("GET", "/v1/sandboxes/bob.notebook")).status).toBe(404);

    const [child] = await alice.ok("POST", "/v1/sandboxes/notebook/fork", {});
    expect(child.owner).toBe("alice");
    await alice.ok("DELETE", `/v1/sandboxes/${child.id}`);
    for (const path of ["/v1/sandboxes", "/v1/stats"]) {
      expect(idsOf(await alice.ok("GET", path))).toEqual([made[0].id]);
      expect(await operator.ok("GET", path)).toHaveLength(3);
    }
    expect(idsOf(await alice.ok("GET", "/v1/ended-sandboxes"))).toEqual([child.id]);
    expect((await alice.ok("GET", `/v1/sandboxes/${child.id}/logs`)).ending.reason).toBe("it was killed");
    expect(await bob.ok("GET", "/v1/ended-sandboxes")).toEqual([]);
    expect((await bob.call("GET", `/v1/sandboxes/${child.id}/logs`)).body.error).toMatch(/^there is no/);
  });

  it("learn nothing from the start of another's id", async () => {
    const { id } = await alice.spawn();
    expect((await alice.ok("GET", `/v1/sandboxes/${id.slice(0, 11)}`)).id).toBe(id);
    for (const typed of [id.slice(0, 11), id.replace("s", "%73"), `alice%2F${id}`])
      expect((await bob.call("DELETE", `/v1/sandboxes/${typed}`)).status).toBe(404);
    await alice.ok("DELETE", `/v1/sandboxes/${id}`);
  });

  it("keep their workspaces and paused sandboxes over a restart", async () => {
    const home = tempDir();
    const first = await scene.serve({ home });
    for (const each of [first.alice, first.bob])
      await each.ok("POST", "/v1/workspaces", { name: "desk", snapshot_tag: "probe" });
    const { id } = await first.alice.spawn();
    await first.alice.ok("POST", `/v1/sandboxes/${id}/pause`);
    await first.stop();

    const { alice, bob } = await scene.serve({ home });
    expect(await bob.ok("GET", "/v1/workspaces")).toMatchObject([{ name: "desk", owner: "bob" }]);
    await bob.ok("DELETE", "/v1/workspaces/desk");
    expect(await alice.ok("POST", "/v1/workspaces/desk/resume")).toMatchObject({ owner: "alice" });
    expect((await bob.call("POST", `/v1/sandboxes/${id}/resume`)).status).toBe(404);
    expect(await alice.ok("POST", `/v1/sandboxes/${id}/resume`)).toMatchObject({ status: "running" });
  });

  it("are named in the audit log, also when they are refused, and their tokens are not", async () => {
    const { id } = await alice.spawn({ name: "audited" });
    await alice.ok("POST", "/v1/sandboxes/audited/ping");
    await bob.call("POST", `/v1/sandboxes/${id}/ping`);
    const text = () => readFileSync(daemon.auditLog, "utf8");
    const pings = () =>
      text()
        .trim()
        .split("\n")
        .map(JSON.parse)
        .filter(({ path }) => path.endsWith("/ping"));
    await expect.poll(pings, { timeout: 10_000 }).toMatchObject([
      { account: "alice", sandbox: id, status: 200 },
      { account: "bob", sandbox: id, status: 404 },
    ]);
    expect(text()).not.toContain("forkd_");
  });

  it("are the same to E2B's client, and share no idempotency key", async () => {
    const as = (apiKey) => ({ apiKey, apiUrl: daemon.url, sandboxUrl: daemon.url, domain: "localhost" });
    const [asAlice, asBob] = [as(scene.tokens.alice), as(scene.tokens.bob)];
    const { sandboxId } = await E2b.create("probe", asAlice);
    const listed = async (options) => (await E2b.list(options).nextItems()).map((each) => each.sandboxId);
    expect(await listed(asAlice)).toContain(sandboxId);
    expect(await listed(asBob)).not.toContain(sandboxId);
    expect(await E2b.kill(sandboxId, asBob)).toBe(false);
    expect(await E2b.kill(sandboxId, asAlice)).toBe(true);
    await expect(Template.build(Template().fromTemplate("probe"), "probe", asAlice)).rejects.toThrow(
      "is for the daemon's operator",
    );
    const exist = ["probe", "missing"].map((name) => Template.exists(name, asAlice));
    expect(await Promise.all(exist)).toEqual([true, false]);

    const create = (key) =>
      alice.ok("POST", "/sandboxes", { templateID: "probe" }, { "x-api-key": key, "idempotency-key": "1" });
    const [hers, his] = [await create(asAlice.apiKey), await create(asBob.apiKey)];
    expect(his.sandboxID).not.toBe(hers.sandboxID);
    expect((await create(asAlice.apiKey)).sandboxID).toBe(hers.sandboxID);
  });
});

describe("tokens", () => {
  const list = (secret, url = daemon.url) => clientOf(url, secret).call("GET", "/v1/sandboxes");

  it.each([{ scope: "read" }, { repositories: ["alice/*"] }])("are refused with %j", async (limits) => {
    const { secret } = await scene.issue("alice", limits);
    expect(await list(secret)).toMatchObject(refusal(403, "FORKD_FORBIDDEN", "read-only"));
  });

  it("stop working once they are revoked", async () => {
    const { secret, token } = await scene.issue("alice");
    expect((await list(secret)).status).toBe(200);
    await scene.admin.ok("DELETE", `/tokens/${token.id}`);
    await expect.poll(() => list(secret), { timeout: 30_000, interval: 500 }).toMatchObject({ status: 401 });
  });

  it("of the hub's admins give none of the operator's powers", async () => {
    await scene.admin.ok("POST", "/accounts", { name: "carol", admin: true });
    const carol = clientOf(daemon.url, (await scene.issue("carol", { scope: "admin" })).secret);
    expect(await carol.call("GET", "/v1/store")).toMatchObject(refusal(403, "FORKD_FORBIDDEN"));
  });

  it("go to the hub only if they look like its own, and get 503 if it cannot confirm them", async () => {
    const { port, requests } = await startBystander();
    const { url } = await scene.serve({ hub: `http://127.0.0.1:${port}` });
    expect((await list(`${OPERATOR_TOKEN}x`, url)).status).toBe(401);
    expect(requests).toEqual([]);
    expect(await list(scene.tokens.alice, url)).toMatchObject(refusal(503, "FORKD_HUB_UNREACHABLE"));
    expect((await list(OPERATOR_TOKEN, url)).status).toBe(200);
  });

  it("that are wrong lock out neither the daemon's own nor a user's", async () => {
    for (let n = 0; n < 12; n++)
      expect((await list(`forkd_${randomBytes(32).toString("hex")}`)).status).toBe(401);
    await alice.spawn();
    await operator.ok("POST", "/v1/snapshots/pull", { reference: "library/probe" });
  });

  it("mean nothing to a daemon without --users", async () => {
    const { alice } = await scene.serve({ users: undefined });
    expect((await alice.trySpawn()).status).toBe(401);
  });

  it.each([
    [{ users: "hub" }, "needs a token"],
    [{ quotaSandboxes: 1 }, "there are none"],
  ])("%j alone starts no daemon", async (options, words) => {
    await expect(startDaemon({ home: tempDir(), bind: "127.0.0.1:0", ...options })).rejects.toThrow(words);
  });
});

describe("the operator's powers", () => {
  it("include the host's ports and folders, and other registries", async () => {
    const { port, requests } = await startBystander();
    for (const request of [
      { network: { publish: [{ guest_port: 80 }] } },
      { volumes: [{ host_path: tempDir(), guest_path: "/data" }] },
      { network: { allow: [`host:${port}`] } },
      { snapshot_tag: `127.0.0.1:${port}/library/probe` },
      { snapshot_tag: `http://127.0.0.1:${port}/probe.pack` },
    ]) {
      expect(await alice.trySpawn(request)).toMatchObject(refusal(403, "FORKD_FORBIDDEN"));
      const workspace = { name: "w", snapshot_tag: "probe", ...request };
      expect(await alice.call("POST", "/v1/workspaces", workspace)).toMatchObject({ status: 403 });
    }
    const { id } = await alice.spawn();
    const elsewhere = { tag: `127.0.0.1:${port}/alice/x` };
    expect(await alice.call("POST", `/v1/sandboxes/${id}/branch`, elsewhere)).toMatchObject({ status: 403 });
    expect(requests).toEqual([]);
  });

  it("include every address that is not public, whatever the rules say", async () => {
    const { id } = await alice.spawn({ network: { public_only: false } });
    await alice.ok("PUT", `/v1/sandboxes/${id}/network`, { mode: "public", allow: ["example.test:443"] });
    expect((await alice.call("PUT", `/v1/sandboxes/${id}/network`, { allow: ["host:80"] })).status).toBe(403);
    const [child] = await alice.ok("POST", `/v1/sandboxes/${id}/fork`, {});
    const { network } = daemon.services.sandboxes.get(child.id).record.settings;
    expect(network.public_only).toBe(true);

    // Only the decision is asked for. No packet is sent.
    const [host, gateway, outside] = ["11.0.0.1", "10.42.0.1", "11.0.0.2"];
    const closed = [host, "10.96.0.1", "192.168.1.1", "169.254.0.9"];
    const opened = (settings) => {
      const policy = planNetwork({ network: { ...settings, allow: [...closed, "host:80"] } });
      const packet = (address) => ({ kind: "udp", address: range(address).base, port: 80, flags: 0 });
      return [...closed, gateway, outside].filter((each) => isAllowed(packet(each), policy, [range(host)]));
    };
    expect(opened({})).toEqual([...closed, gateway, outside]);
    expect(opened(network)).toEqual([outside]);
  });

  it("include the ranges of FORKD_PRIVATE_RANGES", async () => {
    onTestFinished(() => vi.unstubAllEnvs());
    vi.stubEnv("FORKD_PRIVATE_RANGES", "11.1.0.0/16, 11.2.0.1");
    await expect.poll(hostRanges, { timeout: 10_000 }).toContainEqual(range("11.1.0.0/16"));
    vi.stubEnv("FORKD_PRIVATE_RANGES", "11.1.0.0/33");
    expect(() => planNetwork({})).toThrow("not an IPv4 address or range");
  });

  it("include the daemon's keys", async () => {
    const recipients = [await identityToRecipient(await generateIdentity())];
    const sealing = { ...scene.asAdmin, encryption: { recipients } };
    await push(scene.store, await scene.store.getTag("probe"), "alice/sealed", sealing);
    expect(await alice.trySpawn({ snapshot_tag: "sealed" })).toMatchObject(refusal(403, "FORKD_FORBIDDEN"));
  });
});

describe("a user's branch", () => {
  const SECRET = 4711;
  let branch, source;
  const wordIn = ({ id }) => ask(daemon.services.sandboxes.get(id), "load", ADDRESS);

  beforeAll(async () => {
    source = await alice.spawn();
    await ask(daemon.services.sandboxes.get(source.id), "store", ADDRESS, SECRET);
    branch = await alice.ok("POST", `/v1/sandboxes/${source.id}/branch`, { tag: "secret" });
    // So the daemon has it under a local tag too, restored and loaded.
    await operator.ok("POST", "/v1/snapshots/pull", {
      reference: "alice/secret",
      tag: "cached",
      restore: true,
    });
    await operator.spawn({ snapshot_tag: "cached" });
  });

  it("goes to their part of the hub, and is found there by its name", async () => {
    expect(branch).toMatchObject({ tag: "alice/secret:latest", status: "ready", dir: "" });
    expect(await wordIn(await alice.spawn())).not.toBe(SECRET);
    expect(await wordIn(await alice.spawn({ snapshot_tag: "secret" }))).toBe(SECRET);
    const tagsOf = async (client) => (await client.ok("GET", "/v1/snapshots")).map(({ tag }) => tag);
    expect(await tagsOf(alice)).toEqual(["alice/secret:latest", "library/probe:latest"]);
    expect(await tagsOf(bob)).toEqual(["library/probe:latest"]);
    const again = (request) => alice.call("POST", `/v1/sandboxes/${source.id}/branch`, request);
    expect(await again({ tag: "secret" })).toMatchObject(refusal(409, "FORKD_TAG_EXISTS"));
    expect((await again({ tag: "bob/planted" })).body.error).toContain("write access");
  });

  it("is not forked from the cache for another user, by any name or digest", async () => {
    const paused = await alice.spawn({ snapshot_tag: "secret" });
    await alice.ok("POST", `/v1/sandboxes/${paused.id}/pause`);
    const pinned = ["alice/secret", "bob/secret", "library/probe"].map((name) => `${name}@${branch.digest}`);
    for (const snapshot_tag of [
      "alice/secret",
      "cached",
      `paused-${paused.id}`,
      paused.snapshot_tag,
      ...pinned,
    ]) {
      for (const pull of ["missing", "never"])
        expect(await bob.trySpawn({ snapshot_tag, pull })).toMatchObject(refusal(404, "FORKD_NO_SUCH_TAG"));
    }
  });

  it.each([
    ["whole", /CORRUPT/],
    // It asks the hub again for the damaged frames until its timeout. Without FUSE it is a whole fetch.
    ["needed", /HUB_UNREACHABLE|CORRUPT/],
  ])(
    "is not forked from the cache for a snapshot that only claims its link's id, %s",
    async (fetch, code) => {
      onTestFinished(() => vi.unstubAllEnvs());
      vi.stubEnv("FORKD_FETCH_TIMEOUT_SECONDS", "0.5");
      const { store } = scene;
      const { snapshot } = await pull(store, "alice/secret", scene.asAdmin);
      const data = snapshot.links
        .at(-1)
        .data.map((blob) => ({ ...blob, ...putBlob(store, randomBytes(blob.size)) }));
      await push(store, withHead(snapshot, { data }), "bob/claim", {
        hub: scene.hub.url,
        token: scene.tokens.bob,
      });
      expect((await bob.trySpawn({ snapshot_tag: "claim", fetch })).body.code).toMatch(code);
    },
  );

  it("can be forked by others just while the hub lets them read it", async () => {
    const show = (visibility) => scene.admin.ok("PATCH", "/repositories/alice/secret", { visibility });
    await show("public");
    expect(await wordIn(await bob.spawn({ snapshot_tag: "alice/secret" }))).toBe(SECRET);
    await show("private");
    expect((await bob.trySpawn({ snapshot_tag: "alice/secret" })).status).toBe(404);
  });

  it.each(["whole", "needed"])("is fetched with the user's token, %s", async (fetch) => {
    const { alice } = await scene.serve({ token: "a-token-that-the-hub-refuses" });
    expect(await alice.spawn({ snapshot_tag: "secret", fetch })).toMatchObject({ status: "running" });
  });
});

describe("what was fetched for users", () => {
  it("leaves the store when it is unused and over the cache's size or old, and the operator's stays", async () => {
    const daemon = await scene.serve();
    const { engine, fetched } = daemon.services;
    const count = async () => (await engine.store.listTags()).length;
    await daemon.operator.ok("POST", "/v1/snapshots/pull", { reference: "library/probe" });
    const kill = ({ id }) => daemon.alice.ok("DELETE", `/v1/sandboxes/${id}`);
    const running = await daemon.alice.spawn();
    await fetched.evict({ maxBytes: 0 });
    await kill(running);
    await fetched.evict({ maxBytes: 1 << 30 });
    expect(await count()).toBe(2);
    await fetched.evict({ maxBytes: 1 });
    expect(await count()).toBe(1);

    await kill(await daemon.alice.spawn());
    await daemon.stop();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 8 * 86_400_000 });
    onTestFinished(() => vi.useRealTimers());
    await scene.serve({ home: engine.store.home });
    expect((await engine.store.listTags()).map(({ tag }) => tag)).toEqual([
      expect.stringMatching(/probe:latest$/),
    ]);
  });

  it("shares no tag of the store with what another could name", () => {
    const digest = `sha256:${"a".repeat(64)}`;
    // These two names have the same first 32 bits of SHA-256.
    const [one, other] = ["u102371", "u124593"].map((owner) => rebootTag(`hub.test/${owner}/app@${digest}`));
    expect([one === other, isLocalTag(one)]).toEqual([false, true]);
    const hers = workspaceTag(`${"a".repeat(50)}.notebook`);
    expect(workspaceTag(hers.slice("ws-".length, -"-state".length))).not.toBe(hers);
  });
});

describe("quotas", () => {
  const over = (words) => refusal(429, "FORKD_QUOTA", words);

  it("bound a user's running sandboxes, however they come to run", async () => {
    const { alice, bob, operator } = await scene.serve({ quotaSandboxes: 3 });
    expect((await alice.trySpawn({ snapshot_tag: "absent" })).status).toBe(404);
    expect(await alice.trySpawn({ n: 4 })).toMatchObject(over("quota of 3"));
    const answers = await Promise.all(Array.from({ length: 8 }, () => alice.trySpawn()));
    expect(answers.map(({ status }) => status).sort()).toEqual([201, 201, 201, 429, 429, 429, 429, 429]);
    const [first, second] = idsOf(await alice.ok("GET", "/v1/sandboxes")).map((id) => `/v1/sandboxes/${id}`);
    expect(await alice.call("POST", `${first}/fork`, {})).toMatchObject(over("runs 3"));
    expect(await alice.call("POST", "/v1/workspaces", { name: "w", snapshot_tag: "probe" })).toMatchObject(
      over(),
    );
    await Promise.all([bob.spawn(), operator.spawn({ n: 4 })]);

    await alice.ok("POST", `${first}/pause`);
    await alice.spawn();
    expect(await alice.call("POST", `${first}/resume`)).toMatchObject(over());
    await alice.ok("DELETE", second);
    await alice.ok("POST", `${first}/resume`);
  });

  it("bound their memory", async () => {
    const { alice } = await scene.serve({ quotaMemoryBytes: 300 << 20 });
    const { id } = await alice.spawn({ n: 2 });
    expect(await alice.trySpawn()).toMatchObject(over("256"));
    expect(await alice.call("POST", `/v1/sandboxes/${id}/fork`, {})).toMatchObject(over("memory"));
  });

  it("bound what is paused, and lose no work for it", async () => {
    const { alice, services } = await scene.serve({ quotaPausedBytes: 1 });
    const { id } = await alice.spawn({ on_timeout: "pause" });
    const path = `/v1/sandboxes/${id}`;
    expect(await alice.call("POST", `${path}/pause`)).toMatchObject(over("paused"));
    await alice.ok("POST", `${path}/ping`);
    await alice.ok("POST", `${path}/lifetime`, { ttl_secs: 0.01 });
    await expect.poll(() => services.sandboxes.get(id).record.state, { timeout: 30_000 }).toBe("paused");
    expect(await alice.trySpawn()).toMatchObject(over("over the quota"));
    await alice.ok("POST", `${path}/resume`);
    await alice.spawn();
  });
});
