import { ControllerError } from "./errors.js";
import type { MapOptions, SandboxOptions } from "./types.js";

const DEFAULT_JOBS = 8;
/** However it is escaped, this fits into the daemon's limit for a sandbox's variables. */
const MAX_INPUT_LENGTH = 4096;
const RETRY_MS = 500;

/** `Sandbox.map`, which gives it `spawn`. */
export async function map<Child extends { kill(): Promise<void> }, Input, Value>(
  spawn: (options: SandboxOptions) => Promise<Child>,
  { jobs = DEFAULT_JOBS, onResult, signal, ...settings }: MapOptions<Value>,
  given: Iterable<Input>,
  work: (child: Child, input: Input, index: number) => Value | Promise<Value>,
): Promise<PromiseSettledResult<Value>[]> {
  if (!Number.isInteger(jobs) || jobs < 1)
    throw new RangeError(`jobs is a whole number from 1 on, not ${jobs}`);
  if (typeof given === "string") throw new TypeError("inputs is a list, not one string");
  const inputs = [...given];
  signal?.throwIfAborted();
  if (inputs.length === 0) return [];
  const spawnFor = (index: number, more: Partial<SandboxOptions>): Promise<Child> =>
    spawn({ ...settings, ...more, env: { ...settings.env, ...variablesOf(inputs[index], index) } });
  // Alone, so that a missing snapshot is fetched once, and a wrong tag or token is one error.
  const first = await spawnFor(0, { signal });

  const pull = settings.pull === "always" ? "missing" : settings.pull;
  const stop = new AbortController();
  const live = new Set<Child>();
  // One that cannot be killed ends at its time limit, and its result still counts.
  const kill = (child: Child): Promise<void> => child.kill().catch(() => {});
  const abort = (reason: unknown): void => {
    stop.abort(reason);
    for (const child of live) kill(child);
  };
  /** How many tasks have a sandbox or are asking for one, and how many have given theirs back. */
  let [holders, released] = [1, 0];
  // Or else a daemon with room for fewer than `jobs` would fail all the remaining inputs at once.
  const spawnWhenRoom = async (index: number): Promise<Child> => {
    for (;;) {
      const before = released;
      holders++;
      try {
        // With no signal: a spawn that is broken off may leave a sandbox whose id we never learn.
        return await spawnFor(index, { pull });
      } catch (error) {
        const mayFreeUp = --holders > 0 || released > before;
        if (!isFull(error) || !mayFreeUp) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      stop.signal.throwIfAborted();
    }
  };
  const attempt = async (index: number): Promise<Value> => {
    const child = index === 0 ? first : await spawnWhenRoom(index);
    live.add(child);
    try {
      stop.signal.throwIfAborted();
      signal?.throwIfAborted();
      return await work(child, inputs[index] as Input, index);
    } finally {
      await kill(child);
      live.delete(child);
      holders--;
      released++;
    }
  };

  const results: PromiseSettledResult<Value>[] = [];
  let next = 0;
  const takeTasks = async (): Promise<void> => {
    while (next < inputs.length && !stop.signal.aborted) {
      const index = next++;
      const [result] = await Promise.allSettled([attempt(index)]);
      results[index] = result;
      if (!stop.signal.aborted) onResult?.(result, index);
    }
  };
  const onAbort = (): void => abort(signal?.reason);
  signal?.addEventListener("abort", onAbort);
  const workers = Array.from({ length: Math.min(jobs, inputs.length) }, () => takeTasks().catch(abort));
  if (signal?.aborted) onAbort();
  await Promise.all(workers);
  signal?.removeEventListener("abort", onAbort);
  stop.signal.throwIfAborted();
  return results;
}

function isFull(error: unknown): boolean {
  return error instanceof ControllerError && (error.code === "FORKD_BUSY" || error.code === "FORKD_QUOTA");
}

function variablesOf(input: unknown, index: number): Record<string, string> {
  const fits =
    typeof input === "string" &&
    !/[\0\p{Cs}]/u.test(input) &&
    [...input.slice(0, 2 * MAX_INPUT_LENGTH + 1)].length <= MAX_INPUT_LENGTH;
  return { FORKD_INDEX: String(index), ...(fits && { FORKD_INPUT: input }) };
}
