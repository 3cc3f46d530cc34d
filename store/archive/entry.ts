import type { ForkdError } from "../../schemas/errors.js";

export interface Attributes {
  /** Permission bits, with setuid, setgid and sticky. */
  mode: number;
  uid: number;
  gid: number;
  /** Whole seconds, which is all that a plain tar keeps. */
  mtime: number;
  /** By name, in Latin-1 so that each character is one byte. */
  xattrs?: Map<string, Buffer> | undefined;
}

/** Bytes of a file at `offset`. Pieces ascend, and what none covers is zeros. */
export interface Piece {
  offset: number;
  data: Buffer;
}

export type Special = { type: "fifo" } | { type: "character" | "block"; major: number; minor: number };

/** One member of a tar or a directory. Paths are bytes, since a file's name need not be UTF-8. */
export type Entry = Attributes & { path: Buffer } & (
    | { type: "directory" }
    /** `content` can be read once, and only before the next entry is asked for. */
    | { type: "file"; size: number; content: AsyncIterable<Piece> }
    | { type: "symlink"; target: Buffer }
    /** `target` is the path of an earlier entry. */
    | { type: "hardlink"; target: Buffer }
    | Special
  );

/** A name from an archive, safe to print. */
export function quote(name: Buffer | string): string {
  const text = (typeof name === "string" ? Buffer.from(name, "latin1") : name).toString();
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text);
}

/** How a reader's caller words its refusals, since a pack and an image need different advice. */
export interface ArchiveErrors {
  damaged(message: string): ForkdError;
  /** It is some other kind of file. */
  foreign(message: string): ForkdError;
  overLimit(message: string): ForkdError;
}
