import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, it } from "vitest";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import { build, file, folder, hardlink, readAt, refusal, saved, sha256, symlink, tar } from "./support.js";

const LONG = `${"d".repeat(120)}/${"n".repeat(200)}`;

function makeTree(order = (names) => names) {
  const root = join(tempDir(), "a root é");
  const files = { "etc/passwd": "root\n", "usr/bin/tool": "x".repeat(10_000), [LONG]: "long", empty: "" };
  for (const name of order(Object.keys(files))) {
    fs.mkdirSync(join(root, name, ".."), { recursive: true });
    fs.writeFileSync(join(root, name), files[name]);
  }
  fs.chmodSync(join(root, "usr/bin/tool"), 0o4755);
  fs.linkSync(join(root, "usr/bin/tool"), join(root, "usr/bin/alias"));
  fs.symlinkSync(LONG, join(root, "link"));
  const fd = fs.openSync(join(root, "sparse"), "w");
  for (let run = 0; run < 40; run++) fs.writeSync(fd, `run ${run}`, run * 50_000);
  fs.ftruncateSync(fd, 3_000_001);
  fs.closeSync(fd);
  for (const name of fs.readdirSync(root, { recursive: true })) {
    fs.lutimesSync(join(root, name), Math.random() * 1e9, 1_600_000_000.5);
  }
  return root;
}

describeWithPeers(["e2fsck", "debugfs", "mke2fs", "tar", "xz", "zstd"], "a root file system", () => {
  it("gives the same bytes as a directory and as any tar of it", async () => {
    const root = makeTree();
    const disk = await build(root);
    expect(disk.read("sparse").equals(fs.readFileSync(join(root, "sparse")))).toBe(true);
    expect(disk.text(LONG)).toBe("long");
    expect(disk.stat("etc/passwd")).toContain("mtime: 0x5f5e1000:00000000");
    expect((await build(makeTree((names) => names.reverse()))).digest).toBe(disk.digest);
    const sparse = ["0.0", "0.1", "1.0"].map((version) => `--format=posix -S --sparse-version=${version}`);
    for (const flags of ["--format=gnu", "--format=gnu -S", "-z", "-J", "--zstd", ...sparse]) {
      const archive = execFileSync(
        "tar",
        ["-c", "--owner=0", "--group=0", ...flags.split(" "), "-C", root, "."],
        {
          maxBuffer: 2 ** 24,
        },
      );
      expect((await build(archive)).digest, flags).toBe(disk.digest);
    }
  });

  it("reads compressed files of several frames", async () => {
    const archive = tar([file("a", "a".repeat(3_000_000)), file("b")]);
    const { digest } = await build(archive);
    const halves = [archive.subarray(0, 2 ** 21), archive.subarray(2 ** 21)];
    const zstd = (input) => execFileSync(findPeer("zstd"), ["--long=27"], { input });
    for (const compress of [gzipSync, zstd]) {
      expect((await build(Buffer.concat(halves.map((half) => compress(half))))).digest).toBe(digest);
    }
  });

  it("reads a pipe", async () => {
    const pipe = join(tempDir(), "pipe");
    execFileSync("mkfifo", [pipe]);
    const [disk] = await Promise.all([build(pipe), fs.promises.writeFile(pipe, tar([file("a")]))]);
    expect(disk.text("a")).toBe("a");
  });

  it("keeps its layout, on which the sharing of root links rests", async () => {
    const { digest } = await build(tar([folder("etc"), file("etc/a"), symlink("b", "etc/a")]));
    expect(digest).toMatchInlineSnapshot(
      `"sha256:b0320a2044ca4985404174a96447177131c0a3485f3f587340f65ccd540d4695"`,
    );
  });

  it("does not depend on who owns a directory", async ({ skip }) => {
    skip(process.getuid() !== 0, "only root may give files to another user");
    const root = makeTree();
    const { digest } = await build(root);
    execFileSync("chown", ["-hR", "1234:1234", root]);
    fs.chmodSync(join(root, "usr/bin/tool"), 0o4755);
    expect((await build(root)).digest).toBe(digest);
  });

  it("keeps owners, modes, times, links, devices and odd names", async () => {
    const odd = ["new\nline", 'quote" \\ $(x)', "\xff\xfe", "-rf", "n".repeat(255)];
    const disk = await build(
      tar([
        file("su", "su", { mode: 0o6751, pax: { uid: 100_000, gid: 42, mtime: "5000000000.7" } }),
        hardlink("also", "./su"),
        file("old", "", { pax: { mtime: -2 } }),
        symlink("short", "s".repeat(59)),
        symlink("long", "l".repeat(60)),
        { name: "dev/null", type: "3", major: 1, minor: 3 },
        { name: "dev/big", type: "4", major: 259, minor: 70_000 },
        { name: "dev/pipe", type: "6" },
        ...odd.map((name) => file(`odd/${name}`)),
      ]),
    );
    expect(disk.stat("su")).toMatch(/Mode: 06751.*User: 100000 Group: 42.*Links: 2.*mtime: .* 2128\n/s);
    expect(disk.stat("also")).toBe(disk.stat("su"));
    expect(disk.stat("old")).toMatch(/mtime: 0xfffffffe:00000000/);
    expect(disk.stat("short")).toContain(`dest: "${"s".repeat(59)}"`);
    expect(disk.text("long")).toBe("l".repeat(60));
    expect(disk.stat("dev/null")).toMatch(/character special.*01:03/s);
    expect(disk.stat("dev/big")).toMatch(/block special.*259:70000/s);
    expect(disk.stat("dev/pipe")).toContain("FIFO");
    expect(disk.list("odd")).toEqual(odd.sort());
  });

  it("keeps extended attributes, binary ones and ACLs too", async () => {
    const capability = Buffer.from("01000002002080ff000000000000000000000000", "hex");
    const acl = Buffer.from(
      "02000000 01000600ffffffff 02000400e8030000 04000400ffffffff 10000400ffffffff 20000000ffffffff".replace(
        / /g,
        "",
      ),
      "hex",
    );
    const pax = {
      "SCHILY.xattr.security.capability": capability.toString("latin1"),
      "SCHILY.xattr.system.posix_acl_access": acl.toString("latin1"),
      "SCHILY.xattr.user.empty": "",
      "SCHILY.xattr.com.apple.provenance": "dropped",
      "LIBARCHIVE.xattr.user.a%3Db": "aGk",
    };
    const labelled = Array.from({ length: 1100 }, (_, n) => file(`many/${n}`, "", { pax }));
    const disk = await build(tar([...labelled, { ...symlink("link", "x"), pax }]));
    const value = (name) => {
      const path = join(tempDir(), "value");
      disk.debugfs(`ea_get -f ${path} many/999 ${name}`);
      return fs.readFileSync(path);
    };
    expect(value("security.capability")).toEqual(capability);
    expect(value("user.a=b").toString()).toBe("hi");
    // debugfs shows the ids that ext4 does not store as zeros.
    expect(value("system.posix_acl_access").toString("hex")).toBe(
      acl.toString("hex").replace(/f{8}/g, "00000000"),
    );
    expect(disk.stat("link")).toContain("user.empty (0)");
    expect(disk.stat("link")).not.toContain("apple");
  });

  it("is sparse, has its mount points, and aligns file data", async () => {
    const disk = await build(tar([file("small", "page"), symlink("run", "var/run")]), { sizeMib: undefined });
    const { size, blocks } = fs.statSync(disk.out);
    expect(size).toBe(1536 * 2 ** 20);
    expect(blocks * 512).toBeLessThan(2 ** 20);
    expect(disk.list("/")).toEqual(["dev", "lost+found", "proc", "run", "small", "sys", "tmp", "var"]);
    expect(disk.stat("tmp")).toContain("Mode: 01777");
    expect(disk.stat("var/run")).toContain("directory");
    expect(readAt(disk.out, Number(disk.debugfs("blocks small")) * 4096, 5).toString()).toBe("page\0");
    expect(disk.debugfs("stats -h").toString()).not.toMatch(/has_journal|uninit_bg|metadata_csum/);
  });

  it("holds files of many extents, of long extents and beyond 4 GiB", async () => {
    const ragged = Buffer.alloc(1500 * 8192);
    for (let at = 0; at < ragged.length; at += 8192) ragged.writeUInt32LE(at + 1, at);
    const solid = Buffer.alloc(130 * 2 ** 20, "solid");
    const pax = { "GNU.sparse.size": 2 ** 33 + 3, "GNU.sparse.map": `${2 ** 33},3` };
    const entries = [file("ragged", ragged), file("solid", solid), file("far", "end", { pax })];
    const disk = await build(tar(entries), { sizeMib: 150 });
    expect(disk.read("ragged").equals(ragged)).toBe(true);
    expect(disk.read("solid").equals(solid)).toBe(true);
    expect(disk.stat("far")).toMatch(/Size: 8589934595.*\(2097152\):\d+/s);
  });

  it.each([
    [40, "Indirect levels: 0"],
    [9000, "Indirect levels: 1"],
  ])("indexes a folder of %d names, with the hashes that e2fsck expects", async (count, levels) => {
    const names = Array.from({ length: count }, (_, n) =>
      `${n}`.padEnd(255 - (n % 7 ? n % 5 : n % 250), "x\xe9"),
    );
    const disk = await build(tar(names.map((name) => file(`big/${name}`, ""))));
    expect(disk.debugfs("htree big").toString()).toContain(levels);
    expect(disk.list("big").sort()).toEqual(names.sort());
  });

  it("gives back any tree", async () => {
    const name = fc.stringMatching(/^[a-c][a-z]{0,250}$/, { size: "max" });
    const files = fc.dictionary(name, fc.tuple(fc.nat(3), fc.nat(9000), fc.nat(2)), {
      maxKeys: 120,
      size: "max",
    });
    const property = fc.asyncProperty(files, fc.integer({ min: 4, max: 300 }), async (tree, sizeMib) => {
      const entries = Object.entries(tree).map(([key, [depth, size, fill]]) =>
        file(`t/${"d/".repeat(depth)}${key}`, Buffer.alloc(size, fill)),
      );
      const disk = await build(tar(entries), { sizeMib });
      const copy = tempDir();
      disk.debugfs(`rdump /t ${copy}`);
      for (const entry of entries)
        expect(fs.readFileSync(join(copy, entry.name)).equals(entry.data)).toBe(true);
    });
    await fc.assert(property, { seed: 1, numRuns: 12 });
  });

  it("names the size that a disk needs, and that size works", async () => {
    const archive = tar([file("big", Buffer.alloc(5 * 2 ** 20, 1))]);
    expect(await refusal(archive, { sizeMib: 2 })).toMatchObject({
      code: "FORKD_BAD_INPUT",
      message: "a disk of 2 MiB is too small: the image needs 6 MiB",
    });
    await build(archive, { sizeMib: 6 });
    for (const sizeMib of [0, 1.5, 2 ** 21])
      expect((await refusal(archive, { sizeMib })).code).toBe("FORKD_BAD_INPUT");
  });

  it("points out a root that lies one folder down", async () => {
    const events = [];
    await build(tar([folder("rootfs/etc"), folder("rootfs/usr")]), {
      onProgress: (event) => events.push(event),
    });
    expect(events[0].message).toContain('only the folder "rootfs"');
  });

  it("copies an ext4 image, plain or compressed, and leaves it as it was", async () => {
    const image = join(tempDir(), "image");
    execFileSync(findPeer("mke2fs"), ["-qt", "ext4", "-d", makeTree(), image, "16M"]);
    const bytes = fs.readFileSync(image);
    const disk = await build(image);
    expect(disk.digest).toBe(sha256(bytes));
    expect(fs.statSync(disk.out).blocks * 512).toBeLessThan(2 ** 21);
    expect((await build(gzipSync(bytes), { sizeMib: undefined })).digest).toBe(sha256(bytes));
    expect((await refusal(image, { sizeMib: 32 })).hint).toContain("resize2fs");
    expect((await refusal(saved(bytes.subarray(0, 2 ** 20)))).message).toContain("cut short");
    expect((await refusal(image, { out: image })).code).toBe("FORKD_BAD_INPUT");
    expect(sha256(fs.readFileSync(image))).toBe(sha256(bytes));
  });
});
