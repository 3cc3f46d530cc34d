// A reader written from docs/internals/formats.md alone. It shares no code with forkd, and decompresses with zstd(1).
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";

const PAGE = 4096;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest();
const digest = (bytes) => `sha256:${sha256(bytes).toString("hex")}`;
const hashOfPages = (pages) => Buffer.concat(pages.map(sha256));
const isDisk = (name) => ["vmlinux", "initrd"].includes(name) || name.endsWith(".ext4");

/** Returns the head's files by name. `fetchBlob` gives a digest's bytes. */
export function readSnapshot(manifestBytes, fetchBlob, zstd) {
  const unzstd = (input) => execFileSync(zstd, ["-dc"], { input, maxBuffer: 1 << 30 });
  const manifest = JSON.parse(Buffer.from(manifestBytes).toString());
  assert.equal(manifest.artifactType, "application/vnd.forkd.snapshot.v1");
  const links = [];
  for (const layer of manifest.layers) {
    const bytes = fetchBlob(layer.digest);
    assert.equal(digest(bytes), layer.digest);
    if (layer.mediaType !== "application/vnd.forkd.link.index.v1+zstd") links.at(-1).blobs.push(bytes);
    else links.push({ id: layer.annotations["dev.forkd.link"], index: unzstd(bytes), blobs: [], data: [] });
  }

  let files = new Map();
  for (const [position, { id, index, blobs, data }] of links.entries()) {
    let at = 0;
    const take = (length) => {
      at += length;
      return index.subarray(at - length, at);
    };
    const u32 = () => take(4).readUInt32LE();
    assert.equal(take(8).toString(), "forkdlnk");
    assert.equal(u32(), 1);
    const header = JSON.parse(take(u32()).toString());
    const tables = header.files.map(({ runs }) => Array.from({ length: runs }, () => [u32(), u32(), u32()]));
    assert.equal(digest(index.subarray(0, at)), id);
    assert.equal(header.parent, links[position - 1]?.id ?? null);

    const offsets = blobs.map(() => 0);
    for (let frames = u32(); frames > 0; frames--) {
      const [blob, size, hash] = [u32(), u32(), take(32)];
      const bytes = unzstd(blobs[blob].subarray(offsets[blob], offsets[blob] + size));
      offsets[blob] += size;
      const pages = Array.from({ length: bytes.length / PAGE }, (_, i) =>
        bytes.subarray(i * PAGE, (i + 1) * PAGE),
      );
      assert.deepEqual(sha256(hashOfPages(pages)), hash);
      for (let ranges = u32(); ranges > 0; ranges--) {
        for (let page = u32(), count = u32(); count > 0; count--) data[page++] = pages.shift();
      }
    }
    assert.equal(at, index.length);

    const parent = files;
    files = new Map();
    let [next, diskPages] = [0, 0];
    for (const [i, { name, size }] of header.files.entries()) {
      const pages = [];
      for (const [count, op, from] of tables[i]) {
        for (let k = 0; k < count; k++) {
          if (op === 0) pages.push(parent.get(name).pages[pages.length]);
          else if (op === 1) pages.push(Buffer.alloc(PAGE));
          else pages.push(op === 2 ? data[next++] : links[op - 3].data[from + k]);
        }
      }
      if (isDisk(name)) diskPages = next;
      files.set(name, { size, pages });
    }
    assert.equal(digest(hashOfPages(data.slice(0, diskPages))), header.content.disk);
    assert.equal(digest(hashOfPages(data.slice(diskPages))), header.content.memory);
  }
  return Object.fromEntries([...files].map(([name, { size, pages }]) => [name, Buffer.concat(pages, size)]));
}
