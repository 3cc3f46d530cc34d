import { mkdirSync, readdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { forkd, forkdOk } from "../support/cli.js";
import {
  fingerprints,
  flipByte,
  makeChain,
  noise,
  readFolder,
  restoredFiles,
  TEST_PLATFORM,
  tempStore,
  writeFolder,
} from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

async function setUp() {
  const store = await tempStore();
  const stages = await makeChain(store, { platform: TEST_PLATFORM });
  const env = { FORKD_HOME: store.home };
  const tags = async () => (await store.listTags()).map(({ tag }) => tag).sort();
  return { store, stages, tags, run: (...args) => forkd(args, env), ok: (...args) => forkdOk(args, env) };
}

const failure = (code, text = "") => ({
  code: 1,
  stderr: expect.stringMatching(new RegExp(`${text}.*\\[${code}\\]`)),
});

it("imports and exports odd names, empty files and linked files, and overwrites only with --force", async () => {
  const { run, ok } = await setUp();
  const files = Object.fromEntries([
    ["__proto__", noise(1, 10)],
    ["état final", noise(2, 5000)],
    ["empty", Buffer.alloc(0)],
  ]);
  const folder = writeFolder(files);
  symlinkSync("état final", join(folder, "linked"));
  expect((await ok("import", `${folder}/`, "--tag", " py3.12 ", "--json")).json).toMatchObject({
    tag: "py3.12",
    bootable: false,
  });
  await ok("import", folder, "--tag", "py3.12");
  expect(await run("import", folder, "--tag", "base")).toMatchObject(failure("FORKD_TAG_EXISTS"));

  const out = join(tempDir(), "new", "dossier à moi");
  await ok("export", "py3.12", out);
  writeFileSync(join(out, "empty"), "mine");
  expect(await run("export", "py3.12", out)).toMatchObject(failure("FORKD_BAD_INPUT", "exists already"));
  mkdirSync(join(out, ".forkd-export", "left by a kill"), { recursive: true });
  await ok("export", "py3.12", out, "--force");
  expect(fingerprints(readFolder(out))).toEqual(fingerprints(readFolder(folder)));
});

it("says what is wrong with a folder to import", async () => {
  const { run } = await setUp();
  const folder = tempDir();
  const attempt = (path, ...more) => run("import", path, "--tag", "x", ...more);
  expect(await attempt(join(folder, "absent"))).toMatchObject(failure("FORKD_BAD_INPUT", "does not exist"));
  expect(await attempt(folder)).toMatchObject(failure("FORKD_BAD_INPUT", "is empty"));
  mkdirSync(join(folder, "inner"));
  expect(await attempt(folder)).toMatchObject(failure("FORKD_BAD_INPUT", "inner is not a regular file"));
  expect(await attempt(folder, "--parent", "nope")).toMatchObject(failure("FORKD_NO_SUCH_TAG"));
});

it("lists and describes snapshots with forkd 0.5's columns and fields", async () => {
  const { store, stages, ok } = await setUp();
  const { stdout } = await ok("images");
  expect(stdout).toMatch(/^TAG +SIZE +MEMORY +CREATED +ROOTFS/);
  expect(stdout).toMatch(/^numpy +772\.9 KiB +512\.0 KiB +\S+Z +yes .* 1 +ready$/m);
  expect(stdout).toContain("3 snapshots");
  expect(
    (await ok("snapshot-info", "numpy", "--json", "--daemon-url", "http://127.0.0.1:1")).json,
  ).toMatchObject({
    tag: "numpy",
    dir: join(store.home, "store"),
    created_at_unix: expect.any(Number),
    memory_logical_bytes: 512 << 10,
    memory_physical_bytes: stages[1].snapshot.links[1].data[1].size,
    vmstate_bytes: 5000,
    parent_tag: "base",
    parent_content_hash: stages[0].snapshot.links[0].id,
    chain_depth: 1,
    ancestors: ["base"],
    dependents: ["pandas"],
    platform: TEST_PLATFORM,
  });
  expect((await ok("snapshot-info", "pandas")).stdout).toMatch(
    /^1 +[0-9a-f]{12} .* numpy +eval import numpy$/m,
  );
});

it("finds a fetched snapshot by its reference, or by its bare name in library/", async () => {
  const { store, stages, ok, tags } = await setUp();
  await store.setTag("127.0.0.1:8890/library/py:latest", stages[0].snapshot);
  await store.setTag("hub.example.com/demo/py:v2", stages[1].snapshot);
  expect((await ok("tag", "py", "mine", "--json")).json.digest).toBe(stages[0].snapshot.digest);
  await ok("rmi", "demo/py@v2", "--hub", "https://hub.example.com/");
  await ok("rmi", "py");
  expect(await tags()).toEqual(["base", "mine", "numpy", "pandas"]);
});

it.each([
  ["missing", rmSync],
  ["cut short", (path) => truncateSync(path, 9)],
])("lists a tag as not bootable when a file is %s, and names the file", async (_, damage) => {
  const { store, stages, run, ok } = await setUp();
  const path = store.blobs.path(stages[2].snapshot.links[2].data[1].digest);
  damage(path);
  const listed = Object.fromEntries((await ok("images", "--json")).json.map((tag) => [tag.tag, tag]));
  expect(listed.pandas).toMatchObject({
    status: "failed",
    bootable: false,
    warning: expect.stringContaining(path),
  });
  expect(listed.numpy).toMatchObject({ status: "ready", bootable: true });
  const out = tempDir();
  expect(await run("export", "pandas", out)).toMatchObject(failure("FORKD_MISSING_BLOB", path));
  expect(readdirSync(out)).toEqual([]);
});

it("lists a tag whose own file is damaged, and can remove it", async () => {
  const { store, run, ok, tags } = await setUp();
  truncateSync(join(store.home, "store/tags/pandas.json"), 20);
  expect((await ok("images")).stdout).toMatch(/^pandas .*damaged, not bootable$/m);
  expect(await run("snapshot-info", "pandas")).toMatchObject(failure("FORKD_CORRUPT", "pandas.json"));
  await ok("rmi", "pandas");
  expect(await tags()).toEqual(["base", "numpy"]);
});

it("verifies, finds a flipped byte in each tag that needs it, and mends it by importing again", async () => {
  const { store, stages, run, ok } = await setUp();
  expect((await ok("verify", "--json")).json.ok).toBe(true);
  const path = store.blobs.path(stages[1].snapshot.links[1].data[0].digest);
  flipByte(path);
  const result = await run("verify", "base", "numpy", "pandas", "--json", "--remove-damaged");
  expect(result).toMatchObject(failure("FORKD_CORRUPT", "2 of 3"));
  const problems = [expect.stringContaining(path)];
  expect(result.json.tags).toMatchObject([{ ok: true }, { ok: false, problems }, { ok: false, problems }]);
  expect((await store.describe("numpy")).status).toBe("failed");
  await ok("import", writeFolder(stages[1].files), "--tag", "again", "--parent", "base");
  await ok("verify");
});

it("removes a parent without harm, frees what only a tag used, and goes on after a failure", async () => {
  const { store, stages, run, ok, tags } = await setUp();
  const result = await run("rmi", "nope", "base", "--json");
  expect(result).toMatchObject(failure("FORKD_NO_SUCH_TAG"));
  expect(result.json).toMatchObject({ removed: ["base"], failed: [{ tag: "nope" }], freed_bytes: 0 });
  expect(fingerprints(await restoredFiles(store, stages[2].snapshot))).toEqual(fingerprints(stages[2].files));
  expect((await run("rmi", "numpy", "--cascade", "--force")).code).toBe(2);
  expect((await ok("rmi", "numpy", "--cascade")).stdout).toBe("Removed pandas\nRemoved numpy\n");
  expect(await tags()).toEqual([]);
  expect(await store.prune()).toEqual([]);
});

it("keeps the state of workspaces and paused sandboxes, unless it is forced", async () => {
  const { store, stages, run, ok, tags } = await setUp();
  const states = ["paused-sb-0123456789ab", "ws-job-state"];
  for (const tag of states) await store.setTag(tag, stages[2].snapshot);
  expect(await run("rmi", ...states)).toMatchObject(failure("FORKD_IN_USE", "holds the state"));
  await ok("rmi", "--cascade", "base");
  expect(await tags()).toEqual(states);
  await ok("verify");
  await ok("rmi", "--force", ...states);
  expect(await tags()).toEqual([]);
});

it("says that a folder of files is not a bootable snapshot", async () => {
  const [{ ok }, out] = [await setUp(), tempDir()];
  expect((await ok("export", "base", out)).stderr).toContain("`forkd pack`");
  const { json } = await ok("import", out, "--tag", "back", "--json");
  expect(json.bootable).toBe(false);
  expect((await ok("export", "back", tempDir())).stderr).not.toContain("`forkd pack`");
});

it("compacts onto an ancestor, which stays shared", async () => {
  const { store, stages, run, ok } = await setUp();
  const { json } = await ok(
    "snapshot-compact",
    "--from",
    "pandas",
    "--to",
    "flat",
    "--onto",
    "base",
    "--json",
  );
  expect(json).toMatchObject({
    chain_depth: 1,
    parent_tag: "base",
    bootable: true,
    branched_from: "compact:pandas",
  });
  expect(json.links[1].recipe.map(({ code }) => code)).toEqual(["import numpy", "import pandas"]);
  expect(json.stored_bytes).toBeLessThan((await store.describe("pandas")).stored_bytes - 5000);
  expect(fingerprints(await restoredFiles(store, await store.getTag("flat")))).toEqual(
    fingerprints(stages[2].files),
  );
  const backwards = await run("snapshot-compact", "--from", "base", "--to", "x", "--onto", "numpy");
  expect(backwards).toMatchObject(failure("FORKD_BAD_INPUT", "not an ancestor"));
});

it("shows an unfinished download, and prunes it", async () => {
  const { store, ok } = await setUp();
  writeFileSync(store.blobs.partialPath(`sha256:${"1".repeat(64)}`), noise(1, 8192));
  expect((await ok("images")).stdout).toContain("Unfinished downloads take 8.0 KiB");
  expect((await ok("prune", "--dry-run")).stdout).toMatch(/^unfinished downloads +1 /m);
  expect((await ok("prune", "--json")).json.items).toMatchObject([{ kind: "partial" }]);
  expect((await ok("prune")).stdout).toBe("Nothing to remove\n");
});

it("finds the store by FORKD_HOME, XDG_DATA_HOME or HOME", async () => {
  const where = async (env) =>
    (await forkdOk(["where"], { HOME: "/home/me", XDG_DATA_HOME: "", ...env })).stdout;
  expect(await where({})).toBe("/home/me/.local/share/forkd\n");
  expect(await where({ XDG_DATA_HOME: "/data" })).toBe("/data/forkd\n");
  expect(await where({ XDG_DATA_HOME: "/data", FORKD_HOME: "/srv/forkd/" })).toBe("/srv/forkd\n");
});
