import { generateKeyPairSync } from "node:crypto";
import { expect, test } from "vitest";
import { withRegistry } from "../../../registry/with-registry.js";
import { blobsOf } from "../../../schemas/manifest.js";
import { signDigest } from "../../../store/format/signature.js";
import { fetchSignatures, putSignature } from "../../../store/sign/remote.js";
import { makeDiskChain } from "../../support/disks.js";
import { ADMIN_TOKEN, newHubPlace } from "../../support/hub.js";
import { until } from "../../support/services.js";
import { fingerprints, noise, restoredFiles, TEST_PLATFORM, tempStore } from "../../support/snapshots.js";
import { newUser } from "../../support/transfers.js";
import { artifactOf, descriptorOf, digestOf, indexOf } from "../client.js";
import { newHub, onEachDatabase } from "../fixture.js";
import { newMirror, newUpstream, pushChain, storedDigests, untilStored } from "./scene.js";

const V1 = "/v2/hq/team/app/manifests/v1";
const asAdmin = (hub, work) => withRegistry(undefined, { hub: hub.url, token: ADMIN_TOKEN }, work);
const count = async (hub, table) => (await hub.inner.db.read.selectFrom(table).selectAll().execute()).length;

onEachDatabase("a mirror", (backEnds) => {
  test("serves a snapshot, its signature and its catalogue entry with upstream stopped", async () => {
    const upstream = await newUpstream();
    const { snapshot, files } = await pushChain(upstream);
    const subject = { digest: snapshot.digest, size: snapshot.manifestBytes.length };
    const signature = signDigest(snapshot.digest, generateKeyPairSync("ed25519").privateKey);
    await asAdmin(upstream, (registry) => putSignature(registry, "team/app", subject, signature));
    const mirror = await newMirror(upstream, backEnds, { ttlMs: 0 });
    const newClient = () => newUser(mirror.url, { FORKD_HUB_TOKEN: ADMIN_TOKEN });
    await (await newClient()).pull("hq/team/app:v1");
    await untilStored(mirror, [...blobsOf(snapshot).map(({ digest }) => digest), digestOf(signature)]);
    await until(async () => (await count(mirror, "manifests")) === 2);

    upstream.front.stop();
    const client = await newClient();
    const pulled = await client.pull("hq/team/app:v1");
    expect(fingerprints(await restoredFiles(client.store, pulled.snapshot))).toEqual(fingerprints(files));
    expect(await mirror.admin.pull("hq/team/app", "v1")).toBe(snapshot.digest);
    const signatures = await asAdmin(mirror, (registry) =>
      fetchSignatures(registry, "hq/team/app", snapshot.digest),
    );
    expect(signatures).toEqual([signature]);
    expect(await mirror.admin.tags("hq/team/app")).toEqual(["v1"]);
    expect((await mirror.admin.api("GET", "/repositories/hq/team/app/-/snapshots/v1")).links).toHaveLength(3);

    const { outcome, error } = await mirror.admin.call("GET", "/v2/hq/team/app/manifests/v2");
    expect([outcome, error.message]).toEqual([
      "503 UNAVAILABLE",
      expect.stringContaining("upstream of the mirror hq"),
    ]);
  });

  test("checks a tag and its referrers again only after the set time", async () => {
    const upstream = await newUpstream();
    const old = await upstream.admin.pushArtifact("team/app", "v1", ["old"]);
    const subject = descriptorOf(old.manifest, JSON.parse(old.manifest).mediaType);
    const report = await upstream.admin.pushArtifact("team/app", undefined, ["report"], { subject });
    const mirror = await newMirror(upstream, backEnds);
    const age = () =>
      mirror.inner.db.write((tx) => tx.updateTable("mirror_checks").set({ checked_at: 0 }).execute());
    const referrers = async () =>
      (await mirror.admin.ok("GET", `/v2/hq/team/app/referrers/${old.digest}`)).json.manifests.map(
        (m) => m.digest,
      );
    expect(await mirror.admin.pull("hq/team/app", "v1")).toBe(old.digest);
    expect(await referrers()).toEqual([report.digest]);

    const next = await upstream.admin.pushArtifact("team/app", "v1", ["new"]);
    await upstream.admin.ok("DELETE", `/v2/team/app/manifests/${report.digest}`);
    expect(await mirror.admin.pull("hq/team/app", "v1")).toBe(old.digest);
    expect(await referrers()).toEqual([report.digest]);
    await age();
    expect(await mirror.admin.pull("hq/team/app", "v1")).toBe(next.digest);
    expect(await referrers()).toEqual([]);

    await age();
    const fetched = upstream.front.seen("GET", "/manifests/v1").length;
    await mirror.admin.ok("GET", V1);
    expect(upstream.front.seen("GET", "/manifests/v1")).toHaveLength(fetched);

    await upstream.admin.ok("DELETE", "/v2/team/app/manifests/v1");
    await age();
    expect(await mirror.admin.outcome("GET", V1)).toBe("404 MANIFEST_UNKNOWN");
    expect((await mirror.admin.api("GET", "/repositories/hq/team/app/-/tags")).tags).toEqual([]);
  });

  test("evicts what was used least recently, and nothing that was pushed here", async () => {
    const upstream = await newUpstream();
    const layers = Object.fromEntries(["a", "b", "c"].map((name) => [name, noise(name, 100_000)]));
    for (const [name, layer] of Object.entries(layers))
      await upstream.admin.pushArtifact(name, "v1", [layer]);
    const mirror = await newMirror(upstream, backEnds, { maxBytes: 250_000 });
    const pull = async (name) => {
      await mirror.admin.pull(`hq/${name}`, "v1");
      await untilStored(mirror, [digestOf(layers[name])]);
    };
    const usage = async () => (await mirror.admin.api("GET", "/accounts/hq")).used_bytes;
    await pull("a");
    await pull("b");
    await mirror.admin.ok("GET", "/v2/hq/a/manifests/v1");
    await pull("c");
    await until(async () => (await mirror.storedBytes()) < 250_000);
    const stored = await storedDigests(mirror);
    expect(Object.keys(layers).filter((name) => stored.includes(digestOf(layers[name])))).toEqual(["a", "c"]);
    expect((await mirror.admin.ok("GET", "/v2/_catalog")).json.repositories).toEqual(["hq/a", "hq/c"]);

    // A quota takes the size's place. What is larger than that still passes through.
    const own = await mirror.admin.pushArtifact("own/a", "v1", [layers.a]);
    await mirror.admin.api("PATCH", "/accounts/hq", { quota_bytes: 50_000 });
    await mirror.admin.pull("hq/b", "v1");
    await until(async () => (await usage()) <= 50_000);
    expect(await mirror.admin.pull("own/a", "v1")).toBe(own.digest);
  });

  test("takes no pushes and no settings, even through a replica that was not told of it", async () => {
    const upstream = await newUpstream();
    await upstream.admin.pushArtifact("team/app", "v1", ["x"]);
    const mirror = await newMirror(upstream, backEnds);
    await mirror.admin.pull("hq/team/app", "v1");
    await untilStored(mirror, [digestOf("x"), digestOf("{}")]);
    await mirror.admin.pushArtifact("hq2/app", "v1", ["beside it"]);
    for (const { admin } of [mirror, await newHub({ place: mirror.place })]) {
      const answers = [
        await admin.call("POST", "/v2/hq/team/app/blobs/uploads/"),
        await admin.call("POST", `/v2/hq/new/blobs/uploads/?digest=${digestOf("y")}`, "y"),
        await admin.call("POST", `/v2/hq/new/blobs/uploads/?mount=${digestOf("x")}`),
        await admin.putManifest("hq/team/app", "v2", artifactOf(["x"])),
        await admin.call("PATCH", "/api/v1/repositories/hq/team/app", { visibility: "public" }),
      ];
      for (const { outcome, error } of answers)
        expect([outcome, error.message]).toEqual(["403 DENIED", expect.stringContaining("hq is a mirror")]);
    }
  });
});

test("is read only by its members, and asks upstream nothing for others, until it is made public", async () => {
  const upstream = await newUpstream();
  await upstream.admin.pushArtifact("team/app", "v1", ["x"]);
  const mirror = await newMirror(upstream);
  const stranger = await mirror.user("stranger");
  const paths = [
    V1,
    ...[`blobs/${digestOf("x")}`, `referrers/${digestOf("x")}`, "tags/list"].map(
      (rest) => `/v2/hq/team/app/${rest}`,
    ),
  ];
  for (const path of paths) {
    expect(await mirror.anonymous.outcome("GET", path)).toBe("401 UNAUTHORIZED");
    expect(await stranger.outcome("GET", path)).toBe("404 NAME_UNKNOWN");
  }
  expect(upstream.front.requests).toEqual([]);
  expect(await mirror.admin.outcome("POST", "/api/v1/accounts", { name: "hq" })).toBe("409 CONFLICT");
  await (await mirror.user("member", { hq: "read" })).pull("hq/team/app", "v1");

  await mirror.stop();
  const open = await newMirror(upstream, { place: mirror.place }, { public: true });
  for (const path of paths) expect(await open.anonymous.outcome("GET", path)).toBe("200");
});

test("gives no blob for its digest alone, neither another mirrored repository's nor a private one", async () => {
  const upstream = await newUpstream();
  await upstream.admin.pushArtifact("a", "v1", ["of a"]);
  await upstream.admin.pushArtifact("b", "v1", ["of b"]);
  await upstream.admin.pushArtifact("c", "v1", ["of a"]);
  const mirror = await newMirror(upstream);
  await mirror.admin.pushArtifact("own/app", "v1", ["private"]);
  await mirror.admin.pull("hq/a", "v1");
  await untilStored(mirror, [digestOf("of a")]);
  for (const text of ["of a", "private"])
    expect(await mirror.admin.outcome("GET", `/v2/hq/b/blobs/${digestOf(text)}`)).toBe("404 BLOB_UNKNOWN");
  await mirror.admin.pull("hq/c", "v1");
  expect(upstream.front.seen("GET", digestOf("of a"))).toHaveLength(1);
});

test("serves an index, lists upstream's tags, and makes a pack of what is cold", async () => {
  const upstream = await newUpstream();
  await pushChain(upstream);
  const child = await upstream.admin.pushArtifact("team/app", undefined, ["child"]);
  const index = await upstream.admin.push("team/app", "all", indexOf([child.manifest]), []);
  const mirror = await newMirror(upstream);
  expect(await mirror.admin.tags("hq/team/app")).toEqual(["all", "v1"]);
  expect(await mirror.admin.pull("hq/team/app", "all")).toBe(index.digest);
  const pack = async (hub, name) =>
    digestOf((await hub.admin.ok("GET", `/api/v1/repositories/${name}/-/snapshots/v1/pack`)).bytes);
  expect(await pack(mirror, "hq/team/app")).toBe(await pack(upstream, "team/app"));
});

test("serves what it has when upstream hangs, and does not wait a second time", async () => {
  const upstream = await newUpstream();
  await upstream.admin.pushArtifact("team/app", "v1", ["x"]);
  const mirror = await newMirror(upstream, {}, { ttlMs: 0 });
  await mirror.admin.ok("GET", V1);
  await until(async () => (await count(mirror, "mirror_checks")) === 3);
  upstream.front.fault = () => {};
  expect(await mirror.admin.outcome("GET", V1)).toBe("200");
  const timeout = new Promise((resolve) => setTimeout(resolve, 2500, "waited"));
  expect(await Promise.race([mirror.admin.outcome("GET", V1), timeout])).toBe("200");
});

test("does not pass upstream's refusal off as the client's, and keeps no row for a miss", async () => {
  const upstream = await newUpstream();
  await upstream.admin.pushArtifact("team/app", "v1", ["x"]);
  const anonymous = await newMirror(upstream, {}, { credential: undefined });
  const { outcome, error } = await anonymous.admin.call("GET", V1);
  expect([outcome, error.hint]).toEqual(["404 NAME_UNKNOWN", expect.stringContaining("the mirror's token")]);

  const mirror = await newMirror(upstream);
  expect(await mirror.admin.outcome("GET", "/v2/hq/none/manifests/v1")).toBe("404 MANIFEST_UNKNOWN");
  expect(await mirror.admin.outcome("GET", "/v2/hq/manifests/v1")).toBe("404 NAME_UNKNOWN");
  expect(await count(mirror, "repositories")).toBe(0);
});

test("refuses a name that is taken, and settings that cannot be meant", async () => {
  const upstream = await newUpstream();
  const hub = await newHub();
  await hub.admin.pushArtifact("hq/own", "v1", ["x"]);
  const start = (options) => newMirror(upstream, { place: hub.place }, options);
  await expect(start()).rejects.toThrow("hq cannot be a mirror: hq/own was pushed here");
  await expect(start({ name: "admin" })).rejects.toThrow("a user has that name");
  await expect(start({ name: "a/b" })).rejects.toThrow("cannot name a mirror");
  await expect(start({ url: `http://me:secret@${upstream.host}` })).rejects.toThrow(
    /^(?!.*secret).*a password/,
  );

  const place = await newHubPlace();
  const refusals = [
    [["--mirror", upstream.url], "--mirror is not NAME=URL"],
    [["--mirror", `hq=${upstream.url}`, "--mirror-public", "qh"], "names no --mirror"],
    [["--mirror", `hq=${upstream.url}`, "--mirror-size", "500"], "with its unit"],
  ];
  for (const [args, message] of refusals) {
    const { code, stderr } = await place.run(["serve", "--bind", "127.0.0.1:0", ...args]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  }
});

test("shows a cold snapshot's files", async () => {
  const [upstream, store] = [await newUpstream(), await tempStore()];
  const { app } = await makeDiskChain(store, {}, { platform: TEST_PLATFORM });
  await upstream.admin.pushSnapshot("team/app", "v1", store, app);
  const mirror = await newMirror(upstream);
  const list = async (hub, name) =>
    (await hub.admin.api("GET", `/repositories/${name}/-/snapshots/v1/files`)).entries;
  const entries = await list(mirror, "hq/team/app");
  expect(entries.length).toBeGreaterThan(0);
  expect(entries).toEqual(await list(upstream, "team/app"));
});
