/** The parts of Linux's FUSE protocol, version 7.39, that volumes use. `linux/fuse.h` has the records. */
import type { BigIntStats, BigIntStatsFs, Dirent } from "node:fs";
import { constants } from "node:os";
import { type Reader, u32, u64, WireError } from "../monitor/wire.js";

/** The most that one request reads or writes. native/volume/relay.h has its twin. */
export const MAX_DATA = 240 << 10;
export const ROOT_NODE = 1;
export const MAX_NAME = 255;
/** How long a guest may take a name for the same file. It asks for attributes and content each time. */
const NAME_LIFETIME_SECS = 1;
/** FOPEN_DIRECT_IO and FOPEN_NOFLUSH. */
const UNCACHED = 1 | 32;
/** A listing need not give inode numbers, but programs skip an entry that has 0. */
const UNKNOWN_INODE = 0xffff_ffff;
const FROM_PAGE_CACHE = 1;

export const Opcode = {
  ...{
    lookup: 1,
    getattr: 3,
    setattr: 4,
    readlink: 5,
    symlink: 6,
    mknod: 8,
    mkdir: 9,
    unlink: 10,
    rmdir: 11,
  },
  ...{ rename: 12, link: 13, open: 14, read: 15, write: 16, statfs: 17, release: 18, fsync: 20 },
  ...{ opendir: 27, readdir: 28, releasedir: 29, fsyncdir: 30, create: 35 },
} as const;

export interface Request {
  opcode: number;
  node: number;
  uid: number;
  gid: number;
  body: Reader;
}

/** What a `setattr` changes. Times are in seconds. */
export interface Changes {
  handle: number | undefined;
  size: number | undefined;
  mode: number | undefined;
  atime: number | undefined;
  mtime: number | undefined;
}

/** An errno for the guest, in the shape that Node.js gives one. */
export function refusal(code: keyof typeof constants.errno): Error & { errno: number } {
  return Object.assign(new Error(code), { code, errno: -constants.errno[code] });
}

/** Never rejects: a failure of `serve` is an answer with an errno. */
export async function answer(
  message: Reader,
  serve: (request: Request) => Promise<Buffer[] | undefined>,
): Promise<Buffer[]> {
  try {
    return [answerHeader(0), ...((await serve(readRequest(message))) ?? [])];
  } catch (error) {
    const { errno = 0 } = (error instanceof WireError ? refusal("EINVAL") : error) as { errno?: number };
    // The kernel takes no other number, and its caller would wait for ever.
    return [answerHeader(errno < 0 && errno > -512 ? errno : refusal("EIO").errno)];
  }
}

function readRequest(body: Reader): Request {
  body.take(4);
  const opcode = body.u32();
  body.take(8);
  const [node, uid, gid] = [readNumber(body), body.u32(), body.u32()];
  body.take(8);
  return { opcode, node, uid, gid, body };
}

/** An id, an offset or a size. */
export function readNumber(body: Reader): number {
  const number = Number(body.i64());
  if (number < 0 || !Number.isSafeInteger(number)) throw refusal("EINVAL");
  return number;
}

export function readRange(body: Reader): [handle: number, offset: number, size: number] {
  const [handle, offset, size] = [readNumber(body), readNumber(body), body.u32()];
  if (size > MAX_DATA) throw refusal("EINVAL");
  return [handle, offset, size];
}

/** `flags` are those that the guest's file has by now. A mapped page that is written back has none. */
export function readWrite(body: Reader): { handle: number; offset: number; flags: number; data: Buffer } {
  const [handle, offset, size] = readRange(body);
  const [kind, , flags] = [body.u32(), body.take(8), body.u32(), body.take(4)] as const;
  return { handle, offset, flags: kind & FROM_PAGE_CACHE ? 0 : flags, data: body.take(size) };
}

/**
 * The two texts that end a request, a character a byte, since a file's name need not be UTF-8. Each is decoded by
 * itself: a slice of one string would keep all of a padded request in memory for as long as the name is known.
 */
export function readTexts(body: Reader): [string, string] {
  let rest = body.rest();
  const next = (): string => {
    const end = rest.indexOf(0);
    const text = rest.toString("latin1", 0, end < 0 ? rest.length : end);
    rest = rest.subarray(text.length + 1);
    return text;
  };
  return [next(), next()];
}

/** Only a name that passes this may reach the host's file system. */
export function checkName(name = ""): string {
  if (name.length > MAX_NAME) throw refusal("ENAMETOOLONG");
  // A wider character would lose its upper bits as a byte, and could become a slash.
  if (/^\.{0,2}$|[/\0\u0100-\uffff]/.test(name)) throw refusal("EINVAL");
  return name;
}

export function readChanges(body: Reader): Changes {
  const valid = body.u32();
  body.take(4);
  const [handle, size] = [readNumber(body), readNumber(body)];
  body.take(8);
  const [atime, mtime] = [Number(body.i64()), Number(body.i64())];
  body.take(8);
  const [atimeNs, mtimeNs] = [body.u32(), body.u32()];
  body.take(4);
  const given = (bit: number, value: number): number | undefined => (valid & (1 << bit) ? value : undefined);
  return {
    mode: given(0, body.u32()),
    size: given(3, size),
    atime: given(4, atime + atimeNs / 1e9),
    mtime: given(5, mtime + mtimeNs / 1e9),
    handle: given(6, handle),
  };
}

/** The relay in the guest fills in the length and the request's number. */
function answerHeader(errno: number): Buffer {
  const header = Buffer.alloc(16);
  header.writeInt32LE(errno, 4);
  return header;
}

/** Every file belongs to whoever asks, since the host's users mean nothing in a guest. */
function attributes(stats: BigIntStats, { uid, gid }: Request): Buffer[] {
  const times = [stats.atimeNs, stats.mtimeNs, stats.ctimeNs].map((ns) => {
    const fraction = ((ns % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
    return { seconds: (ns - fraction) / 1_000_000_000n, fraction: Number(fraction) };
  });
  const blockSize = 128 << 10;
  return [
    ...[stats.ino, stats.size, stats.blocks, ...times.map(({ seconds }) => seconds)].map(u64),
    ...times.map(({ fraction }) => u32(fraction)),
    ...[Number(stats.mode), Number(stats.nlink), uid, gid, 0, blockSize, 0].map(u32),
  ];
}

export function attributesAnswer(stats: BigIntStats, request: Request): Buffer[] {
  return [Buffer.alloc(16), ...attributes(stats, request)];
}

export function entryAnswer(node: number, stats: BigIntStats, request: Request): Buffer[] {
  return [u64(node), u64(0), u64(NAME_LIFETIME_SECS), Buffer.alloc(16), ...attributes(stats, request)];
}

export function openAnswer(handle: number, kind: "file" | "folder"): Buffer[] {
  return [u64(handle), u32(kind === "file" ? UNCACHED : 0), u32(0)];
}

export function statfsAnswer({ blocks, bfree, bavail, files, ffree, bsize }: BigIntStatsFs): Buffer[] {
  const sizes = [Number(bsize), MAX_NAME, Number(bsize)];
  return [...[blocks, bfree, bavail, files, ffree].map(u64), ...sizes.map(u32), Buffer.alloc(28)];
}

export interface Listed {
  name: string;
  /** As `d_type`; with 0 the guest asks. */
  type: number;
}

export function listedOf(entry: Dirent<Buffer>): Listed {
  return { name: entry.name.toString("latin1"), type: entry.isDirectory() ? 4 : entry.isFile() ? 8 : 0 };
}

export function listingSize({ name }: Listed): number {
  return 24 + name.length + (-name.length & 7);
}

/** As many of the entries as fit in `size` bytes. `first` is the position of the first. */
export function listingAnswer(entries: Listed[], first: number, size: number): Buffer[] {
  const records: Buffer[] = [];
  let left = size;
  for (const entry of entries) {
    left -= listingSize(entry);
    if (left < 0) break;
    const { name, type } = entry;
    const fields = [u64(UNKNOWN_INODE), u64(first + records.length + 1), u32(name.length), u32(type)];
    records.push(Buffer.concat([...fields, Buffer.from(name, "latin1")], listingSize(entry)));
  }
  return records;
}
