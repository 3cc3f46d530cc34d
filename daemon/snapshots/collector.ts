import pLimit from "p-limit";
import type { Logger } from "pino";
import type { Store } from "../../store/open-store.js";
import type { FetchedSnapshots } from "../users/fetched-snapshots.js";

/** Longer than a template stays loaded, so that what its lease held has come free. */
const PRUNE_DELAY_MS = 90_000;
const KEEP_DOWNLOADS_MS = 7 * 86_400_000;
const TRIM_EVERY_MS = 5000;
const EVICT_EVERY_MS = 60_000;
/** What the cache leaves free for those who cannot ask for room: guests' disks, logs and the database. */
const RESERVE = { bytes: 1 << 30, shareOfDisk: 0.05 };

/** Removes from the store what sandboxes and deleted snapshots left, and keeps its cache within bounds. */
export class Collector {
  readonly #store: Store;
  readonly #log: Logger;
  readonly #fetched: FetchedSnapshots;
  readonly #inTurn = pLimit(1);
  #trimTimer: NodeJS.Timeout | undefined;
  #pruneTimer: NodeJS.Timeout | undefined;
  #hasMoreGarbage = false;
  #evictAtMs = 0;

  constructor(store: Store, log: Logger, fetched: FetchedSnapshots, cacheBytes: number | undefined) {
    this.#fetched = fetched;
    this.#store = store;
    this.#log = log;
    store.cache.maxBytes = cacheBytes;
  }

  /** First removes what a killed daemon left. */
  async start(): Promise<void> {
    await Promise.all([this.#prune(), this.#trim()]);
    this.#trimTimer = setInterval(() => this.#inTurn.activeCount > 0 || this.#trim(), TRIM_EVERY_MS).unref();
  }

  noteGarbage(): void {
    this.#hasMoreGarbage = this.#pruneTimer !== undefined;
    this.#pruneTimer ??= setTimeout(() => {
      this.#pruneTimer = undefined;
      if (this.#hasMoreGarbage) this.noteGarbage();
      this.#prune();
    }, PRUNE_DELAY_MS).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#trimTimer);
    clearTimeout(this.#pruneTimer);
    await this.#inTurn(() => {});
  }

  #prune(): Promise<unknown> {
    return this.#attempt(() => this.#store.prune({ keepRestored: true, keepDownloadsMs: KEEP_DOWNLOADS_MS }));
  }

  #trim(): Promise<unknown> {
    return this.#attempt(async () => {
      const { cache } = this.#store;
      await cache.trim();
      const hasRoom = await cache.makeRoom(RESERVE.bytes, RESERVE.shareOfDisk);
      if (hasRoom && performance.now() < this.#evictAtMs) return;
      this.#evictAtMs = performance.now() + EVICT_EVERY_MS;
      if (!(await this.#fetched.evict({ maxBytes: hasRoom ? cache.maxBytes : 0 }))) return;
      this.#prune();
      this.noteGarbage();
    });
  }

  #attempt(work: () => Promise<unknown>): Promise<unknown> {
    return this.#inTurn(work).catch((err) => this.#log.error({ err }, "cannot prune the store"));
  }
}
