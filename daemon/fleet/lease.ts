/** The other nodes' count of a timeout can be ahead by two heartbeats, which is the rest. */
const SAFE_SHARE = 0.8;

/** How long a node can be sure, by its own clock, that the others have not given it up. */
export class Lease {
  readonly lengthMs: number;
  #endsAtMs = 0;

  constructor(timeoutMs: number) {
    this.lengthMs = timeoutMs * SAFE_SHARE;
  }

  /** `sentAtMs` is when the heartbeat that got through was begun, by `performance.now`. */
  renew(sentAtMs: number): void {
    this.#endsAtMs = Math.max(this.#endsAtMs, sentAtMs + this.lengthMs);
  }

  /** Aborts the signal if the lease runs out before `work` has ended. */
  async during<T>(work: (signal: AbortSignal) => Promise<T>, reason: () => Error): Promise<T> {
    const controller = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const watch = (): void => {
      const leftMs = this.#endsAtMs - performance.now();
      if (leftMs > 0) timer = setTimeout(watch, leftMs);
      else controller.abort(reason());
    };
    watch();
    try {
      return await work(controller.signal);
    } finally {
      clearTimeout(timer);
    }
  }
}
