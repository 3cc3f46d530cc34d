import { lstatSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { hasErrno } from "../../schemas/errors.js";
import { entriesOf, type Layout } from "./layout.js";

/** One link's folder in `restored/`, which is evicted as a whole. */
export interface CacheEntry {
  /** The hex digits of the link's id. */
  key: string;
  path: string;
  bytes: number;
  /** The folder's modification time. Those of its files are their seals. */
  usedAtMs: number;
}

/** Least recently used first. */
export function cacheEntries(layout: Layout): CacheEntry[] {
  return entriesOf(layout.restored)
    .filter(isKeyed)
    .map((name) => {
      const path = join(layout.restored, name);
      return { key: name.slice(0, 64), path, bytes: bytesOnDisk(path), usedAtMs: modifiedAtMs(path) };
    })
    .sort((a, b) => a.usedAtMs - b.usedAtMs);
}

/** All that the store keeps for a blob or link starts with a digest. Any other file is not ours to remove. */
export function isKeyed(name: string): boolean {
  return /^[0-9a-f]{64}/.test(name);
}

/** The last time that this process wrote. Uses within one millisecond keep their order by it. */
let seconds = 0;

/** The first of `folders` is to be evicted first. */
export function markUsed(folders: Iterable<string>): void {
  seconds = Math.max(seconds, Date.now() / 1000);
  for (const folder of folders) {
    seconds += 1e-5;
    try {
      utimesSync(folder, seconds, seconds);
    } catch {
      // Only the order of eviction depends on it.
    }
  }
}

export function modifiedAtMs(path: string): number {
  return lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

/** Holes do not count, nor does what another process removes meanwhile. */
export function bytesOnDisk(path: string): number {
  try {
    const stats = lstatSync(path);
    if (!stats.isDirectory()) return stats.blocks * 512;
    return readdirSync(path).reduce((sum, entry) => sum + bytesOnDisk(join(path, entry)), 0);
  } catch (error) {
    if (hasErrno(error, "ENOENT")) return 0;
    throw error;
  }
}

export function totalBytes(items: { bytes: number }[]): number {
  return items.reduce((sum, { bytes }) => sum + bytes, 0);
}
