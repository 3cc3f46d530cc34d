import { existsSync, writeFileSync } from "node:fs";
import { afterEach, expect, it, vi } from "vitest";
import { makeChain, restoredFiles, tempStore } from "../support/snapshots.js";

const disk = vi.hoisted(() => ({ isFull: false, freeBlocks: undefined }));

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return {
    ...fs,
    statfsSync: (path) => ({ ...fs.statfsSync(path), bsize: 4096, bavail: disk.freeBlocks ?? 1e9 }),
    mkdirSync(...args) {
      if (disk.isFull) throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
      return fs.mkdirSync(...args);
    },
  };
});

afterEach(() => Object.assign(disk, { isFull: false, freeBlocks: undefined }));

it("says what a restore needs before it starts, counting no holes", async () => {
  const store = await tempStore();
  const [{ snapshot }] = await makeChain(store, { tags: ["base"] });
  disk.freeBlocks = 49;
  const message = expect.stringContaining("needs 200.0 KiB, and has 196.0 KiB free");
  await expect(restoredFiles(store, snapshot)).rejects.toMatchObject({ code: "FORKD_NO_SPACE", message });
  disk.freeBlocks = 50;
  await restoredFiles(store, snapshot);
});

it("prunes when not even a folder fits", async () => {
  const store = await tempStore();
  const path = store.blobs.partialPath(`sha256:${"1".repeat(64)}`);
  writeFileSync(path, "half");
  disk.isFull = true;
  expect(await store.prune()).toMatchObject([{ path }]);
  expect(existsSync(path)).toBe(false);
});
