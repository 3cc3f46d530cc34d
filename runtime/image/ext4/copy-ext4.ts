import { ftruncateSync } from "node:fs";
import { ForkdError } from "../../../schemas/errors.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { WorkOptions } from "../../../schemas/progress.js";
import type { ByteReader } from "../../../store/archive/byte-reader.js";
import { hasTarChecksum } from "../../../store/archive/tar-header.js";
import { BLOCK, BlockWriter, isZero } from "../block-writer.js";
import { badImage } from "../entry.js";
import type { Budget } from "../limits.js";

const CHUNK = 256 * BLOCK;
const INCOMPAT_64BIT = 0x80;

/** The size of the ext2, ext3 or ext4 file system that `input` begins with, if it does. Consumes nothing. */
export async function ext4Size(input: ByteReader): Promise<number | undefined> {
  const head = await input.peek(2048);
  // A tar's first file may hold the magic number by chance.
  if (head.length < 2048 || hasTarChecksum(head)) return undefined;
  const superblock = head.subarray(1024);
  const blockShift = superblock.readUInt32LE(0x18);
  if (superblock.readUInt16LE(0x38) !== 0xef53 || blockShift > 6) return undefined;
  const high = superblock.readUInt32LE(0x60) & INCOMPAT_64BIT ? superblock.readUInt32LE(0x150) : 0;
  return (high * 2 ** 32 + superblock.readUInt32LE(0x4)) * (1024 << blockShift);
}

/** Copies a ready-made file system of `size` bytes into the empty file `fd`, with holes for its zeros. */
export async function copyExt4(
  input: ByteReader,
  fd: number,
  options: WorkOptions & { size: number; label: string; budget: Budget; sizeMib?: number | undefined },
): Promise<void> {
  const { size, label, budget, sizeMib, onProgress } = options;
  budget.spend(size);
  if (sizeMib !== undefined && sizeMib !== Math.ceil(size / 2 ** 20)) {
    throw new ForkdError(
      "FORKD_BAD_INPUT",
      `${label} is a file system of ${formatBytes(size)}, not ${sizeMib} MiB`,
      {
        hint: `An ext4 image keeps its size. Give none, or first run resize2fs on a copy, with the size ${sizeMib}M.`,
      },
    );
  }
  const out = new BlockWriter(fd);
  for (let done = 0; done < size; ) {
    const chunk = await input.read(Math.min(CHUNK, size - done));
    if (chunk.length === 0) {
      throw badImage(`${label} is cut short: it holds ${done} of its file system's ${size} bytes`);
    }
    for (let at = 0; at < chunk.length; at += BLOCK) {
      const block = chunk.subarray(at, at + BLOCK);
      if (!isZero(block)) out.write((done + at) / BLOCK, block);
    }
    done += chunk.length;
    onProgress?.({ kind: "bytes", label: "Copying the disk", done, total: size });
  }
  // A compressor's checksum comes last.
  for await (const chunk of input.rest()) budget.spend(chunk.length);
  out.flush();
  ftruncateSync(fd, Math.ceil(size / BLOCK) * BLOCK);
}
