import { createCipheriv, createHash } from "node:crypto";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { blobsOf } from "../../schemas/manifest.js";
import { openStore } from "../../store/open-store.js";
import { tempDir } from "./temp.js";

export const PAGE = 4096;

export const TEST_PLATFORM = {
  arch: "x86_64",
  guest: "linux",
  state_version: 1,
  device_layout: 1,
  agent_protocol: 1,
  cpu: { vendor: "AuthenticAMD", features: ["sse4_2"], tsc_khz: 2_600_000 },
  vcpus: 1,
  memory_mib: 1,
};

/** Bytes that do not compress, the same for the same seed. */
export function noise(seed, length) {
  const key = createHash("sha256").update(String(seed)).digest();
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

export function tempStore() {
  return openStore(tempDir());
}

export async function withLease(store, work) {
  const lease = await store.lease();
  try {
    return await work(lease);
  } finally {
    await lease.close();
  }
}

/** Stores `files` (bytes or a FileSource, by name) as a link, under `tag` if one is given. */
export function addSnapshot(store, { files, tag, parent, recipe = [{ kind: "import" }], platform }) {
  const sources = Object.entries(files).map(([name, data]) => [
    name,
    data.kind ? data : { kind: "bytes", data },
  ]);
  return withLease(store, async (lease) => {
    const snapshot = await lease.addLink({ parent, files: Object.fromEntries(sources), recipe, platform });
    if (tag) await store.setTag(tag, snapshot, { replace: true });
    return snapshot;
  });
}

/**
 * A chain with one link for each tag, and pages of every kind. Each link stores about `pages` pages of disk
 * and as many of memory. Returns `{ tag, snapshot, files }` for each, root first.
 */
export async function makeChain(
  store,
  { tags = ["base", "numpy", "pandas"], pages = 16, seed = "chain", platform } = {},
) {
  const step = pages * PAGE;
  const disk = Buffer.alloc(step * (tags.length + 1));
  const memory = Buffer.alloc(disk.length * 2);
  const stages = [];
  for (const [stage, tag] of tags.entries()) {
    const installed = noise(`${seed} disk ${stage}`, step);
    installed.copy(disk, stage * step);
    installed.copy(memory, stage * step * 2);
    noise(`${seed} heap ${stage}`, step).copy(memory, stage * step * 2 + step);
    if (stage > 0) memory.fill(0, (stage - 1) * step * 2, (stage - 1) * step * 2 + PAGE);
    const files = {
      "rootfs.ext4": Buffer.from(disk),
      "memory.bin": Buffer.from(memory),
      vmstate: noise(`${seed} state ${stage}`, 5000),
    };
    const recipe = stage === 0 ? [{ kind: "import" }] : [{ kind: "eval", code: `import ${tag}` }];
    const snapshot = await addSnapshot(store, {
      files,
      tag,
      parent: stages.at(-1)?.snapshot,
      recipe,
      platform,
    });
    stages.push({ tag, snapshot, files });
  }
  return stages;
}

/** Puts a snapshot's blobs into another store, as a download would. */
export async function copyBlobs(from, to, snapshot) {
  for (const blob of blobsOf(snapshot)) {
    copyFileSync(from.blobs.path(blob.digest), to.blobs.partialPath(blob.digest));
    await to.blobs.adopt(to.blobs.partialPath(blob.digest), blob);
  }
}

/** The bytes of a RestoredFile, with its overlay applied. */
export function readRestored({ path, size, overlay }) {
  const bytes = Buffer.concat([readFileSync(path)], Math.ceil(size / PAGE) * PAGE);
  if (!overlay) return bytes.subarray(0, size);
  const { runs, zeroRuns } = overlay;
  const pages = readFileSync(overlay.path);
  for (let at = 0, from = overlay.offset; at < runs.length; at += 2) {
    from += pages.copy(bytes, runs[at] * PAGE, from, from + runs[at + 1] * PAGE);
  }
  for (let at = 0; at < zeroRuns.length; at += 2) {
    bytes.fill(0, zeroRuns[at] * PAGE, (zeroRuns[at] + zeroRuns[at + 1]) * PAGE);
  }
  return bytes.subarray(0, size);
}

/** A snapshot's files, by name, through `restore`. */
export function restoredFiles(store, snapshot, options) {
  return withLease(store, async (lease) => {
    const files = Object.entries(await lease.restore(snapshot, options));
    return Object.fromEntries(files.map(([name, file]) => [name, readRestored(file)]));
  });
}

/** Each file's SHA-256. Comparing these is far quicker than `toEqual` on the bytes. */
export function fingerprints(files) {
  const hash = (bytes) => createHash("sha256").update(bytes).digest("hex");
  return Object.fromEntries(Object.entries(files).map(([name, bytes]) => [name, hash(bytes)]));
}

export function writeFolder(files, folder = tempDir()) {
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
  return folder;
}

export function readFolder(folder) {
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
}

export function flipByte(path, at) {
  const bytes = readFileSync(path);
  bytes[at ?? bytes.length >> 1] ^= 0x40;
  writeFileSync(path, bytes);
}
