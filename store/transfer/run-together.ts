import { setMaxListeners } from "node:events";
import { inParallel } from "../in-parallel.js";

/** Like `inParallel`, but the first failure also aborts the work that is under way, which could take hours. */
export async function runTogether<T>(
  items: T[],
  lanes: number,
  outer: AbortSignal | undefined,
  work: (item: T, signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  outer?.throwIfAborted();
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const passOn = (): void => stop.abort(outer?.reason);
  outer?.addEventListener("abort", passOn);
  await inParallel(items, lanes, async (item) => {
    if (!stop.signal.aborted) await work(item, stop.signal).catch((error) => stop.abort(error));
  });
  outer?.removeEventListener("abort", passOn);
  stop.signal.throwIfAborted();
}
