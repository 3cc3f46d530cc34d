import { BLOCK } from "../block-writer.js";
import { badImage, quote } from "../entry.js";

/** The most inodes that may share one block of attributes. */
export const MAX_XATTR_SHARERS = 1024;

const HEADER = 32;
const NAMESPACES: [pattern: RegExp, index: number, isAcl?: boolean][] = [
  [/^user\.(?=.)/s, 1],
  [/^system\.posix_acl_access$/, 2, true],
  [/^system\.posix_acl_default$/, 3, true],
  [/^trusted\.(?=.)/s, 4],
  [/^security\.(?=.)/s, 6],
];

/** One block holding `xattrs`, but for those that Linux has no namespace for, such as macOS's. */
export function encodeXattrs(xattrs: Map<string, Buffer>, owner: string): Buffer | undefined {
  const entries = [...xattrs].flatMap(([fullName, value]) => {
    const [pattern, index, isAcl] = NAMESPACES.find(([each]) => each.test(fullName)) ?? [];
    if (!pattern || !index) return [];
    if (fullName.length > 255 || fullName.includes("\0")) {
      throw badImage(`${quote(owner)} has an extended attribute whose name Linux does not allow`);
    }
    const name = Buffer.from(fullName.replace(pattern, ""), "latin1");
    return [{ index, name, value: isAcl ? diskAcl(value, owner) : value }];
  });
  if (entries.length === 0) return undefined;
  // The kernel's search relies on this order.
  entries.sort((a, b) => a.index - b.index || a.name.length - b.name.length || a.name.compare(b.name));

  const block = Buffer.alloc(BLOCK);
  let at = HEADER;
  let valueAt = BLOCK;
  let blockHash = 0;
  for (const { index, name, value } of entries) {
    const next = at + 16 + padded(name.length);
    valueAt -= padded(value.length);
    // Four zero bytes end the list.
    if (next + 4 > valueAt) {
      throw badImage(`the extended attributes of ${quote(owner)} exceed the 4 KiB that ext4 has for them`);
    }
    value.copy(block, valueAt);
    let hash = name.reduce((sum, byte) => mix(sum, 5, byte), 0);
    for (let word = 0; word < value.length; word += 4)
      hash = mix(hash, 16, block.readUInt32LE(valueAt + word));
    blockHash = mix(blockHash, 16, hash);
    block.writeUInt8(name.length, at);
    block.writeUInt8(index, at + 1);
    block.writeUInt16LE(value.length > 0 ? valueAt : 0, at + 2);
    block.writeUInt32LE(value.length, at + 8);
    block.writeUInt32LE(hash, at + 12);
    name.copy(block, at + 16);
    at = next;
  }
  block.writeUInt32LE(0xea020000, 0); // h_magic
  block.writeUInt32LE(1, 8); // h_blocks
  block.writeUInt32LE(blockHash, 12);
  return block;
}

export function setXattrSharers(block: Buffer, inodes: number): void {
  block.writeUInt32LE(inodes, 4);
}

function padded(length: number): number {
  return (length + 3) & ~3;
}

function mix(hash: number, rotation: number, value: number): number {
  return ((hash << rotation) ^ (hash >>> (32 - rotation)) ^ value) >>> 0;
}

/** ext4 stores an ACL more tightly than getxattr(2) shows it: only named users and groups keep an id. */
function diskAcl(value: Buffer, owner: string): Buffer {
  if (value.length % 8 !== 4 || value.readUInt32LE(0) !== 2)
    throw badImage(`${quote(owner)} has a malformed ACL`);
  const parts: Buffer[] = [Buffer.of(1, 0, 0, 0)];
  for (let at = 4; at < value.length; at += 8) {
    const isNamed = [0x2, 0x8].includes(value.readUInt16LE(at));
    parts.push(value.subarray(at, at + (isNamed ? 8 : 4)));
  }
  return Buffer.concat(parts);
}
