import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import { describe, expect, it } from "vitest";
import { pack, unpack } from "../../../store/index.js";
import { forkd, forkdOk } from "../../support/cli.js";
import { addSnapshot, fingerprints, noise, PAGE, tempStore, writeFolder } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import {
  expectFiles,
  extract,
  filesIn,
  legacyChain,
  legacyFolders,
  legacyPack,
  packed,
  readText,
  refusal,
  saved,
  sha256,
  shell,
  tagsOf,
} from "./support.js";

const chain = legacyChain();
const [base, numpy, pandas] = chain;
const disk = Buffer.concat([noise("disk", 3 * PAGE), Buffer.alloc(20 * PAGE + 512)]);
const withDisk = ({ files }) => ({ ...files, "rootfs.ext4": disk });
const sidecarOf = (path) => join(dirname(path), `${sha256(disk).slice(0, 16)}.rootfs.zst`);

describe("a forkd 0.5 pack", () => {
  it.each([
    "--format=gnu",
    "--format=gnu --sparse",
    "--posix --sparse-version=0.0",
    "--posix --sparse-version=0.1",
    "--posix --sparse-version=1.0",
  ])("gives exact bytes and true diffs: tar %s", async (tarFlags) => {
    const store = await tempStore();
    const path = legacyPack(chain, { tarFlags });
    const tarBytes = shell('zstd -dc "$1"', undefined, path).length;
    expect(tarBytes < 64 * PAGE * 3).toBe(tarFlags.includes("sparse"));
    expect(await unpack(store, path)).toMatchObject({
      name: "pandas",
      tags: ["base", "numpy", "pandas"],
      format: "v2",
    });
    for (const { tag, files } of chain) await expectFiles(store, tag, files);
    const detail = await store.describe("pandas");
    expect(detail).toMatchObject({ bootable: false, ancestors: ["base", "numpy"] });
    const { pages } = detail.links[2].files.find(({ name }) => name === "memory.bin");
    expect(pages).toEqual({ inherit: 62, zero: 1, copy: 0, data: 1 });
  });

  it("shares its base with the base's own pack, and renames only the head", async () => {
    const store = await tempStore();
    const { snapshot } = await unpack(store, legacyPack([base], { disk }));
    const renamed = await unpack(store, legacyPack(chain, { disk }), { tag: "mine" });
    expect(renamed.snapshot.links[0]).toEqual(snapshot.links[0]);
    expect(await tagsOf(store)).toEqual(["base", "mine"]);
    await unpack(store, legacyPack(chain, { disk }));
    await expectFiles(store, "numpy", withDisk(numpy));
  });

  it("sets no tag if one is taken, and with force all", async () => {
    const store = await tempStore();
    await addSnapshot(store, { files: { vmstate: noise(1, 1) }, tag: "numpy" });
    await expect(unpack(store, legacyPack(chain))).rejects.toMatchObject({ code: "FORKD_TAG_EXISTS" });
    expect(await tagsOf(store)).toEqual(["numpy"]);
    await unpack(store, legacyPack(chain), { force: true });
    await expectFiles(store, "numpy", numpy.files);
  });

  it("is read after GNU tar rebuilt it, with hard links and the manifest last", async () => {
    const links = chain.map((link) => ({ ...link, files: withDisk(link) }));
    const script = "ln -f base/rootfs.ext4 numpy/; tar cz ./pandas ./base ./numpy ./manifest.toml";
    const store = await tempStore();
    await unpack(store, saved(shell(script, extract(legacyPack(links)))));
    await expectFiles(store, "numpy", withDisk(numpy));
  });

  it.each([
    [/CORRUPT.*"numpy\/vmstate".*SHA-256/, "cp base/vmstate numpy/"],
    [/CORRUPT.*has 5 bytes/, "truncate -s 5 numpy/memory.bin"],
    [/CORRUPT.*lacks "pandas\/vmstate"/, "rm pandas/vmstate"],
    [
      /BAD_MANIFEST.*not the link before it/,
      `sed -i 's/parent_tag = "numpy"/parent_tag = "base"/' manifest.toml`,
    ],
    [/BAD_MANIFEST.*parent_content_hash/, `sed -i 's/\\(content_hash = "\\)..../\\10000/' manifest.toml`],
  ])("is refused: %s", async (message, script) => {
    const bytes = shell(`${script}; tar c manifest.toml */`, extract(legacyPack(chain)));
    expect(await refusal(await tempStore(), bytes, { force: true })).toMatch(message);
  });
});

describe("a sidecar", () => {
  it("becomes the disk, and nothing is written to its target_path", async () => {
    const precious = saved("precious");
    for (const target of [precious, "rootfs.ext4", `${"../".repeat(12)}${precious}`]) {
      const store = await tempStore();
      await unpack(store, legacyPack([base], { disk, target }));
      await expectFiles(store, "base", withDisk(base));
    }
    expect([readText(precious), readdirSync(dirname(precious))]).toEqual(["precious", ["pack"]]);
  });

  it("that is missing or wrong leaves no tag, unless the user does without", async () => {
    const store = await tempStore();
    const path = legacyPack([base], { disk });
    for (const [wrong, message] of [
      [noise(1, disk.length), /SHA-256/],
      [disk.subarray(1), /instead of/],
      [Buffer.alloc(1 << 22), /more than/],
    ]) {
      writeFileSync(sidecarOf(path), shell('zstd -c "$1"', undefined, saved(wrong)));
      expect(await refusal(store, path)).toMatch(message);
    }
    rmSync(sidecarOf(path));
    expect(await refusal(store, path)).toMatch(/MISSING_BLOB.*rootfs.zst is not beside it/);
    await forkdOk(["unpack", path, "--without-sidecar"], { FORKD_HOME: store.home });
    await expectFiles(store, "base", base.files);
  });

  it("is not needed where the disk is still at its target_path", async () => {
    const store = await tempStore();
    const path = legacyPack([base], { disk, target: saved(disk) });
    rmSync(sidecarOf(path));
    await unpack(store, path);
    await expectFiles(store, "base", withDisk(base));
  });
});

/** Applies the checks of forkd 0.5's unpack and restore. Returns the manifest, and each link's folder. */
function readAsLegacy(path) {
  const root = extract(path);
  const manifest = parse(readText(root, "manifest.toml"));
  expect(manifest.created_at).toMatch(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
  expect([typeof manifest.tag, typeof manifest.forkd_version]).toEqual(["string", "string"]);
  const folders = (manifest.chain ?? [{ ...manifest, tag: "." }]).map(({ tag, files }) => {
    if (manifest.chain) expect(tag).toMatch(/^[\w-]{1,64}$/);
    const folder = join(root, tag);
    for (const { path, sha256: hash } of files) expect(sha256(readFileSync(join(folder, path)))).toBe(hash);
    const { parent_tag, parent_content_hash } = JSON.parse(readText(folder, "snapshot.json"));
    if (parent_tag)
      expect(sha256(readFileSync(join(root, parent_tag, "memory.bin")))).toBe(parent_content_hash);
    return folder;
  });
  return { manifest, folders };
}

describe("a pack written for forkd 0.5", () => {
  it("holds the same full images as v2, even if no ancestor has a tag here", async () => {
    const store = await tempStore();
    const { snapshot } = await unpack(store, legacyPack(chain), { tag: "pandas" });
    const path = await packed(store, snapshot, { format: "v2" });
    const { manifest, folders } = readAsLegacy(path);
    expect(manifest).toMatchObject({ forkd_pack_version: 2, tag: "pandas", parent_tag: "numpy", files: [] });
    expect(folders.map(filesIn)).toEqual(chain.map(({ files }) => fingerprints(files)));
    expect((await unpack(await tempStore(), path)).snapshot.digest).toBe(snapshot.digest);
  });

  it("is a base as v1", async () => {
    const store = await tempStore();
    const { snapshot } = await unpack(store, legacyPack(chain));
    const { manifest, folders } = readAsLegacy(await packed(store, snapshot, { format: "v1" }));
    expect(manifest.forkd_pack_version).toBe(1);
    expect(filesIn(folders[0])["memory.bin"]).toBe(sha256(pandas.files["memory.bin"]));
    expect(JSON.parse(readText(folders[0], "snapshot.json"))).not.toHaveProperty("parent_tag");
  });

  it("mends names and parents that forkd 0.5 would refuse", async () => {
    const store = await tempStore();
    const parent = await addSnapshot(store, { files: base.files });
    const snapshot = await addSnapshot(store, { files: pandas.files, parent });
    const { manifest } = readAsLegacy(await packed(store, snapshot, { tag: "py3.12", format: "v2" }));
    expect(manifest.chain.map(({ tag }) => tag)).toEqual(["numpy", "py3_12"]);
    const lacking = await addSnapshot(store, { files: { "memory.bin": disk } });
    await expect(packed(store, lacking, { format: "v1" })).rejects.toThrow(/has no vmstate/);
  });

  it("has a sidecar if snapshot.json says where the disk belongs", async () => {
    const store = await tempStore();
    const links = legacyChain({ rootfs: "/var/cache/forkd/py.ext4" });
    const { snapshot } = await unpack(store, legacyPack(links, { disk }));
    const { path, sidecarPath } = await pack(store, snapshot, tempDir(), { tag: "pandas", format: "v2" });
    const { manifest, folders } = readAsLegacy(path);
    expect(manifest.rootfs).toEqual({
      target_path: "/var/cache/forkd/py.ext4",
      sha256: sha256(disk),
      size: disk.length,
    });
    expect(sidecarPath).toBe(sidecarOf(path));
    expect(sha256(shell('zstd -dc "$1"', undefined, sidecarPath))).toBe(sha256(disk));
    expect(folders.some((folder) => existsSync(join(folder, "rootfs.ext4")))).toBe(false);
    expect((await unpack(await tempStore(), path)).snapshot.digest).toBe(snapshot.digest);
  });
});

describe("a forkd 0.5 chain, whose base alone names the disk", () => {
  const rootfs = saved(disk, "py.ext4");
  const volumes = [{ host_path: "/srv/data.ext4", guest_path: "/data", read_only: true }];
  const links = legacyChain({ rootfs, volumes });
  const heard = () => {
    const notices = [];
    return { notices, onProgress: ({ kind, message }) => kind === "notice" && notices.push(message) };
  };
  const volumeWarnings = ({ notices }) =>
    notices.filter((text) => text.includes('volume "/srv/data.ext4" at "/data" is not carried'));

  it.each(["v1", "v2"])(
    "keeps it from folders to a %s pack, and names the volume each time",
    async (format) => {
      const [store, coming, going] = [await tempStore(), heard(), heard()];
      const snapshot = await store.importFolder(join(legacyFolders(links), "pandas"), {
        tag: "pandas",
        ...coming,
      });
      for (const link of links) await expectFiles(store, link.tag, withDisk(link));
      const path = await packed(store, snapshot, { format, ...going });
      expect(readAsLegacy(path).manifest.rootfs).toMatchObject({ target_path: rootfs, sha256: sha256(disk) });
      expect(existsSync(sidecarOf(path))).toBe(true);
      expect([coming, going].map((one) => volumeWarnings(one).length)).toEqual([1, 1]);
    },
  );

  it("gives the head the disk that a pack holds for the base", async () => {
    const store = await tempStore();
    await unpack(store, legacyPack([{ ...links[0], files: withDisk(links[0]) }, ...links.slice(1)]));
    await expectFiles(store, "pandas", withDisk(links[2]));
  });

  it("says that its pack has no disk, and takes that of the same base in the store", async () => {
    const [store, alone] = [await tempStore(), heard()];
    await addSnapshot(store, { files: withDisk(legacyChain({ seed: "other" })[0]), tag: "base" });
    await unpack(store, legacyPack(links), { tag: "alone", ...alone });
    await expectFiles(store, "alone", links[2].files);
    expect(alone.notices).toContainEqual(expect.stringContaining(`disk, which was at "${rootfs}"`));
    expect(volumeWarnings(alone)).toHaveLength(1);

    await unpack(store, legacyPack([links[0]], { disk }), { force: true });
    await unpack(store, legacyPack(links));
    for (const link of links) await expectFiles(store, link.tag, withDisk(link));
  });

  it("says that a branch has no disk, and gives it that of --parent", async () => {
    const [store, alone] = [await tempStore(), heard()];
    const folder = writeFolder(base.files);
    await store.importFolder(folder, { tag: "alone", ...alone });
    expect(alone.notices).toEqual([expect.stringContaining("is stored without a disk")]);
    await store.importFolder(folder, {
      tag: "branch",
      parent: await addSnapshot(store, { files: withDisk(numpy) }),
    });
    await expectFiles(store, "branch", withDisk(base));
  });
});

describe("importing forkd 0.5's folders", () => {
  it("follows parent_tag to the folders beside it, and gives what their pack gives", async () => {
    const store = await tempStore();
    const folder = join(legacyFolders(chain), "pandas");
    const { json, stderr } = await forkdOk(["import", `${folder}/`, "--tag", "mine", "--json"], {
      FORKD_HOME: store.home,
    });
    expect(json).toMatchObject({ ancestors: ["base", "numpy"], bootable: false });
    expect(stderr).toMatch(/read as zeros.*--sparse-diff/);
    expect(json.digest).toBe((await unpack(await tempStore(), legacyPack(chain))).snapshot.digest);
  });

  it("is suggested for a tag that only forkd 0.5 has", async () => {
    const home = tempDir();
    mkdirSync(join(home, "snapshots/old"), { recursive: true });
    const { stderr } = await forkd(["pack", "--tag", "old"], { FORKD_HOME: home });
    expect(stderr).toContain(`forkd import ${home}/snapshots/old --tag old`);
  });

  it("follows it to a local tag, if that is the parent", async () => {
    const store = await tempStore();
    const folder = writeFolder(numpy.files);
    await expect(store.importFolder(folder, { tag: "a" })).rejects.toThrow(/neither a folder beside it nor/);
    await addSnapshot(store, { files: pandas.files, tag: "base" });
    await expect(store.importFolder(folder, { tag: "a" })).rejects.toThrow(
      /does not match parent_content_hash/,
    );
    const parent = await addSnapshot(store, { files: base.files, tag: "base" });
    expect((await store.importFolder(folder, { tag: "a" })).links[0]).toEqual(parent.links[0]);
    const alone = await forkdOk(["import", folder, "--tag", "b", "--no-parent", "--json"], {
      FORKD_HOME: store.home,
    });
    expect(alone.json.chain_depth).toBe(0);
  });

  it.each([
    ["numpy", /cycle/],
    ["../numpy", /not a valid tag/],
  ])("refuses the parent %s", async (parent_tag, message) => {
    const root = legacyFolders(chain);
    writeFileSync(join(root, "base/snapshot.json"), `\ufeff${JSON.stringify({ parent_tag })}\r\n`);
    await expect((await tempStore()).importFolder(join(root, "pandas"), { tag: "a" })).rejects.toThrow(
      message,
    );
  });

  it("takes the disk that snapshot.json names, but no other kind of file", async () => {
    const store = await tempStore();
    for (const [name, expected] of [
      ["py.ext4", withDisk],
      ["id_ed25519", ({ files }) => files],
    ]) {
      const [link] = legacyChain({ tags: ["base"], rootfs: saved(disk, name) });
      await store.importFolder(writeFolder(link.files), { tag: "a", replace: true });
      await expectFiles(store, "a", expected(link));
    }
  });

  it("reads a hole as inherited only with --sparse-diff, and stored zeros as zeros, through a pack too", async () => {
    const store = await tempStore();
    const pages = (...bytes) => Buffer.concat(bytes.map((byte) => Buffer.alloc(PAGE, byte)));
    const { vmstate } = base.files;
    await addSnapshot(store, {
      files: { "memory.bin": pages(0xaa, 0xaa, 0xaa), "rootfs.ext4": disk, vmstate },
      tag: "base",
    });
    const folder = writeFolder({ vmstate });
    shell(`dd if="$1" of=memory.bin bs=${PAGE} seek=1 status=none`, folder, saved(pages(0, 0xbb)));
    const env = { FORKD_HOME: store.home };
    await forkdOk(["import", folder, "--tag", "full", "--parent", "base"], env);
    await expectFiles(store, "full", { "memory.bin": pages(0, 0, 0xbb), vmstate });
    await forkdOk(["import", folder, "--tag", "diff", "--parent", "base", "--sparse-diff"], env);
    for (const format of ["v3", "v2", "v1"]) {
      const other = await tempStore();
      await unpack(other, await packed(store, await store.getTag("diff"), { tag: "diff", format }));
      await expectFiles(other, "diff", { "memory.bin": pages(0xaa, 0, 0xbb), "rootfs.ext4": disk, vmstate });
    }

    await expect(store.importFolder(folder, { tag: "a", sparseDiff: true })).rejects.toThrow(
      /needs a parent/,
    );
    const parent = await addSnapshot(store, { files: base.files });
    await expect(store.importFolder(folder, { tag: "a", parent, sparseDiff: true })).rejects.toThrow(
      /has 12288 bytes/,
    );
  });
});
