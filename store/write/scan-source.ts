import { hasErrno } from "../../schemas/errors.js";
import { addon } from "../addon.js";
import { bytesOf } from "../format/encode-index.js";
import { PAGE_BYTES, pagesInRuns, word } from "../format/link-index.js";
import { awaitedLater } from "../in-parallel.js";
import { changedWhileRead, type Segment, type Source } from "./open-source.js";
import { HASH_WORDS } from "./page-directory.js";

const BATCH_PAGES = 256;

export interface Batch {
  count: number;
  /** Which page of the file each one is. */
  numbers: Uint32Array;
  pages: Buffer;
  /** All zeros for a page of zeros. */
  hashes: Uint32Array;
}

export function pagesToScan({ segments }: Source): number {
  return segments.reduce((sum, { runs }) => sum + pagesInRuns(runs), 0);
}

/**
 * Reads and hashes a source's pages on every core, and yields them in order. A batch lasts until the next.
 * Each page is read once, so what is stored is what was hashed.
 */
export async function* scanSource({
  segments,
  size,
}: Pick<Source, "segments" | "size">): AsyncGenerator<Batch> {
  const spare: Batch[] = [];
  const scanning: Promise<Batch>[] = [];
  try {
    for (const segment of segments) {
      for (const fill of planBatches(segment, size)) {
        scanning.push(awaitedLater(fill(spare.pop() ?? newBatch())));
        if (scanning.length <= addon().threads * 2) continue;
        const batch = await (scanning.shift() as Promise<Batch>);
        yield batch;
        spare.push(batch);
      }
    }
    for (const batch of scanning) yield await batch;
  } finally {
    await Promise.allSettled(scanning);
  }
}

function newBatch(): Batch {
  return {
    count: 0,
    numbers: new Uint32Array(BATCH_PAGES),
    pages: Buffer.allocUnsafeSlow(BATCH_PAGES * PAGE_BYTES),
    hashes: new Uint32Array(BATCH_PAGES * HASH_WORDS),
  };
}

/** Yields a function for each batch, to be called before the next is asked for. */
function* planBatches(
  { path, fd, runs, offset }: Segment,
  size: number,
): Generator<(batch: Batch) => Promise<Batch>> {
  let at = 0;
  let doneInRun = 0;
  let doneInAll = 0;
  const fill = async (batch: Batch): Promise<Batch> => {
    const reads: number[] = [];
    for (batch.count = 0; batch.count < BATCH_PAGES && at < runs.length; ) {
      const first = word(runs, at) + doneInRun;
      const count = Math.min(word(runs, at + 1) - doneInRun, BATCH_PAGES - batch.count);
      const into = batch.count * PAGE_BYTES;
      const length = Math.min(count * PAGE_BYTES, size - first * PAGE_BYTES);
      reads.push(offset === undefined ? first * PAGE_BYTES : offset + doneInAll * PAGE_BYTES, into, length);
      if (length < count * PAGE_BYTES) batch.pages.fill(0, into + length, into + count * PAGE_BYTES);
      for (let page = first; page < first + count; page++) batch.numbers[batch.count++] = page;
      doneInAll += count;
      doneInRun += count;
      if (doneInRun === runs[at + 1]) [at, doneInRun] = [at + 2, 0];
    }
    const pages = batch.pages.subarray(0, batch.count * PAGE_BYTES);
    try {
      await addon().scanPages(pages, bytesOf(batch.hashes), fd, Float64Array.from(reads));
    } catch (error) {
      throw hasErrno(error, "EBADMSG") ? changedWhileRead(path) : error;
    }
    return batch;
  };
  while (at < runs.length) yield fill;
}
