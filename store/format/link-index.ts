import type { Digest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import type { BlobGroup } from "../../schemas/manifest.js";
import type { Recipe } from "../../schemas/recipe.js";
import type { WorkingSetHeader } from "./working-set.js";

// docs/internals/formats.md specifies what this folder reads and writes.

export const INDEX_MAGIC = "forkdlnk";
export const PAGE_BYTES = 4096;
export const HASH_BYTES = 32;
export const FRAME_PAGES = 256;
/** Leaves room for pages that do not compress. */
export const MAX_FRAME_BYTES = (FRAME_PAGES + 2) * PAGE_BYTES;
export const MAX_FILES = 1024;
export const MAX_FILE_BYTES = 2 ** 40;
export const MAX_NAME_BYTES = 128;
export const MAX_HEADER_BYTES = 4 << 20;
export const MAX_HEADER_VALUES = 100_000;

// These hold for a whole chain, so that a long one cannot multiply them.
export const MAX_INDEX_BYTES = 128 << 20;
export const MAX_FRAMES = 300_000;
export const MAX_DATA_PAGES = 2 ** 26;

/** A run is three words: its count of pages, one of these operations, and the first page that it copies. */
export const RUN_WORDS = 3;
export const INHERIT = 0;
export const ZERO = 1;
export const DATA = 2;
/** `COPY + n` copies data pages of the chain's link `n`, the root being 0. */
export const COPY = 3;

export type PageKind = "inherit" | "zero" | "data" | "copy";

export interface FileEntry {
  name: string;
  size: number;
  /** Covers every page of the file. `runsOf` reads it. */
  runs: Uint32Array;
}

export interface StoredFile extends FileEntry {
  /** The data page at which its data runs start. */
  firstDataPage: number;
}

export interface Frame {
  /** A position among the link's data blobs. */
  blob: number;
  offset: number;
  size: number;
  pages: number;
  /** The SHA-256 of its pages' SHA-256s. */
  hash: Uint8Array;
  /** The data pages that it holds, in order, as (first page, count) pairs. */
  ranges: Uint32Array;
}

/** What a link's id covers. */
export interface LinkIdentity {
  parent: Digest | undefined;
  recipe: Recipe;
  /** In the order of `compareFileNames`, in which data pages are numbered. */
  files: FileEntry[];
  /** For each group, the SHA-256 of its data pages' SHA-256s. */
  content: Record<BlobGroup, Digest>;
  workingSet?: WorkingSetHeader | undefined;
}

export interface LinkIndex extends LinkIdentity {
  /** Computed from the index, never taken on trust. */
  id: Digest;
  /** Data pages below this number are of the disk group, the rest of the memory group. */
  diskPages: number;
  dataPages: number;
  files: StoredFile[];
  frames: Frame[];
}

export interface Run {
  kind: PageKind;
  /** The first page of the file that it covers. */
  page: number;
  count: number;
  /** For a copy: a position in the chain, and that link's first data page. */
  from?: { link: number; page: number };
}

export function* runsOf({ runs }: FileEntry): Generator<Run> {
  for (let at = 0, page = 0; at < runs.length; at += RUN_WORDS) {
    const count = word(runs, at);
    const op = word(runs, at + 1);
    if (op >= COPY) yield { kind: "copy", page, count, from: { link: op - COPY, page: word(runs, at + 2) } };
    else yield { kind: op === INHERIT ? "inherit" : op === ZERO ? "zero" : "data", page, count };
    page += count;
  }
}

export function countPages(file: FileEntry): Record<PageKind, number> {
  const counts = { inherit: 0, zero: 0, copy: 0, data: 0 };
  for (const { kind, count } of runsOf(file)) counts[kind] += count;
  return counts;
}

/** Reads a word whose position the caller knows to be in range. */
export function word(words: Uint32Array, at: number): number {
  return words[at] as number;
}

export function pagesIn(bytes: number): number {
  return Math.ceil(bytes / PAGE_BYTES);
}

/** A file of unknown purpose may hold what memory holds, so it is kept with memory. */
export function groupOf(name: string): BlobGroup {
  return name === "vmlinux" || name === "initrd" || name.endsWith(".ext4") ? "disk" : "memory";
}

/** Disk files first, then by UTF-8 bytes. */
export function compareFileNames(a: string, b: string): number {
  if (groupOf(a) !== groupOf(b)) return groupOf(a) === "disk" ? -1 : 1;
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** One part of a path, so that no snapshot can name a place outside the folder that it is written to. */
export function isFileName(name: string): boolean {
  return /^(?!\.\.?$)[^/\\\p{Cc}\p{Cs}]+$/u.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES;
}

/** The depth of the link at `position`. An `image` root and the booted link over it both have depth 0. */
export function depthOf(position: number, rootRecipe: Recipe): number {
  return rootRecipe[0]?.kind === "image" ? Math.max(0, position - 1) : position;
}

export function corrupt(message: string): ForkdError {
  return new ForkdError("FORKD_CORRUPT", message, {
    hint: "Run `forkd verify --remove-damaged` where the snapshot came from, then pull, import or bake it again.",
  });
}

export function overLimit(what: string, limit: number | string): ForkdError {
  return new ForkdError("FORKD_LIMIT", `${what}; the limit is ${limit}`, {
    hint: "Make a smaller snapshot, or drop the pages that it no longer uses with `forkd snapshot-compact`.",
  });
}

/** `runs` holds (first page, count) pairs. */
export function pagesInRuns(runs: Uint32Array): number {
  return runs.reduce((sum, value, at) => sum + (at % 2) * value, 0);
}

/** Joins ascending pages into (first page, count) pairs. */
export function runsOfPages(pages: number[]): Uint32Array {
  const runs: number[] = [];
  for (const [at, page] of pages.entries()) {
    if (pages[at - 1] === page - 1) runs.push((runs.pop() as number) + 1);
    else runs.push(page, 1);
  }
  return Uint32Array.from(runs);
}
