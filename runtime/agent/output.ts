export const DEFAULT_MAX_OUTPUT = 16 << 20;

/** What a piece of output costs besides its bytes, so that a flood of tiny ones counts too. */
const PIECE_COST = 256;
const BURST = 1 << 20;
const REST_MS = 50;
const MAX_REST_MS = 1000;

export interface RunOptions {
  /** By default there is none. */
  timeoutMs?: number | undefined;
  /** Stops the program as a timeout does, and rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Sees output as it comes, all of it. If it throws, the call rejects once the program has ended. */
  onOutput?: ((stream: "stdout" | "stderr", data: Buffer) => void) | undefined;
  /** How much of each stream the result keeps; by default 16 MiB. */
  maxOutputBytes?: number | undefined;
}

export interface Output {
  stdout: Buffer;
  stderr: Buffer;
  /** Whether either stream went past `maxOutputBytes`. */
  truncated: boolean;
}

/** Gathers bytes up to a limit, in memory proportional to them, however small the pieces. */
export class CappedBuffer {
  isTruncated = false;
  readonly #limit: number;
  #room = Buffer.alloc(0);
  #size = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  add(data: Buffer): void {
    const size = Math.min(this.#limit, this.#size + data.length);
    if (size < this.#size + data.length) this.isTruncated = true;
    if (size > this.#room.length) this.#room = Buffer.concat([this.bytes], Math.min(this.#limit, size * 2));
    this.#size += data.copy(this.#room, this.#size);
  }

  get bytes(): Buffer {
    return this.#room.subarray(0, this.#size);
  }
}

export function costOf(piece: Buffer): number {
  return piece.length + PIECE_COST;
}

/** Gives a program a rest after each burst of output, so that its flood costs other guests little. */
export class Brake {
  isOn = false;
  readonly #onChange: () => void;
  #cost = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  note(piece: Buffer): void {
    this.#cost += costOf(piece);
    if (this.#cost < BURST || this.isOn) return;
    setTimeout(() => this.#set(false), Math.min((this.#cost / BURST) * REST_MS, MAX_REST_MS)).unref();
    this.#cost = 0;
    this.#set(true);
  }

  #set(isOn: boolean): void {
    this.isOn = isOn;
    this.#onChange();
  }
}

export function collectOutput({ onOutput, maxOutputBytes = DEFAULT_MAX_OUTPUT }: RunOptions): {
  add(descriptor: number, data: Buffer): void;
  result(): Output;
} {
  const [stdout, stderr] = [new CappedBuffer(maxOutputBytes), new CappedBuffer(maxOutputBytes)];
  let thrown: { error: unknown } | undefined;
  return {
    add(descriptor, data) {
      (descriptor === 1 ? stdout : stderr).add(data);
      try {
        if (!thrown) onOutput?.(descriptor === 1 ? "stdout" : "stderr", data);
      } catch (error) {
        // Here it would end the process, and every other guest with it.
        thrown = { error };
      }
    },
    result() {
      if (thrown) throw thrown.error;
      return {
        stdout: stdout.bytes,
        stderr: stderr.bytes,
        truncated: stdout.isTruncated || stderr.isTruncated,
      };
    },
  };
}

/** Waits for `work`, and calls `stop` to hasten its end at the timeout or the signal. */
export async function withDeadline<T>(
  work: Promise<T>,
  { timeoutMs, signal }: RunOptions,
  stop: () => Promise<void>,
): Promise<{ value: T; timedOut: boolean }> {
  let timedOut = false;
  // If stopping fails, the guest is gone, and `work` says so.
  const hasten = (): void => void stop().catch(() => {});
  const expire = (): void => {
    timedOut = true;
    hasten();
  };
  const timer = timeoutMs ? setTimeout(expire, Math.min(timeoutMs, 2 ** 31 - 1)) : undefined;
  if (signal?.aborted) hasten();
  signal?.addEventListener("abort", hasten);
  try {
    const value = await work;
    signal?.throwIfAborted();
    return { value, timedOut };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", hasten);
  }
}
