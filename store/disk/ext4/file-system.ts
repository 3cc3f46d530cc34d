import type { FileFacts } from "../../../schemas/disk.js";
import { type ByteSource, chunksOf } from "../byte-source.js";
import { damagedDisk, overDiskLimit } from "../errors.js";
import { showName } from "../names.js";
import type { ReadBudget } from "../read-budget.js";
import { attributesInBlock, attributesInInode } from "./attributes.js";
import { openContent, type Volume } from "./content.js";
import { decodeInode, type Inode } from "./inode.js";
import { replayJournal } from "./journal.js";
import { readSuperblock, type Superblock } from "./superblock.js";

export const MAX_PATH_BYTES = 4096;
const MAX_DIRECTORY_BYTES = 128 << 20;
const ROOT_INODE = 2;
const ENTRY_TYPE = { unknown: 0, directory: 2 };

export interface DirectoryEntry {
  inode: number;
  /** False spares reading the inode to find out. */
  mayBeDirectory: boolean;
}

/** By name, as Latin-1, without `.` and `..`. */
export type Directory = Map<string, DirectoryEntry>;

/**
 * Reads an untrusted ext2, ext3 or ext4 file system. What it throws for a bad one is a `ForkdError`. It does not
 * check ext4's own checksums, or replay the journal's fast commits.
 */
export class FileSystem {
  readonly budget: ReadBudget;
  readonly #volume: Volume;
  readonly #superblock: Superblock;

  private constructor(disk: ByteSource, superblock: Superblock, budget: ReadBudget) {
    this.budget = budget;
    this.#volume = { disk, blockSize: superblock.blockSize, budget };
    this.#superblock = superblock;
  }

  static async open(disk: ByteSource, budget: ReadBudget): Promise<FileSystem> {
    const stored = new FileSystem(disk, await readSuperblock(disk), budget);
    const { pendingJournal } = stored.#superblock;
    if (pendingJournal === undefined) return stored;
    const replayed = await replayJournal(
      stored.#volume,
      await stored.content(await stored.inode(pendingJournal)),
    );
    return new FileSystem(replayed, await readSuperblock(replayed), budget);
  }

  async root(): Promise<Inode> {
    const root = await this.inode(ROOT_INODE);
    if (root.facts.type !== "directory") throw damagedDisk("its root is not a directory");
    return root;
  }

  async inode(number: number): Promise<Inode> {
    const { disk, blockSize } = this.#volume;
    const { inodeCount, inodesPerGroup, inodeSize, descriptorSize, descriptorOffset } = this.#superblock;
    if (number > inodeCount) throw damagedDisk(`it names inode ${number}, and has only ${inodeCount}`);
    const descriptor = await disk.read(
      descriptorOffset(Math.floor((number - 1) / inodesPerGroup)),
      descriptorSize,
    );
    const table =
      descriptor.readUInt32LE(0x8) + (descriptorSize >= 64 ? descriptor.readUInt32LE(0x28) * 2 ** 32 : 0);
    const offset = table * blockSize + ((number - 1) % inodesPerGroup) * inodeSize;
    if (offset >= disk.size) throw damagedDisk(`inode ${number} is beyond the end of the disk`);
    return decodeInode(number, await disk.read(offset, inodeSize));
  }

  content(inode: Inode): Promise<ByteSource> {
    return openContent(this.#volume, inode);
  }

  /** Up to `length` bytes from a file's start. */
  async head(inode: Inode, length: number): Promise<Buffer> {
    return (await this.content(inode)).read(0, Math.min(length, inode.facts.size));
  }

  /** Of a symbolic link, as Latin-1. */
  async target(inode: Inode): Promise<string> {
    return (await this.head(inode, MAX_PATH_BYTES)).toString("latin1");
  }

  /** Its extended attributes, by name as Latin-1. */
  async attributes({ number, attributeArea, attributeBlock }: Inode): Promise<Map<string, Buffer>> {
    const { disk, blockSize } = this.#volume;
    const offset = attributeBlock * blockSize;
    if (offset >= disk.size) throw damagedDisk(`the attributes of inode ${number} lie off the disk`);
    const inBlock = offset > 0 ? attributesInBlock(await disk.read(offset, blockSize)) : [];
    const all = new Map([...attributesInInode(attributeArea), ...inBlock]);
    all.delete("system.data");
    return all;
  }

  async describe(inode: Inode): Promise<FileFacts> {
    const { facts } = inode;
    return facts.type === "symlink" ? { ...facts, target: showName(await this.target(inode)) } : facts;
  }

  /** A hashed directory hides its index in entries that look unused, so it reads like a linear one. */
  async list(directory: Inode): Promise<Directory> {
    const entries: Directory = new Map();
    if (directory.layout === "inline") {
      // It begins with its parent's number.
      this.#addEntries(entries, directory.body.subarray(4), directory);
      return entries;
    }
    if (directory.facts.size > MAX_DIRECTORY_BYTES)
      throw overDiskLimit("a directory takes more than 128 MiB");
    for await (const block of chunksOf(await this.content(directory), this.#volume.blockSize))
      this.#addEntries(entries, block, directory);
    return entries;
  }

  #addEntries(entries: Directory, block: Buffer, { number }: Inode): void {
    for (let at = 0, length = 0; at + 8 <= block.length; at += length) {
      this.budget.spend(1);
      const [inode, nameEnd] = [block.readUInt32LE(at), at + 8 + block.readUInt8(at + 6)];
      length = block.readUInt16LE(at + 4);
      // Both stand for 64 KiB. Zero is also what a hole has, or a block that the guest had yet to write.
      if (length === 0 || length === 0xffff) length = block.length - at;
      if (at + length < nameEnd || at + length > block.length)
        throw damagedDisk(`directory inode ${number} has a broken entry`);
      const name = block.toString("latin1", at + 8, nameEnd);
      if (inode === 0 || name === "" || name === "." || name === "..") continue;
      const type = block.readUInt8(at + 7);
      entries.set(name, {
        inode,
        mayBeDirectory: type === ENTRY_TYPE.directory || type === ENTRY_TYPE.unknown,
      });
    }
    this.budget.hold(entries.size, "entries in one directory");
  }
}
