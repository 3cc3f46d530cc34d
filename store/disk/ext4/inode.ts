import type { FileFacts, FileType } from "../../../schemas/disk.js";
import { damagedDisk } from "../errors.js";
import { attributesInInode } from "./attributes.js";

const TYPES: Record<number, FileType> = {
  1: "fifo",
  2: "character",
  4: "directory",
  6: "block",
  8: "file",
  10: "symlink",
  12: "socket",
};

const FLAGS = { encrypted: 0x800, extents: 0x80000, inline: 0x10000000 };
const BASE_SIZE = 128;
/** 2^32 blocks of 64 KiB. */
const MAX_SIZE = 2 ** 48;

export interface Inode {
  number: number;
  /** The type is `unknown` if a directory reached the disk before the inode that it names. */
  facts: FileFacts;
  isEncrypted: boolean;
  /** What `body` is: the content itself, the root of an extent tree, or ext2's block numbers. */
  layout: "inline" | "extents" | "blocks";
  body: Buffer;
  /** Where its extended attributes are: in the rest of the inode, and in a block unless that is 0. */
  attributeArea: Buffer;
  attributeBlock: number;
}

export function decodeInode(number: number, bytes: Buffer): Inode {
  const u16 = (at: number): number => bytes.readUInt16LE(at);
  const flags = bytes.readUInt32LE(0x20);
  const type = (u16(0x1a) > 0 && TYPES[u16(0x0) >> 12]) || "unknown";
  const size = bytes.readUInt32LE(0x4) + (type === "file" ? bytes.readUInt32LE(0x6c) * 2 ** 32 : 0);
  if (size > MAX_SIZE) throw damagedDisk(`inode ${number} has an impossible size`);
  const end = bytes.length > BASE_SIZE ? BASE_SIZE + u16(0x80) : BASE_SIZE;
  const epoch = end >= 0x8c ? bytes.readUInt32LE(0x88) & 3 : 0;
  const facts: FileFacts = {
    type,
    mode: u16(0x0) & 0o7777,
    uid: u16(0x2) + u16(0x78) * 2 ** 16,
    gid: u16(0x18) + u16(0x7a) * 2 ** 16,
    size,
    mtime: bytes.readInt32LE(0x10) + epoch * 2 ** 32,
  };
  let body = bytes.subarray(0x28, 0x64);
  if (type === "character" || type === "block") facts.device = deviceOf(body);

  const isShortLink = type === "symlink" && size < body.length;
  const layout =
    flags & FLAGS.inline || isShortLink ? "inline" : flags & FLAGS.extents ? "extents" : "blocks";
  const attributeArea = bytes.subarray(end);
  const attributeBlock = bytes.readUInt32LE(0x68) + u16(0x76) * 2 ** 32;
  if (flags & FLAGS.inline) body = Buffer.concat([body, inlineRest(attributeArea)]);
  const isEncrypted = (flags & FLAGS.encrypted) !== 0;
  return { number, facts, isEncrypted, layout, body, attributeArea, attributeBlock };
}

function deviceOf(body: Buffer): string {
  const packed = body.readUInt32LE(0) & 0xffff || body.readUInt32LE(4);
  return `${(packed >>> 8) & 0xfff}:${(packed & 0xff) | ((packed >>> 20) << 8)}`;
}

/** Inline data goes on in the attribute `system.data`. */
function inlineRest(area: Buffer): Buffer {
  return attributesInInode(area).find(([name]) => name === "system.data")?.[1] ?? Buffer.alloc(0);
}
