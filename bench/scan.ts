// Times a cold secret scan against decompressing the same chain: node dist/bench/scan.js TAG
import { closeSync, openSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { addon } from "../store/addon.js";
import { PAGE_BYTES } from "../store/format/link-index.js";
import { inParallel } from "../store/in-parallel.js";
import { openStore, scan } from "../store/index.js";
import { openLayout } from "../store/layout.js";
import { loadChain } from "../store/read/chain.js";
import { framesOf } from "../store/scan/frames.js";

const RUNS = 7;

const [tag = "py-pandas"] = process.argv.slice(2);
const store = await openStore();
const layout = await openLayout(store.home);
const snapshot = await store.getTag(tag);
if (!snapshot) throw new Error(`there is no tag ${tag} in ${store.home}`);
const frames = framesOf(await loadChain(layout, snapshot));

/** On every core, with nothing hashed, copied or written. */
function decompress(): Promise<void> {
  return inParallel(frames, addon().threads * 2, async ({ file, offset, size, pages }) => {
    const fd = openSync(store.blobs.path(file.digest), "r");
    await addon().decodeFrame(fd, offset, size, pages, new Uint32Array(), undefined);
    closeSync(fd);
  });
}

async function time(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const times = { decompress: [] as number[], cold: [] as number[], cached: [] as number[] };
for (let run = 0; run < RUNS; run++) {
  for (const name of readdirSync(layout.links)) if (name.includes(".scan-")) rmSync(join(layout.links, name));
  times.decompress.push(await time(decompress));
  times.cold.push(await time(() => scan(store, snapshot)));
  times.cached.push(await time(() => scan(store, snapshot)));
}
const median = (all: number[]): number => all.toSorted((a, b) => a - b)[RUNS >> 1] as number;
const mib = frames.reduce((sum, { pages }) => sum + pages * PAGE_BYTES, 0) / 2 ** 20;
console.log(`${tag}: ${mib.toFixed(0)} MiB of stored pages, ${addon().threads} threads, median of ${RUNS}`);
for (const [name, all] of Object.entries(times))
  console.log(`${name}: ${median(all).toFixed(0)} ms (first run ${all[0]?.toFixed(0)} ms)`);
console.log(`cold scan / decompress: ${(median(times.cold) / median(times.decompress)).toFixed(2)}`);
