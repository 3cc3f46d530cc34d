import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { blobsOf } from "../../schemas/manifest.js";
import { openStore } from "../../store/open-store.js";
import { forkd, forkdOk } from "../support/cli.js";
import {
  fingerprints,
  makeChain,
  noise,
  readFolder,
  restoredFiles,
  tempStore,
  writeFolder,
} from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

const NEW_FILES = { "memory.bin": noise("memory", 50_000), "rootfs.ext4": noise("disk", 50_000) };

// Each case names the files that the tag "head" has afterwards, given those that it had before.
it.each([
  [
    "import",
    () => ["import", writeFolder(NEW_FILES), "--tag", "head", "--parent", "base", "--force"],
    () => NEW_FILES,
  ],
  ["snapshot-compact", () => ["snapshot-compact", "--from", "head", "--to", "head", "--force"], (old) => old],
  ["rmi", () => ["rmi", "head"], () => ({})],
])("leaves the old state or the new one wherever %s is killed", async (_, argsOf, after) => {
  const args = argsOf();
  const outcomes = new Set();
  for (let step = 1, code = null; code === null; step++) {
    const store = await tempStore();
    const [base, old] = await makeChain(store, { tags: ["base", "head"] });
    const preload = `--import=${new URL("kill-at.js", import.meta.url)}`;
    ({ code } = await forkd(args, { FORKD_HOME: store.home, NODE_OPTIONS: preload, KILL_AT: String(step) }));
    expect([0, null]).toContain(code);

    await store.prune();
    const head = await store.getTag("head");
    const isOld = head?.digest === old.snapshot.digest;
    outcomes.add(`${code === null ? "killed" : "ended"} with the ${isOld ? "old" : "new"} state`);
    const files = head ? await restoredFiles(store, head) : {};
    expect(fingerprints(files)).toEqual(fingerprints(isOld ? old.files : after(old.files)));
    expect(await store.verify(["base"])).toMatchObject([{ ok: true }]);
    const needed = blobsOf({ links: [...base.snapshot.links, ...(head?.links ?? [])] });
    expect(readdirSync(join(store.home, "store/blobs"))).toHaveLength(needed.length);
    expect(readdirSync(join(store.home, "store/leases"))).toEqual([]);
  }
  expect([...outcomes]).toEqual([
    "killed with the old state",
    "killed with the new state",
    "ended with the new state",
  ]);
});

it("lets processes start one store, then import, export, remove and prune in it at once", async () => {
  const env = { FORKD_HOME: join(tempDir(), "new") };
  const shared = noise("shared", 2 << 20);
  const worker = async (name) => {
    for (let round = 0; round < 3; round++) {
      // The disk's blob is the same for all, so one process needs what another has just let go of.
      const files = { "rootfs.ext4": shared, "memory.bin": noise(name + round, 1 << 20) };
      await forkdOk(["import", writeFolder(files), "--tag", name], env);
      const folder = tempDir();
      await forkdOk(["export", name, folder], env);
      expect(fingerprints(readFolder(folder))).toEqual(fingerprints(files));
      await forkdOk(["rmi", name], env);
    }
  };
  let isWorking = true;
  const workers = Promise.all(["a", "b", "c"].map(worker)).finally(() => {
    isWorking = false;
  });
  const pruner = async () => {
    const store = await openStore(env.FORKD_HOME);
    while (isWorking) await store.prune().then(() => new Promise((resolve) => setTimeout(resolve, 5)));
    await store.prune();
  };
  await Promise.all([workers, pruner()]);
  expect(readdirSync(join(env.FORKD_HOME, "store/blobs"))).toEqual([]);
});
