/**
 * Works on up to `lanes` items at once, in order. After a failure it starts no more, and throws only once
 * the rest have ended, so that the caller may close the files that they use.
 */
export async function inParallel<T>(
  items: readonly T[],
  lanes: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    try {
      while (next < items.length && failures.length === 0) await work(items[next++] as T);
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: Math.min(lanes, items.length) }, lane));
  if (failures.length > 0) throw failures[0];
}

/** For a promise that is awaited later: its failure must not end the process meanwhile. */
export function awaitedLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
