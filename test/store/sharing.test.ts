import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { blobsOf } from "../../schemas/manifest.js";
import { packagePath } from "../../store/package-root.js";
import {
  addSnapshot,
  fingerprints,
  makeChain,
  noise,
  PAGE,
  readRestored,
  restoredFiles,
  tempStore,
} from "../support/snapshots.js";

const kindsOf = (items) => [...new Set(items.map(({ kind }) => kind))].sort();

/** Runs `body` over the store in another process, until it calls `ready()`. Returns a function that kills it. */
async function inOtherProcess(store, body) {
  const source = `const store = await (await import("forkd/store")).openStore(process.argv[1]);
    const ready = () => new Promise(() => process.stdin.resume() && console.log("ready")); ${body}`;
  const options = { cwd: packagePath(), stdio: ["pipe", "pipe", "inherit"] };
  const child = spawn(process.execPath, ["--input-type=module", "-e", source, store.home], options);
  await once(child.stdout, "data");
  return () => child.kill("SIGKILL") && once(child, "exit");
}

it("prunes what no tag needs, and nothing else", async () => {
  const store = await tempStore();
  const [, numpy, pandas] = await makeChain(store);
  await restoredFiles(store, numpy.snapshot);
  await store.removeTag("base");
  await store.removeTag("pandas");
  writeFileSync(store.blobs.partialPath(`sha256:${"1".repeat(64)}`), "half");

  const planned = await store.prune({ dryRun: true });
  expect(kindsOf(planned)).toEqual(["blob", "hashes", "partial", "restored"]);
  expect(planned.every(({ path }) => existsSync(path))).toBe(true);
  expect(kindsOf(await store.prune({ keepRestored: true }))).toEqual(["blob", "hashes", "partial"]);
  expect(kindsOf(await store.prune())).toEqual(["restored"]);
  expect(await store.prune()).toEqual([]);
  expect(readdirSync(join(store.home, "store/blobs"))).toHaveLength(blobsOf(numpy.snapshot).length);
  expect(await store.blobs.has(pandas.snapshot.links[2].index)).toBe(false);
  expect(fingerprints(await restoredFiles(store, numpy.snapshot))).toEqual(fingerprints(numpy.files));
});

it("leaves what a lease wrote, restored or is downloading, until it closes", async () => {
  const store = await tempStore();
  const [{ snapshot: remote }] = await makeChain(await tempStore());
  const lease = await store.lease();
  const data = noise(1, PAGE);
  const snapshot = await lease.addLink({ files: { vmstate: { kind: "bytes", data } }, recipe: [] });
  const { vmstate } = await lease.restore(snapshot);
  await lease.hold(remote);
  writeFileSync(store.blobs.partialPath(remote.links[0].index.digest), "half");
  expect(await store.prune()).toEqual([]);
  expect(readRestored(vmstate).equals(data)).toBe(true);

  await lease.close();
  expect(existsSync(lease.scratch)).toBe(false);
  await expect(lease.hold(snapshot)).rejects.toThrow("closed");
  expect(kindsOf(await store.prune())).toEqual(["blob", "hashes", "partial", "restored"]);
});

it("ends a lease with its process", async () => {
  const store = await tempStore();
  await makeChain(store, { tags: ["base"] });
  const kill = await inOtherProcess(
    store,
    'await (await store.lease()).restore(await store.getTag("base")); await ready();',
  );
  await store.removeTag("base");
  expect(await store.prune()).toEqual([]);
  await kill();
  expect(kindsOf(await store.prune())).toEqual(["blob", "hashes", "restored", "scratch"]);
});

it("prunes nothing while a tag's file is damaged", async () => {
  const store = await tempStore();
  const [{ snapshot }] = await makeChain(store, { tags: ["base"] });
  writeFileSync(join(store.home, "store/tags/base.json"), "{");
  await expect(store.prune()).rejects.toMatchObject({ code: "FORKD_CORRUPT" });
  await store.setTag("base", snapshot, { replace: true });
  expect(await store.verify(["base"])).toMatchObject([{ ok: true }]);
});

it("lets one caller at a time hold a lock, and frees that of a dead process", async () => {
  const store = await tempStore();
  const kill = await inOtherProcess(store, 'await store.withLock("x", ready);');
  await expect(store.withLock("x", async () => {}, AbortSignal.timeout(100))).rejects.toMatchObject({
    name: "TimeoutError",
  });
  await kill();
  let count = 0;
  const increment = async () => {
    const seen = count;
    await new Promise((resolve) => setTimeout(resolve, 1));
    count = seen + 1;
  };
  await Promise.all(Array.from({ length: 20 }, () => store.withLock("x", increment)));
  expect(count).toBe(20);
});

it("gives a new tag to exactly one of those who ask at once", async () => {
  const store = await tempStore();
  const snapshots = [];
  for (let i = 0; i < 8; i++) snapshots.push(await addSnapshot(store, { files: { vmstate: noise(i, 9) } }));
  const results = await Promise.allSettled(snapshots.map((snapshot) => store.setTag("prize", snapshot)));
  expect(results.filter(({ reason }) => reason?.code === "FORKD_TAG_EXISTS")).toHaveLength(7);
  const winner = snapshots[results.findIndex(({ status }) => status === "fulfilled")];
  expect((await store.getTag("prize")).digest).toBe(winner.digest);
});

it("keeps names apart by case, takes long references, and refuses paths", async () => {
  const store = await tempStore();
  const [one, two] = await makeChain(store, { tags: ["Py", "py"] });
  const long = `hub.example.com:8890/${"a/".repeat(120)}b:${"v".repeat(100)}`;
  await store.setTag(long, two.snapshot);
  expect((await store.getTag("Py")).digest).toBe(one.snapshot.digest);
  expect((await store.getTag(long)).digest).toBe(two.snapshot.digest);
  expect((await store.listTags()).map(({ tag }) => tag).sort()).toEqual(["Py", long, "py"]);
  await expect(store.setTag("../x", one.snapshot)).rejects.toMatchObject({ code: "FORKD_BAD_REFERENCE" });
});
