import { setImmediate } from "node:timers/promises";
import { overDiskLimit } from "./errors.js";

export const MAX_ITEMS = 1_000_000;
const STEPS_BETWEEN_YIELDS = 1024;

interface Limits {
  /** How many things of one kind may be in memory at once. */
  items?: number;
  /** Also bounds the waits for a slow storage, which steps do not count. */
  ms?: number;
  signal?: AbortSignal;
}

/**
 * The work that one look at untrusted disks may do. A step is about as much as a page read or decompressed, or a
 * directory entry or extent parsed. Every loop whose length a disk decides spends some.
 */
export class ReadBudget {
  readonly #steps: number;
  readonly #items: number;
  readonly #deadline: number;
  readonly #signal: AbortSignal | undefined;
  #spent = 0;
  #yieldedAt = 0;

  constructor(steps: number, { items = MAX_ITEMS, ms = Infinity, signal }: Limits = {}) {
    this.#steps = steps;
    this.#items = items;
    this.#deadline = performance.now() + ms;
    this.#signal = signal;
  }

  spend(steps: number): void {
    this.#spent += steps;
    if (this.#spent > this.#steps) throw overDiskLimit(`reading it takes more than ${this.#steps} steps`);
  }

  /** Whatever keeps a list whose length a disk decides calls this as the list grows. */
  hold(count: number, what: string): void {
    if (count > this.#items) throw overDiskLimit(`it has more than ${this.#items} ${what}`);
  }

  /** Also lets the event loop run now and then, which awaiting cached frames would not. */
  async spendAndYield(steps: number): Promise<void> {
    this.spend(steps);
    if (this.#spent - this.#yieldedAt < STEPS_BETWEEN_YIELDS) return;
    this.#yieldedAt = this.#spent;
    await setImmediate();
    this.#signal?.throwIfAborted();
    if (performance.now() > this.#deadline) throw overDiskLimit("reading it takes too long");
  }
}
