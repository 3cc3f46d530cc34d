import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { findSnapshot } from "../../runtime/find/find-snapshot.js";
import { localTagOf } from "../../schemas/reference.js";
import { matchesTagPattern } from "../../schemas/tag-pattern.js";
import { RELEASE_CLI } from "../../scripts/release.js";
import { basesOver } from "../../store/operations/bases.js";
import { describeTyped } from "../../store/operations/describe.js";
import { findTag } from "../../store/operations/find-tag.js";
import { inventoryOf } from "../../store/operations/inventory.js";
import { pullTyped } from "../../store/operations/pull.js";
import { removeTags } from "../../store/operations/remove.js";
import { pack, unpack } from "../../store/pack/index.js";
import { push } from "../../store/transfer/index.js";
import { forkdOk } from "../support/cli.js";
import { startTestHub } from "../support/hub.js";
import { NO_RELEASE } from "../support/release.js";
import { makeChain, noise, TEST_PLATFORM, tempStore, withLease, writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

async function storeWith(...tags) {
  const store = await tempStore();
  const stages = await makeChain(store, { tags, pages: 1, platform: TEST_PLATFORM });
  return [store, ...stages.map(({ snapshot }) => snapshot)];
}

it.each([
  [" small:v1.2 ", "small:v1.2"],
  ["small:latest", "small"],
  ["small:", undefined],
  ["a:b:c", undefined],
  ["small:../x", undefined],
  ["team/small:v1", undefined],
  [`sha256:${"a".repeat(64)}`, undefined],
])("reads %j as the local tag %j", (typed, tag) => {
  expect(localTagOf(typed)).toBe(tag);
});

it.each([
  ["small:*", "small small:v1 small:v10"],
  ["small:v?", "small:v1"],
  ["sm*l*", "small small:v1 small:v10 smaller"],
  ["*test", "a-test"],
  ["*:v1", "small:v1 hub:1/team/small:v1"],
  ["team/*", "hub:1/team/small:v1"],
  [`${"*a".repeat(40)}b`, ""],
])("matches %s", (pattern, expected) => {
  const tags = ["small", "small:v1", "small:v10", "smaller", "a-test", "a".repeat(64)];
  const all = [...tags, "hub:1/team/small:v1", "other.test/team/b:latest"];
  expect(all.filter((tag) => matchesTagPattern(tag, pattern, "hub:1")).join(" ")).toBe(expected);
});

it("removes by pattern, but no paused sandbox, and goes on after one that matches nothing", async () => {
  const [store] = await storeWith("a:1", "a:2", "paused-sb-1f");
  const { removed, failed } = await removeTags(store, { tags: ["b*", "*"], force: true });
  expect(removed.sort()).toEqual(["a:1", "a:2"]);
  expect(failed).toMatchObject([{ tag: "b*", code: "FORKD_NO_SUCH_TAG" }]);
  expect(store.tagNames()).toEqual(["paused-sb-1f"]);
});

it("shows which snapshots were made from a base that has since been rebuilt", async () => {
  const [store, base, numpy, pandas] = await storeWith("base", "numpy", "pandas");
  await store.setTag("numpy", numpy, { bases: await basesOver(store, "base:latest") });
  await store.setTag("pandas", pandas, { bases: await basesOver(store, "numpy") });
  await store.setTag("pandas", pandas);
  const rebuilt = async () =>
    (await inventoryOf(store)).tags
      .flatMap(({ tag, rebuilt_bases }) => rebuilt_bases.map((name) => `${tag} ${name}`))
      .sort();
  const ok = (...args) => forkdOk(args, { FORKD_HOME: store.home });
  const folder = writeFolder({ "memory.bin": noise(1, 4096) });
  await ok("import", folder, "app:v1", "--parent", "base");
  expect(await rebuilt()).toEqual([]);

  await store.importFolder(folder, { tag: "base", replace: true });
  expect(await rebuilt()).toEqual(["app:v1 base", "numpy base", "pandas base"]);
  expect((await ok("images", "app")).stdout).toMatch(
    /^app:v1 .*, base rebuilt\n\n1 snapshot.*\napp:v1 was made from an earlier base/m,
  );
  await store.setTag("numpy", base, { replace: true });
  await store.removeTag("base");
  expect(await rebuilt()).toEqual(["pandas numpy"]);
  expect((await ok("history", "pandas")).stdout).toMatch(
    /pandas +eval import pandas\n.*eval import numpy\n.* import\n$/,
  );
});

it("keeps a version in a pack, and leaves it out of forkd 0.5's", async () => {
  const [store] = await storeWith();
  const files = { "memory.bin": noise(1, 4096), vmstate: noise(2, 10), "snapshot.json": "{}" };
  const snapshot = await store.importFolder(writeFolder(files), { tag: "small:v1" });
  for (const [format, name] of [
    ["v3", "small:v1"],
    ["v2", "small-v1"],
    ["v1", "small-v1"],
  ]) {
    const { path } = await pack(store, snapshot, tempDir(), { tag: "small:v1", format });
    expect((await unpack(await tempStore(), path)).name).toBe(name);
  }
});

it("shares a store and its packs with release 1.0.0", async ({ skip }) => {
  skip(!!NO_RELEASE, NO_RELEASE);
  const [store, , snapshot] = await storeWith("base", "small:v1");
  await store.setTag("small:v1", snapshot, { bases: await basesOver(store, "base") });
  const { path } = await pack(store, snapshot, tempDir(), { tag: "small:v1" });
  const old = (...args) => forkdOk(args, { FORKD_HOME: store.home }, { cli: RELEASE_CLI });
  await old("prune");
  expect((await old("verify")).stdout).toContain("small:v1: ok");
  expect((await old("unpack", path)).stdout).toContain("Unpacked small-v1");
});

describe("beside a hub", () => {
  let hub, options;
  beforeAll(async () => {
    hub = await startTestHub();
    options = { hub: hub.url, token: hub.token };
  });
  const find = (store, name) => withLease(store, (lease) => findSnapshot(store, lease, name, options));

  it("finds the user's tag first, though `pull` fetches the hub's", async () => {
    const [store, theirs, mine] = await storeWith("theirs", "small:v1");
    await store.setTag("small:latest", mine);
    for (const version of ["v1", "v2", "latest"]) await push(store, theirs, `small:${version}`, options);
    for (const reference of ["small:v1", "small:latest"])
      expect((await pullTyped(store, { reference }, options)).tag).toBe(`${hub.host}/library/${reference}`);

    expect((await find(store, "small:v1")).digest).toBe(mine.digest);
    expect((await findTag(store, "small:latest", hub.url)).name).toBe("small");
    expect((await find(store, "library/small:v1")).digest).toBe(theirs.digest);
    expect(await describeTyped(store, "small:v2", options)).toMatchObject({ remote: true });
    expect((await find(store, "small:v2")).digest).toBe(theirs.digest);
    const { removed } = await removeTags(store, { tags: ["small:latest", "small:v1"], hub: hub.url });
    expect(removed).toEqual([`${hub.host}/library/small:latest`, "small:v1"]);
  });

  it("pushes and signs a version, and lists those that exist in place of a missing one", async () => {
    const [store, , v9, v10] = await storeWith("app", "app:v9", "app:v10");
    const env = { FORKD_HOME: store.home, FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token };
    const json = async (...args) => (await forkdOk([...args, "--json"], env)).json;
    expect((await json("push", "app:v9", "team/app:v9")).digest).toBe(v9.digest);
    expect((await json("push", "team/app:v10")).digest).toBe(v10.digest);
    const { private_key } = await json("keys", "signing", join(tempDir(), "key"));
    expect(await json("sign", "app:v9", "--key", private_key)).toMatchObject({ tag: "app:v9" });

    await expect(findTag(store, "app:v3", hub.url)).rejects.toThrow("(only app:v10, app:v9, app)");
    await expect(find(store, "app:v3")).rejects.toThrow(
      "no local tag app:v3 (only app:v10, app:v9, app), and",
    );
    for (const ask of [() => find(store, "team/app"), () => describeTyped(store, "team/app", options)])
      await expect(ask()).rejects.toThrow("team/app:latest does not exist (only v10, v9)");
    const stranger = pullTyped(store, { reference: "team/app" }, { hub: hub.url, env: { HOME: tempDir() } });
    await expect(stranger).rejects.toMatchObject({ message: expect.not.stringContaining("v9") });
  });
});
