import { type ByteSource, firstPassing, type Stretch, ZEROS } from "../byte-source.js";
import { damagedDisk } from "../errors.js";
import type { ReadBudget } from "../read-budget.js";
import type { Inode } from "./inode.js";

const EXTENT_MAGIC = 0xf30a;
const MAX_TREE_DEPTH = 5;
/** A longer extent has been allocated but never written, and reads as zeros. */
const MAX_WRITTEN_BLOCKS = 32_768;
const DIRECT_BLOCKS = 12;

export interface Volume {
  disk: ByteSource;
  blockSize: number;
  budget: ReadBudget;
}

/** The bytes `start` to `end` of a file, and where on the disk they begin. */
interface Extent {
  start: number;
  end: number;
  offset: number;
}

export async function openContent(volume: Volume, inode: Inode): Promise<ByteSource> {
  const { size } = inode.facts;
  if (inode.layout === "inline") {
    if (size > 2 ** 16) throw damagedDisk(`inode ${inode.number} is too large for its data to be inline`);
    const bytes = Buffer.concat([inode.body], size);
    return {
      size,
      locate: (offset) => ({ address: Number.NaN, length: size - offset }),
      read: async (offset, length) => Buffer.from(bytes.subarray(offset, offset + length)),
    };
  }
  const content = new MappedContent(volume, inode);
  if (inode.layout === "extents") await content.addTree(inode.body, MAX_TREE_DEPTH);
  else await content.addBlockMap(inode.body);
  return content;
}

/** A file whose bytes lie in blocks of the disk. What no extent covers is zeros. */
class MappedContent implements ByteSource {
  readonly size: number;
  readonly #volume: Volume;
  readonly #number: number;
  readonly #extents: Extent[] = [];

  constructor(volume: Volume, inode: Inode) {
    this.size = inode.facts.size;
    this.#volume = volume;
    this.#number = inode.number;
  }

  locate(offset: number): Stretch {
    const { at, length } = this.#find(offset);
    if (at === undefined) return { address: ZEROS, length };
    const stretch = this.#volume.disk.locate(at);
    return { address: stretch.address, length: Math.min(stretch.length, length) };
  }

  async read(offset: number, length: number): Promise<Buffer> {
    const { disk, budget } = this.#volume;
    const parts: Buffer[] = [];
    for (let done = 0, count = 0; done < length; done += count) {
      const found = this.#find(offset + done);
      count = Math.min(found.length, length - done);
      if (found.at === undefined) await budget.spendAndYield(Math.ceil(count / 2 ** 16));
      parts.push(found.at === undefined ? Buffer.alloc(count) : await disk.read(found.at, count));
    }
    return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }

  async addTree(node: Buffer, maxDepth: number): Promise<void> {
    const [entries, depth] = [node.readUInt16LE(2), node.readUInt16LE(6)];
    if (node.readUInt16LE(0) !== EXTENT_MAGIC || depth > maxDepth || 12 * (entries + 1) > node.length)
      throw damagedDisk(`inode ${this.#number} has a broken extent tree`);
    this.#volume.budget.spend(entries);
    for (let at = 12; at <= 12 * entries; at += 12) {
      if (depth > 0) await this.addTree(await this.#readBlock(node.readUIntLE(at + 4, 6)), depth - 1);
      else if (node.readUInt16LE(at + 4) <= MAX_WRITTEN_BLOCKS) {
        const block = node.readUInt16LE(at + 6) * 2 ** 32 + node.readUInt32LE(at + 8);
        this.#add(node.readUInt32LE(at), node.readUInt16LE(at + 4), block);
      }
    }
  }

  /** Twelve block numbers, then one each of a single, a double and a triple indirect block. */
  async addBlockMap(body: Buffer): Promise<void> {
    await this.#addPointers(body.subarray(0, DIRECT_BLOCKS * 4), 0, 0);
    for (let level = 1, first = DIRECT_BLOCKS; level <= 3; first += this.#span(level++)) {
      const at = (DIRECT_BLOCKS + level - 1) * 4;
      await this.#addPointers(body.subarray(at, at + 4), level, first);
    }
  }

  async #addPointers(pointers: Buffer, level: number, first: number): Promise<void> {
    this.#volume.budget.spend(Math.ceil(pointers.length / 256));
    for (let at = 0; at < pointers.length; at += 4) {
      const [block, logical] = [pointers.readUInt32LE(at), first + (at / 4) * this.#span(level)];
      if (logical * this.#volume.blockSize >= this.size) return;
      if (block === 0) continue;
      if (level === 0) this.#add(logical, 1, block);
      else await this.#addPointers(await this.#readBlock(block), level - 1, logical);
    }
  }

  /** How many blocks one pointer of this level stands for. */
  #span(level: number): number {
    return (this.#volume.blockSize / 4) ** level;
  }

  #add(logical: number, count: number, block: number): void {
    const { blockSize } = this.#volume;
    const [start, end, offset] = [logical * blockSize, (logical + count) * blockSize, block * blockSize];
    const last = this.#extents.at(-1);
    if (count === 0 || start < (last?.end ?? 0) || offset + end - start > this.#volume.disk.size)
      throw damagedDisk(
        `inode ${this.#number} has an extent that is out of order, or beyond the end of the disk`,
      );
    if (last?.end === start && last.offset + start - last.start === offset) last.end = end;
    else this.#volume.budget.hold(this.#extents.push({ start, end, offset }), "extents in one file");
  }

  #readBlock(block: number): Promise<Buffer> {
    const { disk, blockSize } = this.#volume;
    return disk.read(block * blockSize, blockSize);
  }

  /** `at` is the place on the disk, or undefined in a hole. */
  #find(offset: number): { at: number | undefined; length: number } {
    const extents = this.#extents;
    const extent = extents[firstPassing(extents.length, (at) => (extents[at] as Extent).end > offset)];
    if (!extent || extent.start > offset)
      return { at: undefined, length: (extent?.start ?? Infinity) - offset };
    return { at: extent.offset + offset - extent.start, length: extent.end - offset };
  }
}
