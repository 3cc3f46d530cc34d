import { statfsSync } from "node:fs";
import pLimit from "p-limit";
import { hasErrno } from "../../schemas/errors.js";
import { type CacheEntry, cacheEntries, totalBytes } from "./cache-entries.js";
import type { Layout } from "./layout.js";

/** The restored files. They give way to all else, least recently used first, unless a lease holds them. */
export class Cache {
  /** What `trim`, and so each restore of this process, keeps the cache to. */
  maxBytes: number | undefined;
  /**
   * For those who keep leases only in case they are needed again. Each closes its least recently used one,
   * and resolves to whether it had any.
   */
  readonly releasers = new Set<() => Promise<boolean>>();
  readonly #layout: Layout;
  readonly #inTurn = pLimit(1);
  #evictedBytes = 0;

  constructor(layout: Layout) {
    this.#layout = layout;
  }

  entries(): CacheEntry[] {
    return cacheEntries(this.#layout);
  }

  async trim(): Promise<void> {
    const { maxBytes } = this;
    if (maxBytes !== undefined) await this.#evict((size) => size - maxBytes);
  }

  /** Evicts until the disk has `bytes` free, but at most `share` of its size, and resolves to whether it has. */
  async makeRoom(bytes: number, share = 1): Promise<boolean> {
    const lacking = (): number => {
      const { bavail, blocks, bsize } = statfsSync(this.#layout.root);
      return Math.min(bytes, blocks * bsize * share) - bavail * bsize;
    };
    if (lacking() <= 0) return true;
    await this.#evict(lacking);
    return lacking() <= 0;
  }

  /** Runs `work` again for as long as it finds the disk full, and there is something to evict. */
  async withRoom<T>(work: () => Promise<T>): Promise<T> {
    for (const first = this.#evictedBytes; ; ) {
      const before = this.#evictedBytes;
      try {
        return await work();
      } catch (error) {
        if (!hasErrno(error, "ENOSPC", "EDQUOT", "FORKD_NO_SPACE")) throw error;
        // As much again as so far, so that there are few attempts. Another caller's eviction counts too.
        await this.#evict(() => (this.#evictedBytes > before ? 0 : Math.max(before - first, 1)));
        if (this.#evictedBytes === before) throw error;
      }
    }
  }

  /** `excessOf` gets the cache's size once it is this caller's turn. */
  #evict(excessOf: (size: number) => number): Promise<void> {
    return this.#inTurn(async () => {
      const size = (): number => totalBytes(this.entries());
      const before = size();
      const cacheBytes = Math.max(before - excessOf(before), 0);
      if (before <= cacheBytes) return;
      const { prune } = await import("./prune.js");
      const options = { cacheBytes, olderThanMs: Number.POSITIVE_INFINITY };
      do this.#evictedBytes += totalBytes(await prune(this.#layout, { ...options, kinds: ["restored"] }));
      while (size() > cacheBytes && (await this.#releaseOne()));
    });
  }

  async #releaseOne(): Promise<boolean> {
    for (const release of this.releasers) if (await release()) return true;
    return false;
  }
}
