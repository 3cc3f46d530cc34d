import {
  chmodSync,
  copyFileSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { expect, it, vi } from "vitest";
import { blobsOf } from "../../schemas/manifest.js";
import {
  addSnapshot,
  fingerprints,
  flipByte,
  makeChain,
  noise,
  PAGE,
  readRestored,
  restoredFiles,
  tempStore,
  withLease,
} from "../support/snapshots.js";
import { patchOf } from "./patches.js";

const restore = (store, snapshot, options) => withLease(store, (lease) => lease.restore(snapshot, options));

async function storeWithBase(pages = 64) {
  const store = await tempStore();
  const bytes = noise("base", pages * PAGE);
  const files = { "memory.bin": bytes, "rootfs.ext4": bytes, vmlinux: noise("kernel", 9000) };
  const base = await addSnapshot(store, { files, tag: "base" });
  const branch = (parent, changes) => {
    const patch = patchOf(bytes.length, changes);
    return addSnapshot(store, {
      parent,
      files: { "memory.bin": patch, "rootfs.ext4": patch, vmlinux: { kind: "inherit" } },
    });
  };
  return { store, base, files, branch, flat: await restore(store, base) };
}

it("restores small links as the flat ancestor and one cumulative overlay", async () => {
  const { store, base, branch, flat } = await storeWithBase();
  const first = await branch(base, [
    [1, noise(1, PAGE)],
    [2, noise(2, PAGE)],
    [9, null],
  ]);
  await restore(store, first);
  const second = await branch(first, [
    [2, noise(3, PAGE)],
    [5, noise(4, PAGE)],
  ]);
  const restored = await restore(store, second);
  expect(restored.vmlinux).toEqual(flat.vmlinux);
  const { path, overlay } = restored["memory.bin"];
  expect(path).toBe(flat["memory.bin"].path);
  expect([[...overlay.runs], [...overlay.zeroRuns]]).toEqual([
    [1, 2, 5, 1],
    [9, 1],
  ]);
  expect(statSync(overlay.path).size).toBe(4 * PAGE);

  const flattened = (await restore(store, second, { flat: true }))["memory.bin"];
  expect(flattened.overlay).toBeUndefined();
  expect(readRestored(flattened).equals(readRestored(restored["memory.bin"]))).toBe(true);
});

it("flattens memory, but not the disk, once over 32 MiB has changed", async () => {
  const { store, base, files, branch } = await storeWithBase(17_000);
  const moved = Array.from({ length: 8193 }, (_, page) => [
    page,
    files["memory.bin"].subarray((page + 1) * PAGE, (page + 2) * PAGE),
  ]);
  const restored = await restore(store, await branch(base, moved));
  expect(restored["memory.bin"].overlay).toBeUndefined();
  expect([...restored["rootfs.ext4"].overlay.runs]).toEqual([0, 8193]);
});

it("flattens a file from its restored ancestor, and reads none of that one's blobs", async () => {
  const { store, base, files, branch } = await storeWithBase(5000);
  const child = await branch(base, [
    [7, null],
    [2500, noise(1, PAGE)],
  ]);
  for (const { digest } of base.links[0].data) flipByte(store.blobs.path(digest));
  const expected = Buffer.from(files["memory.bin"]).fill(0, 7 * PAGE, 8 * PAGE);
  noise(1, PAGE).copy(expected, 2500 * PAGE);
  const restored = (await restore(store, child, { flat: true }))["memory.bin"];
  expect(readFileSync(restored.path).equals(expected)).toBe(true);
});

it("finds a cached restore without reading any blob", async () => {
  const { store, base, flat } = await storeWithBase();
  for (const { digest } of blobsOf(base)) flipByte(store.blobs.path(digest));
  expect(await restore(store, base)).toEqual(flat);
});

it.each([
  ["was removed", (path) => rmSync(path)],
  ["was cut short", (path) => truncateSync(path, PAGE)],
  ["was written to", (path) => flipByte(path, statSync(path).size - 1)],
  [
    "lost pages in a crash of an earlier boot",
    (path) => {
      const { size, mtimeMs } = statSync(path);
      writeFileSync(path, Buffer.alloc(size));
      utimesSync(path, 0, mtimeMs / 1000 + 1);
    },
  ],
])("does not trust a cached file that %s", async (_, damage) => {
  const { store, base, branch } = await storeWithBase();
  const child = await branch(base, [[1, noise(1, PAGE)]]);
  const expected = fingerprints(await restoredFiles(store, child));
  const { "memory.bin": memory, "rootfs.ext4": disk } = await restore(store, child);
  for (const path of [memory.overlay.path, disk.path]) {
    chmodSync(path, 0o600);
    damage(path);
  }
  expect(fingerprints(await restoredFiles(store, child))).toEqual(expected);
});

it("replaces a cached file without touching what a guest has open", async () => {
  const { store, base, files, flat } = await storeWithBase();
  const { path } = flat["memory.bin"];
  const fd = openSync(path, "r");
  const { ino } = statSync(path);
  utimesSync(path, 1, 1);
  await restore(store, base);
  expect(statSync(path).ino).not.toBe(ino);
  expect(readFileSync(fd).equals(files["memory.bin"])).toBe(true);
});

it("flushes a cached file that is used again later, so that it outlasts a reboot", async () => {
  const { store, base, flat } = await storeWithBase();
  const { ino } = statSync(flat.vmlinux.path);
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 120_000);
  await restore(store, base).finally(() => clock.mockRestore());
  await expect.poll(() => statSync(flat.vmlinux.path).mtimeMs, { timeout: 60_000 }).toBe(2 ** 29 * 1000);
  await restore(store, base);
  expect(statSync(flat.vmlinux.path).ino).toBe(ino);
});

it("lets verify find a cached file that rotted without a trace", async () => {
  const { store, base, branch } = await storeWithBase();
  const child = await branch(base, [
    [1, noise(1, PAGE)],
    [3, null],
  ]);
  await store.setTag("child", child);
  const { "memory.bin": memory, vmlinux } = await restore(store, child);
  expect(await store.verify(["child"])).toEqual([{ tag: "child", ok: true, problems: [] }]);
  const paths = [vmlinux.path, memory.overlay.path];
  for (const path of paths) {
    const { mtime, size } = statSync(path);
    chmodSync(path, 0o600);
    flipByte(path, size - 1);
    utimesSync(path, mtime, mtime);
  }
  const [{ problems }] = await store.verify(["child"], { removeDamaged: true });
  expect(problems).toEqual(paths.map((path) => expect.stringContaining(path)));
  await restore(store, child);
  expect(await store.verify(["child"])).toMatchObject([{ ok: true }]);
});

it("restores blobs as they arrive, and verifies them only once", async () => {
  const [from, to] = [await tempStore(), await tempStore()];
  const { snapshot, files } = (await makeChain(from)).at(-1);
  const arrivals = new Map();
  const fetchBlob = async (blob) => {
    copyFileSync(from.blobs.path(blob.digest), to.blobs.partialPath(blob.digest));
    await to.blobs.adopt(to.blobs.partialPath(blob.digest), blob);
  };
  const waitForBlob = (blob) =>
    arrivals.get(blob.digest) ?? arrivals.set(blob.digest, fetchBlob(blob)).get(blob.digest);
  const labels = new Set();
  const options = { waitForBlob, onProgress: ({ label }) => labels.add(label) };
  expect(fingerprints(await restoredFiles(to, snapshot, options))).toEqual(fingerprints(files));
  await to.setTag("pulled", snapshot, options);
  expect([...labels]).toEqual(["Restoring"]);
});

it("restores only the files asked for, and names one that is absent", async () => {
  const store = await tempStore();
  const [{ snapshot }] = await makeChain(store);
  expect(Object.keys(await restore(store, snapshot, { files: ["vmstate"] }))).toEqual(["vmstate"]);
  await expect(restore(store, snapshot, { files: ["vmlinux"] })).rejects.toThrow("no file vmlinux");
});

it("names a blob that is damaged or missing", async () => {
  const store = await tempStore();
  const [{ snapshot }] = await makeChain(store);
  const path = store.blobs.path(snapshot.links[0].data[0].digest);
  const message = expect.stringContaining(path);
  flipByte(path);
  await expect(restore(store, snapshot)).rejects.toMatchObject({ code: "FORKD_CORRUPT", message });
  rmSync(path);
  await expect(restore(store, snapshot)).rejects.toMatchObject({ code: "FORKD_MISSING_BLOB", message });
  await expect(store.setTag("other", snapshot)).rejects.toMatchObject({
    code: "FORKD_MISSING_BLOB",
    message,
  });
});
