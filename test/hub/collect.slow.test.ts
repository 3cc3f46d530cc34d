import { expect, it } from "vitest";
import { MEDIA_TYPES } from "../../schemas/manifest.js";
import { until } from "../support/services.js";
import { makeChain, noise, tempStore } from "../support/snapshots.js";
import { bytesOf } from "../support/transfers.js";
import { artifactOf, descriptorOf, digestOf, indexOf, pausedBody } from "./client.js";
import { HOUR, newHub, onEachBackEnd } from "./fixture.js";

const NOTHING = {
  tags: [],
  manifests: 0,
  blobs: 0,
  uploads: 0,
  multipart_uploads: 0,
  stray_objects: 0,
  freed_bytes: 0,
};

onEachBackEnd("collection", (backEnds) => {
  it("frees only the links that no chain needs, as its dry run said", async () => {
    const hub = await newHub(backEnds);
    const store = await tempStore();
    const stages = await makeChain(store);
    for (const { tag, snapshot } of stages)
      await hub.admin.pushSnapshot(`demo/${tag}`, "v1", store, snapshot);
    await hub.admin.ok("DELETE", "/v2/demo/base/manifests/v1");
    await hub.admin.ok("DELETE", "/v2/demo/pandas/manifests/v1");
    const before = await hub.objects();
    expect(await hub.collect({ graceMs: HOUR })).toMatchObject(NOTHING);

    const [base, numpy, pandas] = stages[2].snapshot.links;
    const planned = await hub.collect({ dryRun: true });
    expect(planned).toMatchObject({ manifests: 2, blobs: 3, freed_bytes: bytesOf(pandas) });
    expect(await hub.objects()).toEqual(before);
    await hub.admin.pull("demo/pandas", stages[2].snapshot.digest);

    expect(await hub.collect()).toEqual({ ...planned, dry_run: false });
    expect(await hub.storedBytes()).toBe(bytesOf(base, numpy) + 2);
    await hub.admin.pull("demo/numpy", "v1");
    await hub.admin.api("DELETE", "/repositories/demo/numpy");
    await hub.collect();
    expect(await hub.objects()).toEqual([]);
  });

  it.each([
    ["a HEAD", "HEAD", `/v2/a/b/blobs/${digestOf("old")}`],
    ["a mount", "POST", `/v2/a/b/blobs/uploads/?mount=${digestOf("old")}`],
  ])("spares an old unused blob once %s has said that it exists", async (_, method, path) => {
    const hub = await newHub(backEnds);
    for (const text of ["old", "forgotten"]) await hub.admin.pushBlob("a/b", text);
    await hub.age(3 * HOUR);
    await hub.admin.ok(method, path);
    expect(await hub.collect({ graceMs: 2 * HOUR })).toMatchObject({
      blobs: 1,
      freed_bytes: "forgotten".length,
    });
    await hub.admin.push("a/b", "v1", artifactOf(["old"]), ["{}"]);
    await hub.admin.pull("a/b", "v1");
  });

  it("checks again at commit, and names what was collected after it was promised", async () => {
    const hub = await newHub(backEnds);
    await hub.admin.ok("HEAD", `/v2/a/b/blobs/${await hub.admin.pushBlob("a/b", "promised")}`);
    await hub.collect();
    await hub.admin.pushBlob("a/b", "{}");
    const { json } = await hub.admin.putManifest("a/b", "v1", artifactOf(["promised"]));
    expect(json.errors).toMatchObject([
      { code: "MANIFEST_BLOB_UNKNOWN", detail: { digest: digestOf("promised") } },
    ]);
    await hub.admin.push("a/b", "v1", artifactOf(["promised"]), ["promised"]);
    await hub.admin.pull("a/b", "v1");
  });

  it("does not lose a blob that is pushed again while its old object is being deleted", async () => {
    const hub = await newHub(backEnds);
    await hub.admin.pushBlob("a/b", "phoenix");
    const { storage } = hub.inner;
    const { remove } = storage;
    storage.remove = async (keys) => {
      if (keys.length > 0) await hub.admin.pushArtifact("a/b", "v1", ["phoenix"]);
      await remove(keys);
    };
    expect((await hub.collect()).blobs).toBe(1);
    await hub.admin.pull("a/b", "v1");
  });

  it("gives a pull the grace period from when its tag moved, not from its push", async () => {
    const hub = await newHub(backEnds);
    const old = await hub.admin.pushArtifact("a/b", "v1", ["old"]);
    await hub.age(3 * HOUR);
    await hub.admin.pushArtifact("a/b", "v1", ["new"]);
    expect(await hub.collect({ graceMs: 2 * HOUR })).toMatchObject(NOTHING);
    await hub.age(3 * HOUR);
    expect(await hub.collect({ keepUntagged: true })).toMatchObject(NOTHING);
    await hub.admin.pull("a/b", old.digest);
    expect(await hub.collect({ graceMs: 2 * HOUR })).toMatchObject({ manifests: 1, blobs: 1 });
  });

  it("keeps children and referrers with their owner, and what was pushed by digest alone", async () => {
    const { admin, collect } = await newHub(backEnds);
    const about = ({ manifest }) => ({ subject: descriptorOf(manifest, MEDIA_TYPES.manifest) });
    const pinned = await admin.pushArtifact("a/b", undefined, ["pinned"]);
    const child = await admin.pushArtifact("a/b", undefined, ["child"]);
    await admin.push("a/b", "v1", indexOf([child.manifest]), []);
    const signature = await admin.pushArtifact("a/b", undefined, ["signature"], about(child));
    const countersignature = await admin.pushArtifact("a/b", undefined, ["again"], about(signature));
    await admin.pushArtifact("a/b", undefined, ["about nothing"], about({ manifest: "absent" }));
    expect(await collect()).toMatchObject({ manifests: 1, freed_bytes: "about nothing".length });
    for (const version of ["v1", signature.digest, countersignature.digest]) await admin.pull("a/b", version);
    await admin.ok("DELETE", "/v2/a/b/manifests/v1");
    expect(await collect()).toMatchObject({ manifests: 4, blobs: 3 });
    await admin.pull("a/b", pinned.digest);
  });

  it("keeps what was pushed by digest after a tag has named it and gone, until it is deleted", async () => {
    const { admin, collect } = await newHub(backEnds);
    const digests = [];
    for (const [layer, versions] of Object.entries({ before: [undefined, "v1"], after: ["v1", undefined] })) {
      for (const version of versions) await admin.pushArtifact("a/b", version, [layer]);
      digests.push(digestOf(artifactOf([layer])));
    }
    await admin.ok("DELETE", "/v2/a/b/manifests/v1");
    expect(await collect()).toMatchObject(NOTHING);
    for (const digest of digests) await admin.ok("DELETE", `/v2/a/b/manifests/${digest}`);
    expect(await collect()).toMatchObject({ blobs: 3 });
  });

  it("keeps the last N tags, with latest and the immutable ones", async () => {
    const { admin, collect, age } = await newHub(backEnds);
    for (const name of ["a/ruled", "a/plain"]) {
      for (const tag of ["latest", "fixed", "z", "y", "x"]) await admin.pushArtifact(name, tag, [tag]);
      await admin.api("PATCH", `/repositories/${name}/-/tags/fixed`, { immutable: true });
    }
    await admin.api("PATCH", "/repositories/a/ruled", { keep_last: 2 });
    expect((await collect({ graceMs: HOUR, keepLast: 1 })).tags).toEqual([]);
    await age(HOUR);
    expect((await collect({ dryRun: true })).tags).toEqual(["a/ruled:z"]);
    expect(await collect({ keepLast: 1 })).toMatchObject({
      tags: ["a/plain:y", "a/plain:z", "a/ruled:z"],
      blobs: 1,
    });
    expect(await admin.tags("a/ruled")).toEqual(["fixed", "latest", "x", "y"]);
    expect(await admin.tags("a/plain")).toEqual(["fixed", "latest", "x"]);
    const { history } = await admin.api("GET", "/repositories/a/ruled/-/tags/z/history");
    expect(history[0]).toMatchObject({ digest: null, actor: "(operator)" });
  });

  it("gives an old tag the grace period when it is pushed again", async () => {
    const { admin, collect, age } = await newHub(backEnds);
    for (const tag of ["v1", "v2"]) await admin.pushArtifact("a/b", tag, [tag]);
    await age(HOUR);
    await admin.pushArtifact("a/b", "v1", ["v1"]);
    expect((await collect({ graceMs: HOUR, keepLast: 1 })).tags).toEqual([]);
    await age(HOUR);
    expect((await collect({ graceMs: HOUR, keepLast: 1 })).tags).toEqual(["a/b:v1"]);
  });

  it("clears an abandoned upload, and spares one whose bytes are still coming", async () => {
    const hub = await newHub(backEnds);
    const abandoned = await hub.admin.beginUpload("a/abandoned");
    await hub.admin.ok("PATCH", abandoned, "staged");
    const busy = await hub.admin.beginUpload("a/busy");
    await hub.admin.ok("PATCH", busy, "one ");
    const paused = pausedBody(Buffer.from("two "), Buffer.from("three"));
    const finishing = hub.admin.call("PUT", `${busy}?digest=${digestOf("one two three")}`, paused.body);
    await until(() => hub.inner.db.read.selectFrom("pending_objects").selectAll().executeTakeFirst());

    expect(await hub.collect()).toMatchObject({ ...NOTHING, uploads: 1, freed_bytes: 6 });
    paused.resume();
    expect((await finishing).status).toBe(201);
    expect(await hub.admin.outcome("GET", abandoned)).toBe("404 BLOB_UPLOAD_UNKNOWN");
    expect(await hub.admin.outcome("GET", "/api/v1/repositories/a/abandoned")).toBe("404 NAME_UNKNOWN");
    expect(await hub.storedBytes()).toBe("one two three".length);
  });

  it("refuses the commit of a writer that froze until its lease was collected", async () => {
    const hub = await newHub(backEnds);
    const paused = pausedBody(Buffer.from("fro"), Buffer.from("zen"));
    const sending = hub.admin.call(
      "POST",
      `/v2/a/b/blobs/uploads/?digest=${digestOf("frozen")}`,
      paused.body,
    );
    await until(() => hub.inner.db.read.selectFrom("pending_objects").selectAll().executeTakeFirst());
    await hub.age(HOUR);
    await hub.collect();
    paused.resume();
    expect(await sending).toMatchObject({ outcome: "503 UNAVAILABLE", headers: { "retry-after": "1" } });
    await hub.collect();
    expect(await hub.objects()).toEqual([]);
  });

  it("removes stray objects of its own making, and no one else's files", async () => {
    const hub = await newHub(backEnds);
    const key = await hub.keyOf(
      await hub.admin.pushArtifact("a/b", "v1", ["kept"]).then(() => digestOf("kept")),
    );
    await hub.tamper(key.replace(/\.\w+$/, ".0123456789abcdef"), noise(1, 77));
    await hub.tamper("blobs/notes.txt", "mine");
    expect(await hub.collect({ graceMs: HOUR })).toMatchObject(NOTHING);
    await until(async () => (await hub.collect({ dryRun: true })).stray_objects === 1);
    expect(await hub.collect()).toMatchObject({ ...NOTHING, stray_objects: 1, freed_bytes: 77 });
    expect(await hub.storedBytes()).toBe("{}keptmine".length);
    await hub.admin.pull("a/b", "v1");
  });
});
