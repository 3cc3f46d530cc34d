import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, it } from "vitest";
import { describeWithPeers, findPeer } from "../support/peers.js";
import {
  addSnapshot,
  copyBlobs,
  fingerprints,
  noise,
  PAGE,
  readFolder,
  readRestored,
  restoredFiles,
  tempStore,
  withLease,
} from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { readSnapshot } from "./independent-reader.js";
import { patchOf } from "./patches.js";

const name = fc.constantFrom(
  "memory.bin",
  "memory.bin",
  "rootfs.ext4",
  "rootfs.ext4",
  "vmlinux",
  "vmstate",
  "é x",
);
const edit = fc.record({
  kind: fc.constantFrom("write", "write", "zero", "move", "repeat", "poke", "resize", "cut", "remove"),
  name,
  other: name,
  at: fc.nat(1000),
  from: fc.nat(1000),
  count: fc.integer({ min: 1, max: 12 }),
  // Few seeds, so that the same pages come back in other files and links.
  seed: fc.nat(6),
});
const chains = fc.array(
  fc.record({ edits: fc.array(edit, { maxLength: 6 }), asPatch: fc.boolean(), restore: fc.boolean() }),
  { minLength: 1, maxLength: 6 },
);
// The disk fills more than one frame.
const START = { "memory.bin": noise("memory", 60 * PAGE), "rootfs.ext4": noise("disk", 270 * PAGE + 100) };

function applyEdit(files, { kind, name, other, at, from, count, seed }) {
  const file = Buffer.from(files[name] ?? noise(seed, count * PAGE - seed));
  const source = files[other] ?? file;
  const place = (bytes, page) => (page % Math.max(1, Math.ceil(bytes.length / PAGE))) * PAGE;
  const [start, origin, length] = [place(file, at), place(source, from), count * PAGE];
  const end = Math.min(file.length, start + length);
  if (kind === "remove") return Object.fromEntries(Object.entries(files).filter(([key]) => key !== name));
  if (kind === "resize")
    return { ...files, [name]: Buffer.concat([file], (at % 300) * PAGE + (seed % 2) * from) };
  if (kind === "cut") return { ...files, [name]: file.subarray(0, Math.max(0, file.length - from)) };
  if (kind === "write") noise(seed, length).copy(file, start);
  if (kind === "zero") file.fill(0, start, end);
  if (kind === "move") source.copy(file, start, origin, origin + length);
  if (kind === "repeat") file.fill(noise(seed, PAGE), start, end);
  if (kind === "poke") file[start + from] ^= 1;
  return { ...files, [name]: file };
}

/** Lists the pages that changed, and every seventh that did not, as a dirty-page log would. */
function patchBetween(before, after) {
  if (before === after) return { kind: "inherit" };
  const old = Buffer.concat([before ?? Buffer.alloc(0)], after.length);
  const pages = new Map();
  for (let page = 0; page * PAGE < after.length; page++) {
    const [was, is] = [old, after].map((bytes) => bytes.subarray(page * PAGE, (page + 1) * PAGE));
    if (page % 7 === 3 || !was.equals(is)) pages.set(page, page % 2 || is.some(Boolean) ? is : null);
  }
  return patchOf(after.length, pages);
}

async function* buildChain(store, stages) {
  let files = START;
  let parent = await addSnapshot(store, { files });
  await restoredFiles(store, parent);
  for (const stage of stages) {
    const before = files;
    files = stage.edits.reduce(applyEdit, files);
    const patches = Object.fromEntries(
      Object.entries(files).map(([name, bytes]) => [name, patchBetween(before[name], bytes)]),
    );
    const snapshot = await addSnapshot(store, { parent, files: stage.asPatch ? patches : files });
    yield { ...stage, parent, snapshot, files, patches };
    parent = snapshot;
  }
}

it("restores and exports any chain of edits exactly, here and in another store", async () => {
  let overlays = 0;
  const property = fc.asyncProperty(chains, async (stages) => {
    const [store, other] = [await tempStore(), await tempStore()];
    let head = {};
    for await (head of buildChain(store, stages)) {
      if (!head.restore) continue;
      await withLease(store, async (lease) => {
        const restored = Object.entries(await lease.restore(head.snapshot));
        overlays += restored.filter(([, file]) => file.overlay).length;
        const bytes = Object.fromEntries(restored.map(([name, file]) => [name, readRestored(file)]));
        expect(fingerprints(bytes)).toEqual(fingerprints(head.files));
      });
    }
    await copyBlobs(store, other, head.snapshot);
    await other.setTag("head", head.snapshot);
    const folder = tempDir();
    await other.exportFolder(await other.getTag("head"), folder);
    expect(fingerprints(readFolder(folder))).toEqual(fingerprints(head.files));
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
  expect(overlays).toBeGreaterThan(10);
});

it("gives the same link for the same files, whether they come whole or as patches", async () => {
  const store = await tempStore();
  const property = fc.asyncProperty(chains, async (stages) => {
    for await (const { parent, snapshot, files, patches, asPatch } of buildChain(store, stages)) {
      const twin = await addSnapshot(store, { parent, files: asPatch ? files : patches });
      expect(twin.digest).toBe(snapshot.digest);
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 25 });
});

describeWithPeers(["zstd"], "a reader written from docs/internals/formats.md", () => {
  it("gets the same files", async () => {
    const store = await tempStore();
    const property = fc.asyncProperty(chains, async (stages) => {
      let head = {};
      for await (head of buildChain(store, stages));
      const fetchBlob = (digest) => readFileSync(store.blobs.path(digest));
      const files = readSnapshot(head.snapshot.manifestBytes, fetchBlob, findPeer("zstd"));
      expect(fingerprints(files)).toEqual(fingerprints(head.files));
    });
    await fc.assert(property, { seed: 3, numRuns: 10 });
  });
});
