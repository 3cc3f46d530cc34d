import type { Digest } from "../schemas/digest.js";
import type { BlobRef, Manifest } from "../schemas/manifest.js";
import type { Platform } from "../schemas/platform.js";
import type { WorkOptions } from "../schemas/progress.js";
import type { Recipe } from "../schemas/recipe.js";

/** A chain of links, named by the digest of its manifest's exact bytes. */
export interface Snapshot extends Manifest {
  digest: Digest;
  manifestBytes: Uint8Array;
}

/**
 * Changed 4 KiB pages of one file. `runs` holds ascending, disjoint (first page, count) pairs, whose
 * pages lie back to back in `path` from byte `offset` on. `zeroRuns` has the same form, and no bytes.
 */
export interface PagePatch {
  path: string;
  offset: number;
  runs: Uint32Array;
  zeroRuns: Uint32Array;
}

export type FileSource =
  /** The whole file. Holes read as zeros. */
  | { kind: "full"; path: string }
  | { kind: "bytes"; data: Uint8Array }
  /** The parent's file, or zeros if it has none, with these pages changed. Costs only those pages. */
  | { kind: "patch"; size: number; patch: PagePatch }
  /** The parent's file, unchanged. */
  | { kind: "inherit" };

export interface NewLink {
  parent: Snapshot | undefined;
  /** Every file of the machine, by name. A file of the parent that is not listed is removed. */
  files: Record<string, FileSource>;
  recipe: Recipe;
  platform: Platform | undefined;
}

/** A file of a snapshot: the first `size` bytes of a flat, read-only `path`, under an optional patch. */
export interface RestoredFile {
  path: string;
  size: number;
  overlay: PagePatch | undefined;
}

/**
 * Keeps `prune`, in any process, from taking what was read, written or restored through it. It ends
 * at `close` or with its process, however that dies.
 */
export interface Lease {
  /** A folder on the store's file system, removed when the lease ends. */
  readonly scratch: string;
  /** Protects a snapshot and whichever of its blobs are present, or arrive later. */
  hold(snapshot: Snapshot): Promise<void>;
  /** Stores a link over `parent`, and holds the result. It has no name until `Store.setTag`. */
  addLink(link: NewLink, options?: WorkOptions): Promise<Snapshot>;
  /** Makes the named files (by default all) ready to map, or finds them in the cache. */
  restore(
    snapshot: Snapshot,
    options?: WorkOptions & { files?: string[] },
  ): Promise<Record<string, RestoredFile>>;
  close(): Promise<void>;
}

/** Immutable files named by their SHA-256. */
export interface Blobs {
  path(digest: Digest): string;
  has(blob: BlobRef): Promise<boolean>;
  /** Where a download of this blob grows. It outlasts its process, so that the next one can resume. */
  partialPath(digest: Digest): string;
  /** Makes a file on the store's file system durable, as this blob. The caller has checked its hash. */
  adopt(path: string, blob: BlobRef): Promise<void>;
}

/** A local store, which several processes may share. A kill leaves its old state or its new one. */
export interface Store {
  readonly home: string;
  readonly blobs: Blobs;
  lease(): Promise<Lease>;
  /** Runs `work` while no other process or caller holds the lock `name`. A dead holder frees it. */
  withLock<T>(name: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** `name` is a local tag, or a reference with its host as `formatReference` writes it. */
  getTag(name: string): Promise<Snapshot | undefined>;
  /**
   * Names a snapshot, atomically and durably. First checks that every blob is present, and that each
   * link new to this store is what its index and its id claim. Without `replace`, a name that stands
   * for another snapshot is `FORKD_TAG_EXISTS`.
   */
  setTag(name: string, snapshot: Snapshot, options?: WorkOptions & { replace?: boolean }): Promise<void>;
  /** The recipe of each link, root first. Needs only the index blobs. */
  recipes(snapshot: Snapshot): Promise<Recipe[]>;
}
