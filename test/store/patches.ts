import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PAGE } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

const folder = tempDir();
let made = 0;

/** A `patch` source. `pages` maps page numbers to their bytes, or to null for a run of zeros. */
export function patchOf(size, pages) {
  const [runs, zeroRuns, parts] = [[], [], [Buffer.from("header")]];
  for (const [page, bytes] of [...pages].sort(([a], [b]) => a - b)) {
    const list = bytes ? runs : zeroRuns;
    if (list.at(-2) + list.at(-1) === page) list[list.length - 1]++;
    else list.push(page, 1);
    if (bytes) parts.push(Buffer.concat([bytes], PAGE));
  }
  const path = join(folder, String(made++));
  writeFileSync(path, Buffer.concat(parts));
  const patch = {
    path,
    offset: parts[0].length,
    runs: Uint32Array.from(runs),
    zeroRuns: Uint32Array.from(zeroRuns),
  };
  return { kind: "patch", size, patch };
}
