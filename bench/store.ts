// Times the local store. Usage: node dist/bench/store.js BASE_DIR [CHILD_DIR…]
// Each folder is one stage of a chain, as `forkd import` takes it, and has a memory.bin. Prints JSON.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PAGE_BYTES } from "../store/format/link-index.js";
import { type FileSource, type Lease, openStore, type Snapshot } from "../store/index.js";
import { packagePath } from "../store/package-root.js";

const ROUNDS = 3;
const DEPTH = 32;
const BRANCH_PAGES = 128;

const stages = process.argv.slice(2);
const head = `stage${stages.length - 1}`;
const samples = new Map<string, number[]>();

async function time<T>(name: string, work: () => T | Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await work();
  samples.set(name, [...(samples.get(name) ?? []), performance.now() - start]);
  return result;
}

function forkd(home: string, ...args: string[]): void {
  const env = { ...process.env, FORKD_HOME: home };
  execFileSync(process.execPath, [packagePath("dist/cli/main.js"), ...args], { env, stdio: "pipe" });
}

/** A link that changes scattered pages of memory, as a branch does. */
function branch(
  lease: Lease,
  parent: Snapshot,
  files: { name: string; size: number }[],
  step: number,
): Promise<Snapshot> {
  const size = statSync(join(stages.at(-1) as string, "memory.bin")).size;
  const stride = Math.floor(size / PAGE_BYTES / BRANCH_PAGES);
  const runs = Uint32Array.from({ length: BRANCH_PAGES * 2 }, (_, at) =>
    at % 2 ? 1 : (at / 2) * stride + step,
  );
  const path = join(lease.scratch, "patch");
  writeFileSync(path, randomBytes(BRANCH_PAGES * PAGE_BYTES));
  const sources = Object.fromEntries(
    files.map(({ name }): [string, FileSource] => [name, { kind: "inherit" }]),
  );
  sources["memory.bin"] = {
    kind: "patch",
    size,
    patch: { path, offset: 0, runs, zeroRuns: new Uint32Array() },
  };
  return lease.addLink({ parent, files: sources, recipe: [{ kind: "branch" }], platform: undefined });
}

async function round(home: string): Promise<number> {
  await time("import_all_ms", () => {
    for (const [at, folder] of stages.entries()) {
      forkd(home, "import", folder, "--tag", `stage${at}`, ...(at > 0 ? ["--parent", `stage${at - 1}`] : []));
    }
  });
  for (let i = 0; i < 5; i++) {
    await time("node_start_ms", () => execFileSync(process.execPath, ["-e", "0"]));
    await time("images_ms", () => forkd(home, "images"));
  }
  const store = await openStore(home);
  const { files, stored_bytes } = await store.describe(head);
  const restore = async (name: string, snapshot: Snapshot): Promise<void> => {
    await store.prune();
    const lease = await store.lease();
    await time(`${name}_ms`, () => lease.restore(snapshot));
    for (let i = 0; i < 20; i++) await time(`${name}_cached_ms`, () => lease.restore(snapshot));
    await lease.close();
  };
  let snapshot = (await store.getTag(head)) as Snapshot;
  await restore("restore", snapshot);

  const lease = await store.lease();
  for (let step = 0; step < DEPTH; step++) {
    snapshot = await time("branch_store_ms", () => branch(lease, snapshot, files, step));
    await time("branch_restore_ms", () => lease.restore(snapshot));
  }
  await store.setTag("deep", snapshot);
  await lease.close();
  await restore("restore_deep", snapshot);
  return stored_bytes;
}

const report: Record<string, number> = {};
for (let i = 0; i < ROUNDS; i++) {
  const home = mkdtempSync(join(tmpdir(), "forkd-bench-"));
  report.stored_bytes = await round(home).finally(() => rmSync(home, { recursive: true }));
}
for (const [name, times] of samples)
  report[name] = Number(times.sort((a, b) => a - b)[times.length >> 1]?.toFixed(2));
console.log(JSON.stringify(report, null, 2));
