import { tryLater } from "../errors.js";

/** A client that has been quiet may send this many seconds' worth at once. */
const BURST_MS = 5000;

/** A token bucket for each key, kept as the time at which it will be full again. */
export class RateLimiter {
  readonly #perSecond: number;
  readonly #fullAt = new Map<string, number>();
  #sweepAt = 0;

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  admit(key: string): void {
    const now = performance.now();
    if (now > this.#sweepAt) {
      for (const [key, fullAt] of this.#fullAt) if (fullAt <= now) this.#fullAt.delete(key);
      this.#sweepAt = now + BURST_MS;
    }
    const fullAt = Math.max(now, this.#fullAt.get(key) ?? 0) + 1000 / this.#perSecond;
    if (fullAt > now + BURST_MS) {
      throw tryLater("TOOMANYREQUESTS", `too many requests; the limit is ${this.#perSecond} a second`, 1);
    }
    this.#fullAt.set(key, fullAt);
  }
}
