import { spawnSync } from "node:child_process";
import { closeSync, copyFileSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { findPackages } from "../../../store/disk/packages.js";
import { resolvePath } from "../../../store/disk/resolve-path.js";
import {
  addDisk,
  changesBetween,
  changesIn,
  DISK_PEERS,
  debugfs,
  debugfsTree,
  dpkgStatus,
  makeImage,
  makeTree,
  writeCommand,
} from "../../support/disks.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { noise, tempStore } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { diffTags, openImage, treeOf, treeOfTag } from "./support.js";

const many = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, n) => entry(n)));
const fsck = (image, flags) => spawnSync(findPeer("e2fsck"), [flags, image]).status;

const CHANGES = [
  "rm /small",
  "rm /edited",
  writeCommand("/edited", "other bytes"),
  "rm /rewritten",
  writeCommand("/rewritten", "the same bytes"),
  "rm /short",
  "mkdir /short",
  writeCommand("/short/new", noise("new", 70_000)),
  "rm /a/b/c",
  "rmdir /a/b",
  "rm /many/entry-number-7",
  "sif /empty mode 0104711",
  "sif /middle uid 70000",
  "sif /many/entry-number-8 mtime 20300101",
  "punch /large 3 5",
  "mknod pipe p",
];

describeWithPeers(DISK_PEERS, "a disk, as debugfs reads it", () => {
  let folder;
  beforeAll(() => {
    folder = makeTree({
      empty: "",
      small: "tiny",
      middle: "m".repeat(100),
      edited: "these bytes",
      rewritten: "the same bytes",
      large: noise("large", 1_300_000),
      "a/b/c": "deep",
      short: { link: "small" },
      long: { link: "x/".repeat(40) },
      longer: { link: "y/".repeat(400) },
      "odd \xff\x1b[2J\n\\ caf\xc3\xa9": "odd",
      ...many(5, (n) => [`few/name-${n}`, ""]),
      ...many(200, (n) => [`many/entry-number-${n}`, String(n)]),
    });
    // Its extents do not fit in the inode.
    const fd = openSync(join(folder, "holes"), "w");
    for (let n = 0; n < 100; n++) writeSync(fd, `island ${n}`, n * 16_384);
    closeSync(fd);
  });

  it.each([
    "-t ext4 -b 4096",
    "-t ext4 -b 1024 -O ^64bit,^flex_bg,^metadata_csum",
    "-t ext4 -b 1024 -g 256 -N 256 -O meta_bg,^resize_inode,^has_journal",
    "-t ext4 -b 1024 -C 4096 -O bigalloc",
    "-t ext4 -b 65536 -N 512 -O ^has_journal",
    "-t ext4 -b 2048 -O inline_data",
    "-t ext2 -b 1024 -I 128 -O ^filetype",
  ])("has the same files and changes after mke2fs %s", async (flags) => {
    const store = await tempStore();
    const image = makeImage(folder, { flags, size: flags.includes("65536") ? "32M" : "8M" });
    // This gives large directories their hash index.
    expect(fsck(image, "-fyD")).toBeLessThan(2);
    const [before, parent] = [debugfsTree(image), await addDisk(store, image, { tag: "before" })];
    expect(Object.keys(before).length).toBeGreaterThan(220);
    expect(await treeOfTag(store, "before")).toEqual(before);

    debugfs(image, CHANGES, "-w");
    const after = debugfsTree(image);
    await addDisk(store, image, { tag: "child", parent });
    await addDisk(store, image, { tag: "unrelated" });
    expect(await treeOfTag(store, "child")).toEqual(after);
    const changes = changesBetween(before, after);
    expect(changes).toEqual(
      expect.arrayContaining(["modified /edited", "added /short/new", "removed /a/b/c"]),
    );
    expect(changesIn(await diffTags(store, "before", "child"))).toEqual(changes);
    expect(changesIn(await diffTags(store, "unrelated", "before"))).toEqual(changesBetween(after, before));
  });

  it("sees bytes that changed in place, and none in blocks that were only allocated", async () => {
    const store = await tempStore();
    const image = makeImage(folder);
    const parent = await addDisk(store, image, { tag: "before" });
    const allocate = ["rm /middle", "fallocate /empty 0 9", "sif /empty size 40960"];
    debugfs(image, ["zap_block -f /large -o 7 -l 1 -p 1 300", ...allocate], "-w");
    await addDisk(store, image, { tag: "after", parent });
    expect(await treeOfTag(store, "after")).toEqual(debugfsTree(image));
    expect(changesIn(await diffTags(store, "before", "after"))).toContain("modified /large");
  });

  it("follows triple indirect blocks, and reads late times and large device numbers", async () => {
    const tree = makeTree({ far: "" });
    const fd = openSync(join(tree, "far"), "w");
    writeSync(fd, "the end", 70 << 20);
    closeSync(fd);
    const image = makeImage(tree, { flags: "-t ext2 -b 1024 -I 256" });
    debugfs(image, ["sif /far mtime 21000101000000", "mknod disk b 259 300"], "-w");
    const fs = await openImage(readFileSync(image));
    const { inode } = await resolvePath(fs, "far");
    expect((await (await fs.content(inode)).read((70 << 20) - 1, 8)).toString()).toBe("\0the end");
    expect(Math.abs(inode.facts.mtime - Date.UTC(2100, 0) / 1000)).toBeLessThan(86_400);
    expect((await resolvePath(fs, "disk")).inode.facts.device).toBe("259:300");
  });

  it.each([
    ["-O ^64bit,^metadata_csum", ""],
    ["-O 64bit,metadata_csum", "-c -v 2"],
    ["-O 64bit,metadata_csum", "-c -v 3"],
  ])("is read as e2fsck replays its journal: %s %s", async (features, checksums) => {
    const image = makeImage(folder, { flags: `-t ext4 -b 1024 ${features}` });
    const [changed, replayed, blocks, junk] = ["a", "b", "c", "d"].map((name) => join(tempDir(), name));
    copyFileSync(image, changed);
    const magic = Buffer.from("c03b399801020304", "hex");
    debugfs(changed, [...CHANGES, writeCommand("/escaped", magic)], "-w");
    const [old, fresh] = [readFileSync(image), readFileSync(changed)];
    const block = (bytes, n) => bytes.subarray(n * 1024, (n + 1) * 1024);
    const differing = [...Array(8192).keys()].filter((n) => n > 1 && !block(old, n).equals(block(fresh, n)));
    writeFileSync(blocks, Buffer.concat(differing.map((n) => block(fresh, n))));
    writeFileSync(junk, noise("junk", 1024));
    const [kept, revoked, uncommitted] = [20, 21, 22].map((n) =>
      /\d+\s*$/.exec(debugfs(image, [`bmap /large ${n}`]))[0].trim(),
    );
    const before = debugfsTree(image);
    const transactions = [
      `-b ${differing} ${blocks}`,
      `-b ${revoked} ${junk}`,
      `-r ${revoked},${kept}`,
      `-b ${kept} ${junk}`,
      `-b ${uncommitted} -c ${junk}`,
    ];
    debugfs(
      image,
      transactions.flatMap((words) => [`jo ${checksums}`, `jw ${words}`, "jc"]),
      "-w",
    );
    expect(debugfsTree(image)).toEqual(before);

    copyFileSync(image, replayed);
    spawnSync(findPeer("e2fsck"), ["-y", "-E", "journal_only", replayed]);
    const after = debugfsTree(replayed);
    expect(after).toHaveProperty(["/escaped"]);
    const store = await tempStore();
    writeFileSync(changed, old);
    await addDisk(store, image, { tag: "pending", parent: await addDisk(store, changed, { tag: "before" }) });
    expect(await treeOfTag(store, "pending")).toEqual(after);
    expect(changesIn(await diffTags(store, "before", "pending"))).toEqual(changesBetween(before, after));
  });

  it("lists a name whose inode the guest had not written yet", async () => {
    const image = makeImage(folder);
    debugfs(image, ["clri /small"], "-w");
    expect((await treeOf(await openImage(readFileSync(image))))["/small"].type).toBe("unknown");
  });

  it("has the packages that dpkg, Python and npm recorded, and none that are only mentioned", async () => {
    const site = "opt/venv/lib/python3.12/site-packages";
    const npm = (name, version) => JSON.stringify({ name, version });
    const image = makeImage(
      makeTree({
        "var/lib/dpkg/status": `${dpkgStatus({ libc6: "2.36-9" })}Description: x\n Package: no\n\nPackage: gone\nStatus: deinstall ok config-files\nVersion: 1\n`,
        "var/lib/dpkg/status.d/base": "Package: base-files\nVersion: 12.4\n",
        [`${site}/Typing_Extensions-4.9.0.dist-info/METADATA`]: "",
        [`${site}/old-1.0-py3.12.egg-info`]: "",
        [`${site}/bare.egg-info/PKG-INFO`]: "Metadata-Version: 2.1\r\nName: bare\r\nVersion: 0.3\r\n",
        "src/project-9.dist-info/METADATA": "",
        "app/package.json": npm("app", "1.0.0"),
        "app/node_modules/ms/package.json": `\uFEFF${npm("ms", "2.1.3")}`,
        "app/node_modules/ms/test/package.json": npm("fixture", "0.0.1"),
        "app/node_modules/@a/b/package.json": npm("@a/b", "1.0.0-rc.1"),
        "app/node_modules/@a/b/node_modules/ms/package.json": npm("ms", "2.0.0"),
        "app/node_modules/broken/package.json": "{",
        "app/node_modules/hostile/package.json": npm("<b>\n", "1"),
      }),
    );
    const { packages, truncated } = await findPackages(await openImage(readFileSync(image)));
    expect(packages.map((found) => Object.values(found).join(" "))).toEqual([
      "debian base-files 12.4",
      "debian libc6 2.36-9",
      "python bare 0.3",
      "python old 1.0",
      "python typing-extensions 4.9.0",
      "npm @a/b 1.0.0-rc.1",
      "npm ms 2.0.0",
      "npm ms 2.1.3",
    ]);
    expect(truncated).toBe(false);
  });
});
