import { damagedDisk } from "../errors.js";

const MAGIC = 0xea020000;
const BLOCK_HEADER = 32;
const ENTRY_HEADER = 16;
/** By the number that stands for it on the disk. */
const PREFIXES: Record<number, string> = {
  1: "user.",
  2: "system.posix_acl_access",
  3: "system.posix_acl_default",
  4: "trusted.",
  6: "security.",
  7: "system.",
};
const NAMED_ACL_TAGS = [0x2, 0x8];

/** An extended attribute: its name as Latin-1, and its value as getxattr(2) gives it. */
export type Attribute = [name: string, value: Buffer];

/** Those that fill the rest of an inode. */
export function attributesInInode(area: Buffer): Attribute[] {
  return area.length >= 4 && area.readUInt32LE(0) === MAGIC ? readList(area.subarray(4), 0) : [];
}

export function attributesInBlock(block: Buffer): Attribute[] {
  if (block.readUInt32LE(0) !== MAGIC) throw damagedDisk("a block of extended attributes is broken");
  return readList(block, BLOCK_HEADER);
}

/** Values are counted from the start of `area`, and the entries begin at `start`. */
function readList(area: Buffer, start: number): Attribute[] {
  const attributes: Attribute[] = [];
  for (let at = start; at + ENTRY_HEADER <= area.length && area.readUInt32LE(at) !== 0; ) {
    const nameEnd = at + ENTRY_HEADER + area.readUInt8(at);
    const prefix = PREFIXES[area.readUInt8(at + 1)];
    const offset = area.readUInt16LE(at + 2);
    const value = area.subarray(offset, offset + area.readUInt32LE(at + 8));
    const isInOtherInode = area.readUInt32LE(at + 4) !== 0;
    const name = prefix + area.toString("latin1", at + ENTRY_HEADER, nameEnd);
    if (prefix && !isInOtherInode) attributes.push([name, prefix.includes("acl") ? fullAcl(value) : value]);
    at = (nameEnd + 3) & ~3;
  }
  return attributes;
}

/** On the disk, only named users and groups have an id. */
function fullAcl(stored: Buffer): Buffer {
  const parts = [Buffer.of(2, 0, 0, 0)];
  for (let at = 4; at + 4 <= stored.length; ) {
    const length = NAMED_ACL_TAGS.includes(stored.readUInt16LE(at)) ? 8 : 4;
    const entry = Buffer.alloc(8, 0xff);
    stored.copy(entry, 0, at, at + length);
    parts.push(entry);
    at += length;
  }
  return Buffer.concat(parts);
}
