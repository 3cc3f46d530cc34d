import { setTimeout as sleep } from "node:timers/promises";
import { tryLater } from "./errors.js";

export const MAX_WAITING = { perAddress: 16, inAll: 256 };

export interface Requester {
  address: string | undefined;
  /** Aborts when the client has gone. */
  signal?: AbortSignal | undefined;
}

interface Job {
  key: string;
  address: string | undefined;
  clients: number;
  start(): void;
  result: Promise<unknown>;
}

/**
 * Runs costly work that anyone can ask for, one job at a time. Addresses take turns, so a client waits for one job
 * of each other, however many they have sent. A job that still waits when its clients have gone is dropped.
 */
export class AnonymousWork {
  readonly #rests: boolean;
  /** Waiting or running. */
  readonly #jobs = new Map<string, Job>();
  /** In the order of their turns. */
  readonly #waiting = new Map<string | undefined, Set<Job>>();
  #isRunning = false;

  /** `rests` is for work on the event loop: each job is followed by a pause as long, which leaves half to others. */
  constructor({ rests = false } = {}) {
    this.#rests = rests;
  }

  /** Calls with the same `key` share one job, so the key must decide the result. */
  async run<T>(key: string, { address, signal }: Requester, work: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const job = this.#jobs.get(key) ?? this.#add(key, address, work);
    job.clients++;
    if (!this.#isRunning) void this.#runAll();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        if (--job.clients === 0 && this.#stopWaiting(job)) this.#jobs.delete(key);
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", leave, { once: true });
      (job.result as Promise<T>)
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", leave));
    });
  }

  #add(key: string, address: string | undefined, work: () => Promise<unknown>): Job {
    const own = this.#waiting.get(address) ?? new Set();
    if (own.size >= MAX_WAITING.perAddress || this.#jobs.size >= MAX_WAITING.inAll) {
      throw tryLater("TOOMANYREQUESTS", "too many such requests are waiting", 1);
    }
    let start = (): void => {};
    const result = new Promise<void>((resolve) => {
      start = resolve;
    }).then(work);
    const job = { key, address, clients: 0, start, result };
    this.#jobs.set(key, job);
    this.#waiting.set(address, own.add(job));
    return job;
  }

  /** Returns false if the job has started. */
  #stopWaiting(job: Job): boolean {
    const own = this.#waiting.get(job.address);
    if (!own?.delete(job)) return false;
    if (own.size === 0) this.#waiting.delete(job.address);
    return true;
  }

  async #runAll(): Promise<void> {
    this.#isRunning = true;
    // A map's iterator also visits what is added meanwhile.
    for (const [address, [job]] of this.#waiting) {
      if (!job) continue;
      this.#stopWaiting(job);
      const startedAt = performance.now();
      job.start();
      await job.result.catch(() => {});
      this.#jobs.delete(job.key);
      if (this.#rests) await sleep(performance.now() - startedAt);
      const others = this.#waiting.get(address);
      if (others && this.#waiting.delete(address)) this.#waiting.set(address, others);
    }
    this.#isRunning = false;
  }
}
