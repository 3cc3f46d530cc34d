import { existsSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { blobsOf } from "../../schemas/manifest.js";
import { openStore, pack, unpack } from "../../store/index.js";
import { fetchSnapshot } from "../../store/transfer/fetch-snapshot.js";
import { forkd, forkdOk } from "../support/cli.js";
import { smallDisk } from "../support/small-disk.js";
import { addSnapshot, noise, restoredFiles, tempStore, writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

const MIB = 2 ** 20;
const DAY = 86_400_000;

/** Snapshots that take next to nothing when stored and 1 MiB when restored, used in the order of `tags`. */
async function fillCache(store, tags = ["a", "b", "c", "d"]) {
  const snapshots = {};
  for (const tag of tags) {
    snapshots[tag] = await addSnapshot(store, { tag, files: { "memory.bin": Buffer.alloc(MIB, tag) } });
    await restoredFiles(store, snapshots[tag]);
  }
  const folderOf = (tag) => join(store.home, "store/restored", snapshots[tag].links[0].id.slice(7));
  return { snapshots, folderOf, cached: () => tags.filter((tag) => existsSync(folderOf(tag))).join("") };
}

function backdate(path, days) {
  const then = new Date(Date.now() - days * DAY);
  utimesSync(path, then, then);
}

/** A download from the store `from`, which breaks off half-way through the data if it `fails`. */
function download(from, store, snapshot, { fails = false } = {}) {
  const { index } = snapshot.links[0];
  const downloadBlob = async (_repository, { digest }, path) => {
    const bytes = await readFile(from.blobs.path(digest));
    const breaks = fails && digest !== index.digest;
    if (breaks) await expect.poll(() => store.blobs.has(index)).toBe(true);
    await writeFile(path, breaks ? bytes.subarray(0, bytes.length / 2) : bytes);
    if (breaks) throw new Error("the connection broke");
  };
  return fetchSnapshot({ store, snapshot, registry: { downloadBlob }, label: "", read: async () => {} });
}

describe("a bound on the cache", () => {
  it("evicts the least recently used, and counts a file as used until its lease ends", async () => {
    // On a fast machine, all the uses may fall in one millisecond.
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now());
    onTestFinished(() => clock.mockRestore());
    const store = await tempStore();
    const { snapshots, cached } = await fillCache(store);
    const lease = await store.lease();
    await lease.restore(snapshots.a);
    await restoredFiles(store, snapshots.c);
    await restoredFiles(store, snapshots.b);
    await lease.close();
    for (const left of ["abc", "ab", "a"]) {
      store.cache.maxBytes = (left.length + 0.5) * MIB;
      await store.cache.trim();
      expect(cached()).toBe(left);
    }
    await restoredFiles(store, snapshots.d);
    expect(cached()).toBe("d");
  });

  it("spares what is in use, and works beside a damaged tag", async () => {
    const store = await tempStore();
    const { snapshots, cached } = await fillCache(store);
    writeFileSync(join(store.home, "store/tags/b.json"), "{");
    store.cache.maxBytes = 0;
    expect((await restoredFiles(store, snapshots.a))["memory.bin"].equals(Buffer.alloc(MIB, "a"))).toBe(true);
    expect(cached()).toBe("a");
  });
});

it("`images` shows the cache, and `prune` takes it by age and by size", async () => {
  const store = await tempStore();
  const { cached, folderOf } = await fillCache(store);
  const env = { FORKD_HOME: store.home };
  const [old, young] = ["1", "2"].map((digit) => store.blobs.partialPath(`sha256:${digit.repeat(64)}`));
  for (const path of [old, young]) writeFileSync(path, "half");
  for (const path of [old, folderOf("c")]) backdate(path, 8);
  expect((await forkdOk(["images"], env)).stdout).toMatch(/cache of restored files takes 4\.0 MiB/);

  await forkdOk(["prune", "--older-than", "7d"], env);
  expect([cached(), existsSync(old), existsSync(young)]).toEqual(["abd", false, true]);
  const { json } = await forkdOk(["images", "--json"], env);
  const sizes = Object.fromEntries(
    json.map(({ tag, cached_bytes }) => [tag, Math.round(cached_bytes / MIB)]),
  );
  expect(sizes).toEqual({ a: 1, b: 1, c: 0, d: 1 });

  const planned = await store.prune({ cacheBytes: 2.5 * MIB, dryRun: true });
  expect(cached()).toBe("abd");
  expect((await forkdOk(["prune", "--cache-size", "2.5 MiB", "--json"], env)).json.items).toEqual(planned);
  expect([cached(), existsSync(young)]).toEqual(["bd", false]);
  await store.prune({ cacheBytes: 1.5 * MIB, olderThanMs: DAY });
  expect(cached()).toBe("d");
  expect((await store.listTags()).map(({ status }) => status)).toEqual(Array(4).fill("ready"));

  expect(await forkd(["prune", "--older-than", "7"], env)).toMatchObject({ code: 2 });
  await expect(store.prune({ olderThanMs: Number.NaN })).rejects.toMatchObject({ code: "FORKD_BAD_INPUT" });
  expect(cached()).toBe("d");
});

it("an interrupted download keeps its own blobs for a while, and nobody else's", async () => {
  const [hub, store] = [await tempStore(), await tempStore()];
  const wanted = await addSnapshot(hub, { files: { "memory.bin": noise(1, 8192) } });
  await expect(download(hub, store, wanted, { fails: true })).rejects.toThrow("broke");
  const deleted = await addSnapshot(store, { files: { "memory.bin": noise(2, 8192) } });
  const prune = () => store.prune({ keepDownloadsMs: 7 * DAY });
  const has = (snapshot) => Promise.all(blobsOf(snapshot).map(store.blobs.has));

  await prune();
  expect(await has(deleted)).toEqual([false, false]);
  expect(await store.blobs.has(wanted.links[0].index)).toBe(true);
  expect(store.blobs.partialBytes()).toBeGreaterThan(0);

  const files = () =>
    ["blobs", "links", "partial"]
      .map((name) => join(store.home, "store", name))
      .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
  for (const path of files()) backdate(path, 30);
  await prune();
  expect(files()).toEqual([]);

  await download(hub, store, wanted);
  await prune();
  expect(files()).toEqual([]);
});

describe("on a full disk, the cache makes room", () => {
  const files = { "memory.bin": noise(3, 1.5 * MIB) };
  const elsewhere = async () => {
    const other = await tempStore();
    return [other, await addSnapshot(other, { tag: "new", files })];
  };
  const setUp = async () => {
    const { home, fill } = await smallDisk(8);
    const store = await openStore(home);
    return { store, fill, ...(await fillCache(store)) };
  };

  it.for([
    [
      "a new link",
      (store) =>
        addSnapshot(store, {
          tag: "new",
          files: { "memory.bin": { kind: "full", path: join(writeFolder(files), "memory.bin") } },
        }),
    ],
    [
      "`forkd import`",
      ({ home }) => forkdOk(["import", writeFolder(files), "--tag", "new"], { FORKD_HOME: home }),
    ],
    [
      "a download",
      async (store) => {
        const [other, snapshot] = await elsewhere();
        await download(other, store, snapshot);
        await store.setTag("new", snapshot);
      },
    ],
    [
      "a pack",
      async (store) => {
        const [[other, snapshot], out] = [await elsewhere(), join(tempDir(), "new.pack")];
        await pack(other, snapshot, out, { tag: "new" });
        await unpack(store, out);
      },
    ],
  ])("for %s, and keeps what was used last", async ([, write]) => {
    const { store, fill, cached } = await setUp();
    fill();
    await write(store);
    expect(cached()).toBe("cd");
    expect(
      (await restoredFiles(store, await store.getTag("new")))["memory.bin"].equals(files["memory.bin"]),
    ).toBe(true);
  });

  it("for writers that meet it together", async () => {
    const { store, fill } = await setUp();
    fill();
    // They have to fit twice, since an attempt may write again a blob that the last one stored.
    const write = (tag) => store.importFolder(writeFolder({ "memory.bin": noise(tag, MIB / 4) }), { tag });
    await Promise.all([..."uvwxyz"].map(write));
    expect(await store.listTags()).toHaveLength(10);
  });

  it("but not from files in use, and then says that the disk is full", async () => {
    const { store, fill, snapshots, cached } = await setUp();
    const lease = await store.lease();
    for (const tag of "abc") await lease.restore(snapshots[tag]);
    fill();
    const { code, stderr } = await forkd(["import", writeFolder(files), "--tag", "new"], {
      FORKD_HOME: store.home,
    });
    expect([code, stderr, cached()]).toEqual([1, expect.stringContaining("FORKD_NO_SPACE"), "abc"]);
    await lease.close();
  });
});
