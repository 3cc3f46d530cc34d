import { readFileSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { verify } from "../../hub/operations/verify.js";
import { encodePlatformIndex, labelOf } from "../../schemas/platform-index.js";
import { USER_AGENT } from "../../schemas/user-agent.js";
import { unpack } from "../../store/index.js";
import { packagePath } from "../../store/package-root.js";
import { ADMIN_TOKEN } from "../support/hub.js";
import { listed, newPublisher, snapshotFor, VENDORS } from "../support/platforms.js";
import { faultyFront } from "../support/servers.js";
import { TEST_PLATFORM, tempStore, writeFolder } from "../support/snapshots.js";
import { bytesOf } from "../support/transfers.js";
import { digestOf } from "./client.js";
import { HOUR, newHub, onEachDatabase } from "./fixture.js";
import { newVisitor } from "./web/visitor.js";

it("the client's User-Agent has the package's version", () => {
  expect(USER_AGENT).toBe(`forkd/${JSON.parse(readFileSync(packagePath("package.json"), "utf8")).version}`);
});

onEachDatabase("a platform index on a hub", (backEnd) => {
  let hub;
  beforeAll(async () => {
    hub = await newHub(backEnd);
  });
  const publisher = (seed, url = hub.url) => newPublisher({ url, token: ADMIN_TOKEN }, seed);
  const manifest = (name, version = "latest", headers = {}) =>
    hub.admin.call("GET", `/v2/${name}/manifests/${version}`, undefined, headers);
  const digestsAt = async (name) => (await manifest(name)).json.manifests.map(({ digest }) => digest);
  async function both(name) {
    const user = await publisher(name);
    await user.add(user.amd, name);
    return { ...user, index: (await user.add(user.intel, name)).index };
  }

  it("keeps every one of many pushes at once, over two replicas", async () => {
    const replicas = [hub, await newHub({ place: hub.place })];
    const users = await Promise.all(replicas.map(({ url }) => publisher("race", url)));
    const snapshots = [];
    for (let at = 0; at < 8; at++) snapshots.push(await snapshotFor(users[at % 2].store, `Vendor${at}`));
    await Promise.all(snapshots.map((snapshot, at) => users[at % 2].add(snapshot, "demo/race")));
    expect((await digestsAt("demo/race")).sort()).toEqual(snapshots.map(({ digest }) => digest).sort());
  });

  it.each(["new", "taken"])(
    "refuses a push that read a %s tag before another wrote it, which tries again",
    async (state) => {
      const name = `demo/stale-${state}`;
      const rival = await publisher(name);
      if (state === "taken") await rival.push(await snapshotFor(rival.store, VENDORS.intel, "old"), name);
      let rivalPush;
      const front = await faultyFront(hub.url, (req, _res, forward) => {
        if (rivalPush || req.method !== "PUT" || !req.url.endsWith("/latest")) return false;
        rivalPush = rival.add(rival.intel, name).then(() => forward());
      });
      const user = await publisher(name, front.url);
      await user.add(user.amd, name);
      expect(front.seen("PUT", "/latest")).toHaveLength(2);
      expect(await digestsAt(name)).toEqual([rival.intel.digest, user.amd.digest]);
    },
  );

  it("gives a 1.0.0 client a snapshot that it can resume, and everyone else the index", async () => {
    const user = await publisher("old");
    const newer = await snapshotFor(user.store, VENDORS.amd, "", {
      platform: { ...TEST_PLATFORM, state_version: 9 },
    });
    await user.add(newer, "demo/old");
    const { index } = await user.add(user.intel, "demo/old");
    const old = await manifest("demo/old", "latest", { "user-agent": "forkd" });
    expect([digestOf(old.bytes), old.headers["docker-content-digest"]]).toEqual([
      user.intel.digest,
      user.intel.digest,
    ]);
    expect(old.headers.vary).toBe("user-agent");
    for (const [version, agent] of [
      ["latest", USER_AGENT],
      ["latest", "crane/0.20"],
      [index.digest, "forkd"],
    ])
      expect(digestOf((await manifest("demo/old", version, { "user-agent": agent })).bytes)).toBe(
        index.digest,
      );
  });

  it("refuses an index that misdescribes a snapshot, or lists one that is missing", async () => {
    const { amd, intel } = await both("demo/lies");
    const entry = {
      digest: amd.digest,
      size: amd.manifestBytes.length,
      encrypted: false,
      ...labelOf(amd.platform),
    };
    const put = async (change) =>
      (await hub.admin.putManifest("demo/lies", "v2", encodePlatformIndex([{ ...entry, ...change }])))
        .outcome;
    expect(await put(labelOf(intel.platform))).toBe("400 MANIFEST_INVALID");
    expect(await put({ encrypted: true })).toBe("400 MANIFEST_INVALID");
    expect(await put({ digest: digestOf("absent") })).toBe("400 MANIFEST_BLOB_UNKNOWN");
    expect(await put({})).toBe("201");
  });

  it("describes it in tags, search, snapshots, links and packs, and counts a pull once", async () => {
    const { amd, intel, index, pull, json } = await both("demo/described");
    const api = (path) => hub.admin.api("GET", `/repositories/demo/described${path}`);
    const tag = await api("/-/tags/latest");
    expect(tag).toMatchObject({ ...index, kind: "index", arch: "x86_64", link: amd.links[0].id });
    expect(tag.bytes).toBe(Math.max(bytesOf(...amd.links), bytesOf(...intel.links)));
    expect((await json(["search", "described", "--arch", "x86_64"])).repositories).toMatchObject([
      { latest: tag },
    ]);

    expect(await api("/-/snapshots/latest")).toMatchObject({ digest: amd.digest, tags: ["latest"], index });
    const { digest, links } = await api("/-/snapshots/latest?platform=intel");
    expect(links[0].tags).toEqual([
      { repository: "demo/described", tag: "latest", digest, platform: "Intel" },
    ]);
    expect(await json(["snapshot-info", "demo/described", "--platform", "Intel"])).toMatchObject({
      digest: intel.digest,
      index,
    });
    await expect(api("/-/snapshots/latest?platform=via")).rejects.toThrow(/404.*no snapshot for/);

    const before = (await api("")).pulls;
    await pull("demo/described");
    expect((await api("")).pulls).toBe(before + 1);

    const { bytes } = await hub.admin.ok(
      "GET",
      "/api/v1/repositories/demo/described/-/snapshots/latest/pack?platform=intel",
    );
    const unpacked = await unpack(await tempStore(), `${writeFolder({ pack: bytes })}/pack`);
    expect(unpacked.snapshot.digest).toBe(intel.digest);
  });

  it("shows it on the web site, with a tab and a pack for each platform", async () => {
    const { amd, intel } = await both("demo/shown");
    const visitor = await newVisitor(hub, ADMIN_TOKEN);
    const page = (rest) => visitor.get(`/r/demo/shown${rest}`);
    expect((await visitor.get("/?q=shown")).text).toContain("linux/x86_64 (AMD, Intel)");
    expect((await page("/-/tags")).html).toContain('href="/r/demo/shown/-/snapshots/latest"');
    expect((await page("")).text).toMatch(/forkd fork .*Platforms.*AMD.*Intel/s);
    expect((await page("/-/lineage")).text).toContain("demo/shown:latest (AMD)");
    expect((await page("/-/snapshots/latest")).text).toContain(amd.digest);
    const { html, text } = await page("/-/snapshots/latest?platform=Intel");
    expect(text).toContain(intel.digest);
    expect(html).toContain('aria-current="page">Intel<');
    expect(html).toContain("/snapshots/latest/pack?platform=Intel");
    expect((await page("/-/snapshots/latest?platform=VIA")).status).toBe(404);
  });

  it("collects a replaced snapshot and one whose push was refused, and keeps those listed or pinned", async () => {
    const name = "demo/collected";
    const user = await both(name);
    await user.push(user.intel, `${name}@${user.intel.digest}`);
    const next = [
      await snapshotFor(user.store, VENDORS.amd, "2"),
      await snapshotFor(user.store, VENDORS.intel, "2"),
    ];
    for (const snapshot of next) await user.add(snapshot, name);
    await hub.admin.api("PATCH", `/repositories/${name}/-/tags/latest`, { immutable: true });
    const refused = await snapshotFor(user.store, VENDORS.amd, "3");
    await expect(user.add(refused, name)).rejects.toThrow(/immutable/);
    await hub.age(HOUR);
    await hub.collect();
    const statusOf = async ({ digest }) => (await manifest(name, digest)).status;
    expect(await Promise.all([user.amd, refused, user.index, user.intel].map(statusOf))).toEqual([
      404, 404, 404, 200,
    ]);
    await hub.admin.pull(name, "latest");
    expect(await hub.admin.outcome("DELETE", `/v2/${name}/manifests/${next[0].digest}`)).toMatch(/^4/);
  });

  it("counts it as one version in retention, and frees all its snapshots with it", async () => {
    const user = await publisher("retained");
    for (const snapshot of [user.amd, user.intel]) await user.add(snapshot, "demo/retained:v1");
    for (const vendor of Object.values(VENDORS))
      await user.add(await snapshotFor(user.store, vendor, "v2"), "demo/retained:v2");
    await hub.admin.api("PATCH", "/repositories/demo/retained", { keep_last: 1 });
    await hub.age(HOUR);
    await hub.collect();
    expect(await hub.admin.tags("demo/retained")).toEqual(["v2"]);
    await hub.admin.pull("demo/retained", "v2");
    for (const { links } of [user.amd, user.intel])
      expect(await hub.keyOf(links[0].data[0].digest)).toBeUndefined();
  });

  it("mends a push whose snapshot is collected before the index lists it", async () => {
    let collecting;
    const front = await faultyFront(hub.url, (req, _res, forward) => {
      if (collecting || req.method !== "PUT" || !req.url.endsWith("/latest")) return false;
      collecting = hub.collect().then(() => forward());
    });
    const user = await publisher("mended", front.url);
    await user.add(user.amd, "demo/mended");
    expect(front.seen("PUT", "/latest")).toHaveLength(2);
    await hub.admin.pull("demo/mended", "latest");
  });

  it("leaves the tag alone when a platform does not fit the quota", async () => {
    const { token } = await hub.user("frugal", {}, { quota_bytes: 25_000 });
    const user = await newPublisher({ url: hub.url, token }, "quota");
    const first = await user.add(user.amd, "frugal/app", { isPublic: true });
    expect(first.visibility).toBe("public");
    await expect(user.add(user.intel, "frugal/app")).rejects.toThrow(/quota/);
    expect(await digestsAt("frugal/app")).toEqual(listed(first));
  });

  it("lets a writer publish a new repository, and asks before a listed snapshot exposes a private link", async () => {
    const { token } = await hub.user("writer", { team: "write" });
    const writer = await newPublisher({ url: hub.url, token }, "writer");
    expect(await writer.add(writer.amd, "team/new", { isPublic: true })).toMatchObject({
      visibility: "public",
    });

    const user = await both("demo/opened");
    await user.push(user.intel, "demo/private");
    await expect(user.add(user.amd, "demo/opened", { isPublic: true })).rejects.toMatchObject({
      code: "FORKD_NOT_CONFIRMED",
      message: expect.stringContaining("demo/private"),
    });
  });

  it("names the tag when verify finds one of its snapshots damaged", async () => {
    const { intel } = await both("demo/damaged");
    await hub.tamper(await hub.keyOf(intel.links[0].data[0].digest), null);
    expect((await verify(hub.inner)).damaged[0].affects).toContain("demo/damaged:latest");
  });
});
