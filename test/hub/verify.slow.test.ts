import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { verifyHub } from "../../hub/index.js";
import { makeChain, noise, tempStore } from "../support/snapshots.js";
import { digestOf, indexOf } from "./client.js";
import { newHub, onEachBackEnd } from "./fixture.js";

it("takes a volume that is unavailable for an outage, not for damage", async () => {
  const hub = await newHub();
  await hub.admin.pushArtifact("a/b", "v1", ["safe"]);
  const folder = join(hub.location.data, "storage");
  renameSync(folder, `${folder}.unavailable`);
  expect(await hub.admin.outcome("GET", `/v2/a/b/blobs/${digestOf("safe")}`)).toBe("503 UNAVAILABLE");
  expect(await hub.anonymous.outcome("GET", "/readyz")).toBe("503");
  await expect(verifyHub(hub.location)).rejects.toThrow(/is not where this hub keeps its blobs/);
  renameSync(`${folder}.unavailable`, folder);
  await hub.admin.pull("a/b", "v1");
});

onEachBackEnd("verification", (backEnds) => {
  it("names the snapshots that damage affects, and one push repairs them all", async () => {
    const hub = await newHub(backEnds);
    const store = await tempStore();
    const stages = await makeChain(store);
    for (const { tag, snapshot } of stages)
      await hub.admin.pushSnapshot(`demo/${tag}`, "v1", store, snapshot);
    const stored = await hub.storedBytes();
    expect(await verifyHub(hub.location)).toEqual({ blobs: 10, bytes: stored, manifests: 3, damaged: [] });

    const { snapshot } = stages[2];
    const [base, numpy, pandas] = snapshot.links.map((link) => link.data[0]);
    await hub.tamper(await hub.keyOf(base.digest), "short");
    await hub.tamper(await hub.keyOf(numpy.digest), noise("rot", numpy.size));
    await hub.tamper(await hub.keyOf(pandas.digest), null);
    const { damaged } = await verifyHub(hub.location);
    expect(
      Object.fromEntries(damaged.map(({ digest, fault, affects }) => [digest, [fault, ...affects]])),
    ).toEqual({
      [base.digest]: ["wrong size", "demo/base:v1", "demo/numpy:v1", "demo/pandas:v1"],
      [numpy.digest]: ["wrong digest", "demo/numpy:v1", "demo/pandas:v1"],
      [pandas.digest]: ["missing", "demo/pandas:v1"],
    });
    expect((await hub.admin.call("GET", `/v2/demo/numpy/blobs/${numpy.digest}`)).error.message).toMatch(
      /damaged/,
    );
    expect(await hub.admin.outcome("POST", `/v2/demo/pandas/blobs/uploads/?mount=${numpy.digest}`)).toBe(
      "202",
    );
    expect(
      (await hub.admin.putManifest("demo/pandas", "v1", snapshot.manifestBytes)).json.errors,
    ).toHaveLength(3);
    expect((await hub.admin.api("GET", "/repositories/demo/base/-/snapshots/v1")).damaged).toBe(true);

    await hub.admin.pushSnapshot("demo/pandas", "v1", store, snapshot);
    for (const { tag } of stages) await hub.admin.pull(`demo/${tag}`, "v1");
    expect((await verifyHub(hub.location)).damaged).toEqual([]);
    expect(await hub.storedBytes()).toBe(stored);
  });

  it("names an index that holds a damaged image, and clears the mark once a backup is restored", async () => {
    const hub = await newHub(backEnds);
    const child = await hub.admin.pushArtifact("a/b", undefined, ["layer"]);
    await hub.admin.push("a/b", "v1", indexOf([child.manifest]), []);
    const key = await hub.keyOf(digestOf("layer"));
    await hub.tamper(key, "LAYER");
    expect((await verifyHub(hub.location)).damaged[0].affects).toEqual(["a/b:v1", `a/b@${child.digest}`]);
    await hub.tamper(key, "layer");
    expect((await verifyHub(hub.location)).damaged).toEqual([]);
    await hub.admin.pull("a/b", "v1");
  });

  it("finds a damaged manifest, which a push repairs", async () => {
    const hub = await newHub(backEnds);
    const { manifest, digest } = await hub.admin.pushArtifact("a/b", "v1", []);
    await hub.inner.db.write((tx) =>
      tx
        .updateTable("manifests")
        .set({ content: Buffer.from("{}") })
        .execute(),
    );
    expect((await verifyHub(hub.location)).damaged).toMatchObject([
      { kind: "manifest", digest, affects: ["a/b:v1"] },
    ]);
    await hub.admin.putManifest("a/b", "v1", manifest);
    expect(await hub.admin.pull("a/b", "v1")).toBe(digest);
  });

  it("notices a lost object by itself, at a download, an upload or a commit", async () => {
    const hub = await newHub(backEnds);
    await hub.admin.pushArtifact("a/b", "v1", ["read", "sent"]);
    for (const text of ["read", "sent"]) await hub.tamper(await hub.keyOf(digestOf(text)), null);
    for (const method of ["GET", "HEAD"]) {
      expect((await hub.admin.call(method, `/v2/a/b/blobs/${digestOf("read")}`)).status).toBe(404);
    }
    for (const text of ["read", "sent"]) await hub.admin.pushBlob("other/c", text);
    await hub.admin.pull("a/b", "v1");

    const store = await tempStore();
    const [{ snapshot }] = await makeChain(store, { tags: ["base"] });
    const { digest, size } = snapshot.links[0].index;
    await hub.admin.pushSnapshot("a/b", "v2", store, snapshot);
    await hub.tamper(await hub.keyOf(digest), noise("rot", size));
    const { json } = await hub.admin.putManifest("a/b", "v3", snapshot.manifestBytes);
    expect(json.errors).toMatchObject([{ code: "MANIFEST_BLOB_UNKNOWN", detail: { digest } }]);
    await hub.admin.push("a/b", "v3", snapshot.manifestBytes, [readFileSync(store.blobs.path(digest))]);
    await hub.admin.pull("a/b", "v2");
  });
});
