/**
 * Runs `work` on each item in order, `width` at a time. The first failure aborts the others, and is
 * thrown once they have stopped, so that nothing is still writing when the caller cleans up.
 */
export async function runTogether<T>(
  items: T[],
  width: number,
  outer: AbortSignal | undefined,
  work: (item: T, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const failure = new AbortController();
  const signal = outer ? AbortSignal.any([outer, failure.signal]) : failure.signal;
  const queue = items.values();
  const lane = async (): Promise<void> => {
    for (const item of queue) {
      signal.throwIfAborted();
      await work(item, signal);
    }
  };
  await Promise.all(Array.from({ length: width }, () => lane().catch((error) => failure.abort(error))));
  signal.throwIfAborted();
}
