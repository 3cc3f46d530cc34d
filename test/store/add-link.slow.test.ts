import { appendFileSync, readdirSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { MAX_DEPTH } from "../../schemas/manifest.js";
import { countPages } from "../../store/format/link-index.js";
import {
  addSnapshot,
  fingerprints,
  flipByte,
  makeChain,
  noise,
  PAGE,
  restoredFiles,
  tempStore,
  withLease,
  writeFolder,
} from "../support/snapshots.js";
import { headIndex } from "./forge.js";
import { patchOf } from "./patches.js";

const [A, B, C] = ["a", "b", "c"].map((seed) => noise(seed, PAGE));
const ZEROS = Buffer.alloc(PAGE);
const pages = (...list) => Buffer.concat(list);

function pageCounts(store, snapshot) {
  return Object.fromEntries(headIndex(store, snapshot).files.map((file) => [file.name, countPages(file)]));
}

it("copies memory pages from the disk and the kernel, and from earlier in the same file", async () => {
  const store = await tempStore();
  const snapshot = await addSnapshot(store, {
    files: { "memory.bin": pages(B, C, A, C, ZEROS), "rootfs.ext4": A, vmlinux: B },
  });
  expect(pageCounts(store, snapshot)["memory.bin"]).toEqual({ inherit: 0, zero: 1, copy: 3, data: 1 });
});

it("never copies a disk page from memory, and keeps unknown files with memory", async () => {
  const store = await tempStore();
  const parent = await addSnapshot(store, { files: { "memory.bin": A, "notes.txt": B } });
  expect(parent.links[0].data.map(({ group }) => group)).toEqual(["memory"]);
  const child = await addSnapshot(store, { parent, files: { "rootfs.ext4": pages(A, B) } });
  expect(pageCounts(store, child)["rootfs.ext4"]).toMatchObject({ copy: 0, data: 2 });
  expect(child.links[1].data.map(({ group }) => group)).toEqual(["disk"]);
});

it("tells a page that became zeros from one that did not change", async () => {
  const store = await tempStore();
  const parent = await addSnapshot(store, { files: { "memory.bin": pages(A, A, A, A) } });
  const patch = patchOf(4 * PAGE, [
    [1, ZEROS],
    [2, B],
    [3, A],
  ]);
  const child = await addSnapshot(store, { parent, files: { "memory.bin": patch } });
  expect(pageCounts(store, child)["memory.bin"]).toEqual({ inherit: 2, zero: 1, copy: 0, data: 1 });
  expect(fingerprints(await restoredFiles(store, child))).toEqual(
    fingerprints({ "memory.bin": pages(A, ZEROS, B, A) }),
  );
});

it("gives the same blobs in any store, with or without holes, across several frames and blobs", async () => {
  const data = noise("big", 20 << 20);
  const [dense, sparse] = [
    writeFolder({ vmstate: pages(data, Buffer.alloc(1 << 20)) }),
    writeFolder({ vmstate: data }),
  ];
  truncateSync(join(sparse, "vmstate"), 21 << 20);
  const one = await (await tempStore()).importFolder(dense, { tag: "x" });
  const two = await (await tempStore()).importFolder(sparse, { tag: "x" });
  expect(two.digest).toBe(one.digest);
  expect(one.links[0].data).toHaveLength(2);
});

it("reads only a patch's pages, and no ancestor's", async () => {
  const store = await tempStore();
  const [{ snapshot: parent, files }] = await makeChain(store, { tags: ["base"], pages: 300 });
  for (const { digest } of parent.links[0].data) flipByte(store.blobs.path(digest));
  const patch = patchOf(files["memory.bin"].length, [[7, A]]);
  const events = [];
  const link = { parent, files: { "memory.bin": patch, "rootfs.ext4": { kind: "inherit" } }, recipe: [] };
  await withLease(store, (lease) => lease.addLink(link, { onProgress: (event) => events.push(event) }));
  expect(events).toEqual([{ kind: "bytes", label: "Storing", done: PAGE, total: PAGE }]);
});

it.each([
  ["lost", rmSync],
  ["wrong", flipByte],
  ["cut short", truncateSync],
])("computes page hashes again if their cache is %s", async (_, damage) => {
  const store = await tempStore();
  const [base, numpy] = await makeChain(store);
  const folder = join(store.home, "store/links");
  for (const entry of readdirSync(folder)) damage(join(folder, entry));
  const recipe = (await store.recipes(numpy.snapshot))[1];
  const again = await addSnapshot(store, { parent: base.snapshot, files: numpy.files, recipe });
  expect(again.digest).toBe(numpy.snapshot.digest);
});

it("counts an image and its booted machine as depth 0, stops at the limit, and compacts below it", async () => {
  const store = await tempStore();
  const root = await addSnapshot(store, {
    files: { vmlinux: A },
    recipe: [{ kind: "image", kernel: "6.1" }],
  });
  let parent = root;
  const next = (depth) => ({
    parent,
    files: { vmlinux: { kind: "inherit" }, vmstate: noise(depth, 9) },
    recipe: [{ kind: "eval", code: `${depth}` }],
  });
  for (let depth = 0; depth <= MAX_DEPTH; depth++) parent = await addSnapshot(store, next(depth));
  await store.setTag("deep", parent);
  expect((await store.describe("deep")).chain_depth).toBe(MAX_DEPTH);
  await expect(addSnapshot(store, next(0))).rejects.toMatchObject({ code: "FORKD_LIMIT" });

  const flat = await store.compact(parent, { tag: "flat" });
  expect(flat.links).toEqual([root.links[0], expect.anything()]);
  expect((await store.describe("flat")).chain_depth).toBe(0);
  expect((await store.recipes(flat)).flat()).toEqual((await store.recipes(parent)).flat());
  expect(fingerprints(await restoredFiles(store, flat))).toEqual(
    fingerprints({ vmlinux: A, vmstate: noise(MAX_DEPTH, 9) }),
  );
});

const withRuns = (runs, zeroRuns = []) => {
  const source = patchOf(8 * PAGE, [
    [0, A],
    [1, B],
  ]);
  return {
    x: {
      ...source,
      patch: { ...source.patch, runs: Uint32Array.from(runs), zeroRuns: Uint32Array.from(zeroRuns) },
    },
  };
};

it.each([
  ["a path as a name", { "../x": A }],
  ["an inherited file that the parent lacks", { x: { kind: "inherit" } }],
  ["runs out of order", withRuns([3, 1, 1, 1])],
  ["a page that is both data and zeros", withRuns([1, 2], [2, 1])],
  ["runs past the end", withRuns([7, 2])],
  ["half a run", withRuns([1])],
  ["a patch file that is too short", withRuns([0, 3])],
])("refuses %s", async (_, files) => {
  await expect(addSnapshot(await tempStore(), { files })).rejects.toMatchObject({ code: "FORKD_BAD_INPUT" });
});

it("keeps the old tag when a replacement fails or is cancelled midway", async () => {
  const store = await tempStore();
  const [old] = await makeChain(store, { tags: ["base"] });
  const folder = writeFolder({ "memory.bin": noise("new", 12 << 20) });
  const path = join(folder, "memory.bin");
  const controller = new AbortController();
  const failures = [
    [() => appendFileSync(path, "x"), /changed while it was read/],
    [() => truncateSync(path, 11 << 20), /changed while it was read/],
    [() => controller.abort(new Error("cancelled")), /cancelled/],
  ];
  for (const [onProgress, message] of failures) {
    const options = { tag: "base", replace: true, onProgress, signal: controller.signal };
    await expect(store.importFolder(folder, options)).rejects.toThrow(message);
    expect(fingerprints(await restoredFiles(store, await store.getTag("base")))).toEqual(
      fingerprints(old.files),
    );
    expect(readdirSync(join(store.home, "store/leases"))).toEqual([]);
  }
});
