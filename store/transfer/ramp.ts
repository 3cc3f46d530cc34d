import { setTimeout } from "node:timers/promises";

const STEP_MS = 100;

/**
 * Lets one task run at first, and one more at once for each tenth of a second that has passed. On a fast
 * link, blobs that start together all end together, and no core has anything to restore until then.
 */
export function ramp(): <T>(task: () => Promise<T>) => Promise<T> {
  const running = new Set<Promise<unknown>>();
  let start: number | undefined;
  return async (task) => {
    start ??= performance.now();
    while (running.size > (performance.now() - start) / STEP_MS) {
      await Promise.race([...running, setTimeout(STEP_MS / 4, undefined, { ref: false })]);
    }
    const result = task();
    const ended: Promise<unknown> = result.catch(() => {}).then(() => running.delete(ended));
    running.add(ended);
    return result;
  };
}
