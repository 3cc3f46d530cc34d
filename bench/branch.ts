// What a live branch costs, with the probe guest on this host's KVM. It prints one JSON line a case.
// Usage: node dist/bench/branch.js    (the store is made in TMPDIR, so that chooses the file system)
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { median } from "../runtime/bench.js";
import { benchBranches } from "../runtime/bench-branch.js";
import { withEngine } from "../runtime/open-runtime.js";
import { askProbe, bakeProbe } from "../runtime/probe.js";
import type { Guest } from "../runtime/sandbox.js";

const CASES = [
  [512, 100, 5],
  [512, 10, 9],
  [4096, 10, 9],
] as const;
const IN_A_ROW = 100;

const home = mkdtempSync(join(tmpdir(), "forkd-bench-"));
await withEngine({ home }, async (engine) => {
  for (const [memoryMib, dirtyMib, count] of CASES) {
    await bakeProbe(engine, { tag: `probe-${memoryMib}`, memoryMib });
    const { rounds: _, ...medians } = await benchBranches(engine, `probe-${memoryMib}`, {
      dirtyMib,
      rounds: count,
    });
    console.log(JSON.stringify(medians));
  }

  const [source] = (await engine.fork("probe-512")) as [Guest];
  const times: number[] = [];
  for (let round = 0; round < IN_A_ROW; round++) {
    await askProbe(source, "dirty", (16 + round) * 2 ** 20, 64);
    times.push((await source.branch(`row-${round}`)).storeMs);
  }
  const [first, last, worst] = [median(times.slice(0, 20)), median(times.slice(-20)), Math.max(...times)].map(
    Math.round,
  );
  console.log(JSON.stringify({ in_a_row: IN_A_ROW, first_20_ms: first, last_20_ms: last, worst_ms: worst }));
}).finally(() => rmSync(home, { recursive: true, force: true }));
