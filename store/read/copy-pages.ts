import { closeSync, openSync } from "node:fs";
import type { WorkOptions } from "../../schemas/progress.js";
import { addon } from "../addon.js";
import { word } from "../format/link-index.js";

const BATCH_PAGES = 2048;

/** Copies runs of pages to the same places in `to`. On one thread: a file takes one write at a time. */
export async function copyPages(
  path: string,
  to: number,
  runs: Uint32Array,
  { signal }: WorkOptions,
): Promise<void> {
  const from = openSync(path, "r");
  try {
    for (const batch of batchesOf(runs)) {
      signal?.throwIfAborted();
      await addon().copyPages(from, to, Uint32Array.from(batch));
    }
  } finally {
    closeSync(from);
  }
}

function* batchesOf(runs: Uint32Array): Generator<number[]> {
  let [batch, room] = [[] as number[], BATCH_PAGES];
  for (let at = 0; at < runs.length; at += 2) {
    for (let first = word(runs, at), end = first + word(runs, at + 1); first < end; ) {
      const count = Math.min(end - first, room);
      batch.push(first, count);
      first += count;
      room -= count;
      if (room > 0) continue;
      yield batch;
      [batch, room] = [[], BATCH_PAGES];
    }
  }
  yield batch;
}
