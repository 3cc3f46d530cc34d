import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, linkSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { changeMode } from "../../../runtime/build/change-mode.js";
import { contextTree } from "../../../runtime/build/context-tree.js";
import { diskTree } from "../../../runtime/build/disk-tree.js";
import { download } from "../../../runtime/build/download.js";
import { selectItems } from "../../../runtime/build/file-tree.js";
import { planNetwork } from "../../../runtime/network/plan.js";
import { storedDisk } from "../../../store/operations/open-disk.js";
import { addDisk, DISK_PEERS, debugfs, makeImage } from "../../support/disks.js";
import { describeWithPeers } from "../../support/peers.js";
import { serve } from "../../support/servers.js";
import { tempStore } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { saved } from "../image/support.js";
import { folderWith } from "./support.js";

describe("a context", () => {
  const names = ["a.js", "b.md", "[id].js", "src/c.js", "src/deep/d.md", "modules/e.js", "modules/keep/f.js"];
  const outer = folderWith({ ...Object.fromEntries(names.map((name) => [`in/${name}`, name])), outside: "" });
  const folder = join(outer, "in");
  symlinkSync("../outside", join(folder, "src/up"));
  symlinkSync(join(outer, "outside"), join(folder, "src/absolute"));
  symlinkSync("/a.js", join(folder, "src/rooted"));

  async function files(pattern, ignore = []) {
    const items = await selectItems(contextTree(folder, ignore), { pattern });
    const paths = (item) =>
      [...item.entries()].filter(({ type }) => type === "file").map(({ path }) => join(item.name, `${path}`));
    return items.flatMap(paths);
  }

  it.each([
    [["*.js"], ["b.md", "modules/e.js", "modules/keep/f.js", "src/c.js", "src/deep/d.md"]],
    [["**/*.js"], ["b.md", "src/deep/d.md"]],
    [["*", "!modules/keep"], ["modules/keep/f.js"]],
    [["**", "!**/*.md", "/b.md"], ["src/deep/d.md"]],
    [
      ["modules/", "src", "*.JS"],
      ["[id].js", "a.js", "b.md"],
    ],
  ])("hides %j", async (ignore, expected) => {
    expect(await files(".", ignore)).toEqual(expected);
  });

  it.each([
    ["*.js", ["[id].js", "a.js"]],
    ["*/?.js", ["e.js", "c.js"]],
    ["[id].js", ["[id].js"]],
    ["none*", []],
    ["src/rooted", ["rooted"]],
  ])("finds %s", async (pattern, expected) => {
    expect(await files(pattern)).toEqual(expected);
  });

  it("hides names with the signs of regular expressions, and no others", async () => {
    const odd = folderWith({ "a.c++": "", "(admin)/a": "", "admin/a": "", "a|b": "", a: "", "[": "" });
    const [top] = await selectItems(contextTree(odd, ["*.c++", "(admin)", "a|b", "["]), { pattern: "." });
    expect([...top.entries()].map(({ path }) => `${path}`)).toEqual([".", "./a", "./admin", "./admin/a"]);
  });

  it.each(["../outside", "src/up", "src/absolute"])("ends before %s", async (pattern) => {
    await expect(files(pattern)).rejects.toThrow(/there is no/);
  });
});

describeWithPeers(DISK_PEERS, "COPY, from a context and from a stage's disk,", () => {
  const names = ["a.md", "apps/one/p.json", "apps/one/src/a.js", "apps/two/b.md", "apps/two/é/p.json"];
  const folder = folderWith(Object.fromEntries(names.map((name) => [name, name])));
  linkSync(join(folder, "apps/two/b.md"), join(folder, "apps/two/twin"));
  const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
  // The first fits in the inode, and the others need a block.
  const xattrs = new Map([
    ["security.capability", hex("01000002 00040000 00000000 00000000 00000000")],
    ["user.long", Buffer.alloc(500, 7)],
    [
      "system.posix_acl_access",
      hex("02000000 01000600ffffffff 02000400e8030000 04000400ffffffff 10000400ffffffff 20000400ffffffff"),
    ],
  ]);
  let disk;

  beforeAll(async () => {
    const image = makeImage(folder, { size: "2M" });
    const commands = [...xattrs].map(
      ([name, value], at) => `ea_set -f ${saved(value, `${at}`)} a.md ${name}`,
    );
    debugfs(image, [...commands, "rmdir lost+found"], "-w");
    const store = await tempStore();
    const lease = await store.lease();
    disk = await diskTree(await storedDisk(store, lease, "disk", await addDisk(store, image)), "disk");
    return () => lease.close();
  });

  async function entriesOf(tree, selection) {
    const entries = [];
    for (const item of await selectItems(tree, selection))
      for await (const entry of item.entries()) entries.push({ ...entry, name: item.name });
    return entries;
  }

  it.each([
    [{ pattern: "apps/*/p.json", keepsParents: true }, "apps apps/one apps/one/p.json"],
    [{ pattern: "./apps/./**/p.json", keepsParents: true }, "one one/p.json two two/é two/é/p.json"],
    [{ pattern: "/apps/one", keepsParents: true, exclude: ["**/src"] }, "apps apps/one apps/one/p.json"],
    [{ pattern: "none*/a", keepsParents: true }, ""],
    [{ pattern: "apps/two", exclude: ["*.md", "é"] }, "twin"],
    [{ pattern: "a*", exclude: ["*.md", "*", "!one/src"] }, "one one/src one/src/a.js"],
  ])("selects %j", async (selection, expected) => {
    for (const tree of [contextTree(folder, []), disk]) {
      const entries = await entriesOf(tree, selection);
      const [top, ...paths] = entries.map(({ path }) => `${path}`.replace("./", ""));
      expect([top, paths.join(" ")]).toEqual([".", expected]);
      expect(entries.map(({ type }) => type)).not.toContain("hardlink");
    }
  });

  it("takes extended attributes from the disk", async () => {
    expect((await entriesOf(disk, { pattern: "a.md" }))[0].xattrs).toEqual(xattrs);
  });
});

it.each(["a+x", "u=rwX,go=rX", "go-w,u+s", "g=u-w,o=", "a=r+t"])(
  "--chmod=%s does as chmod does",
  (change) => {
    const folder = folderWith({ plain: "", program: "", "folder/file": "" });
    for (const [name, mode] of Object.entries({ plain: 0o662, program: 0o700, folder: 0o600 })) {
      const path = join(folder, name);
      chmodSync(path, mode);
      execFileSync("chmod", [change, path]);
      const type = name === "folder" ? "directory" : "file";
      expect(changeMode({ mode, type }, change)).toBe(statSync(path).mode & 0o7777);
      chmodSync(path, 0o700);
    }
  },
);

describe("a download", () => {
  const fetch = (source, network) => download(source, tempDir(), planNetwork({ network }), {});
  const rule = ({ server }) => `host:${server.address().port}`;

  it("reaches only what the rules allow, after a redirect too", async () => {
    const files = await serve((_req, res) =>
      res.setHeader("last-modified", new Date(1e12).toUTCString()).end("data"),
    );
    const front = await serve((_req, res) => res.writeHead(302, { location: `${files.url}/file` }).end());
    const [source, allow] = [{ url: front.url }, [rule(front), rule(files)]];
    for (const network of [
      {},
      { allow: allow.slice(0, 1) },
      { mode: "restricted", allow, deny: allow.slice(1) },
      { mode: "none" },
    ])
      await expect(fetch(source, network)).rejects.toThrow(/rules forbid/);
    expect([front.requests.length, files.requests.length]).toEqual([2, 0]);

    const path = await fetch(source, { allow });
    expect([readFileSync(path, "utf8"), statSync(path).mtimeMs]).toEqual(["data", 1e12]);
  });

  it("must have its checksum, and be found", async () => {
    const files = await serve((req, res) => res.writeHead(req.url === "/" ? 200 : 404).end("data"));
    const sum = (text) => `sha256:${createHash("sha256").update(text).digest("hex")}`;
    const network = { allow: [rule(files)] };
    await fetch({ url: files.url, checksum: sum("data") }, network);
    await expect(fetch({ url: files.url, checksum: sum("other") }, network)).rejects.toThrow(sum("data"));
    await expect(fetch({ url: `${files.url}/no` }, network)).rejects.toThrow(/answered 404/);
  });
});
