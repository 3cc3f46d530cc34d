import { mediansOf } from "../runtime/bench/median.js";

export const MIB = 2 ** 20;

/** Milliseconds that `work` takes. */
export async function time(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * Runs the contestants in turn, `rounds` times over, and gives the median of each of their figures.
 * Every other round goes backwards, so that none always inherits what the same neighbour left behind.
 */
export async function interleave<Name extends string, Key extends string>(
  rounds: number,
  contestants: Record<Name, () => Promise<Record<Key, number>>>,
): Promise<Record<Name, Record<Key, number>>> {
  const names = Object.keys(contestants) as Name[];
  const samples = new Map(names.map((name) => [name, [] as Record<Key, number>[]]));
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 ? names.toReversed() : names)
      samples.get(name)?.push(await contestants[name]());
  }
  const medians = [...samples].map(([name, all]) => [name, mediansOf(all)]);
  return Object.fromEntries(medians);
}

/** A contestant whose one figure is the time that `work` takes. */
export function timed(work: () => Promise<unknown>): () => Promise<{ ms: number }> {
  return async () => ({ ms: await time(work) });
}

export function check(isRight: boolean, fault: string): asserts isRight {
  if (!isRight) throw new Error(fault);
}
