import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { beforeAll, expect, it } from "vitest";
import { newHub } from "../../hub/fixture.js";
import { CLI, startForkd } from "../../support/cli.js";
import { DISK_PEERS, makeDiskChain } from "../../support/disks.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { addSnapshot, noise, writeFolder } from "../../support/snapshots.js";
import { bytesOf, expectFailure, newUser } from "../../support/transfers.js";

const LARGE = noise("large", 5_000_000);

describeWithPeers([...DISK_PEERS, "script"], "files, cat and diff", () => {
  let hub;
  let author;
  let app;
  const reader = () => newUser(hub.url, { FORKD_HUB_TOKEN: hub.adminToken });
  beforeAll(async () => {
    hub = await newHub();
    author = await reader();
    const files = {
      "usr/large": LARGE,
      "etc/\x1b[2J\xff\n": "\x1b]0;title\x07\r\n",
      "etc/a\\x2db": "literal",
    };
    const chain = await makeDiskChain(author.store, files);
    app = chain.app;
    for (const [tag, snapshot] of Object.entries(chain)) await author.push(snapshot, `demo/${tag}`);
  });

  it("lists a directory, through a symbolic link too, or one file", async () => {
    expect((await author.ok(["files", "app"])).stdout).toMatch(/^lrwxrwxrwx .* \/bin -> usr\/bin$/m);
    const paths = async (...words) =>
      (await author.json(["files", ...words])).entries.map(({ path }) => path);
    expect(await paths("base", "bin")).toEqual(["/usr/bin/nano"]);
    expect(await paths("base", "/var/", "-R")).toEqual(["/var/lib", "/var/lib/dpkg", "/var/lib/dpkg/status"]);
    expect((await author.json(["files", "app", "/etc/motd"])).entries).toMatchObject([
      { type: "file", size: 6 },
    ]);
    expect((await author.ok(["files", "app", "--packages"])).stdout).toMatch(/^npm +left-pad +1\.3\.0$/m);
  });

  it("keeps names and content from steering a terminal, and takes a name as it was shown or as it is", async () => {
    const name = "/etc/\\x1b[2J\\xff\\x0a";
    expect((await author.ok(["files", "app", "/etc"])).stdout).toContain(`${name}\n`);
    expect((await author.ok(["cat", "app", name])).stdout).toBe("\x1b]0;title\x07\r\n");
    expect((await author.ok(["cat", "app", "/etc/a\\x2db"])).stdout).toBe("literal");
    const line = `'${process.execPath}' '${CLI}' cat app '${name}'`;
    const screen = spawnSync(findPeer("script"), ["-qc", line, "/dev/null"], {
      env: author.env,
    }).stdout.toString();
    expect(screen).toContain("\uFFFD]0;title\uFFFD\r\n");
  });

  it("compares files and packages", async () => {
    const { stdout, stderr } = await author.ok(["diff", "base", "app"]);
    expect(stdout).toMatch(/^M \/etc\/motd\t\(content\)\nD \/usr\/bin\/nano\nA \/usr\/lib\/node_modules\n/);
    expect(stdout).toMatch(
      /^debian +curl +7\.88\.1-10 +7\.88\.1-11\ndebian +nano +7\.2-1 +-\npython +tensorflow +- +2\.16\.1$/m,
    );
    expect(stderr).toBe("4 added, 1 removed, 2 modified.\n");
  });

  it("fetches from a hub only the frames that it reads, once, and a pull then only the rest", async () => {
    const user = await reader();
    const first = await user.json(["files", "demo/app", "/etc"]);
    expect(first.entries).toEqual((await author.json(["files", "app", "/etc"])).entries);
    expect(first.fetched_bytes).toBeLessThan(bytesOf(...app.links) / 4);
    expect((await user.json(["files", "demo/app", "/etc"])).fetched_bytes).toBe(0);
    const diff = await user.json(["diff", "demo/base", "demo/app"]);
    expect(diff.files).toEqual((await author.json(["diff", "base", "app"])).files);
    expect(await user.tags()).toEqual([]);
    const twice = await (await reader()).json(["diff", "demo/base", "demo/base"]);
    expect(twice.fetched_bytes).toBeLessThanOrEqual(first.fetched_bytes + diff.fetched_bytes);
    const fetched = first.fetched_bytes + diff.fetched_bytes;
    expect(fetched).toBeLessThan(bytesOf(...app.links) - 2 ** 20);
    expect((await user.pull("demo/app")).downloadedBytes).toBeLessThanOrEqual(
      bytesOf(...app.links) - fetched,
    );
  });

  it("prints a large file of a hub's snapshot exactly", async () => {
    const child = startForkd(["cat", "demo/app", "/usr/large"], (await reader()).env);
    expect(Buffer.concat(await child.stdout.toArray()).equals(LARGE)).toBe(true);
  });

  it("reads an encrypted snapshot with its key", async () => {
    const identity = await generateIdentity();
    await author.ok([
      "push",
      "--tag",
      "app",
      "demo/sealed",
      "--recipient",
      await identityToRecipient(identity),
    ]);
    const [user, key] = [await reader(), join(writeFolder({ key: identity }), "key")];
    expectFailure(await user.run(["files", "demo/sealed"]), "FORKD_CANNOT_DECRYPT", /sealed/);
    expect((await user.ok(["cat", "demo/sealed", "/etc/motd", "--identity", key])).stdout).toBe("Howdy\n");
  });

  it("says what is wrong", async () => {
    const junk = await addSnapshot(author.store, { tag: "junk", files: { "rootfs.ext4": noise(1, 8192) } });
    await addSnapshot(author.store, { tag: "diskless", files: { "memory.bin": noise(1, 10) } });
    for (const [words, code, message] of [
      ["cat app /bin/nano", "FORKD_NO_SUCH_FILE", /no \/bin\/nano: it leads to \/usr\/bin\/nano/],
      ["cat app /etc", "FORKD_NO_SUCH_FILE", /its type is directory/],
      ["files app /etc/motd/x", "FORKD_NO_SUCH_FILE", /\/etc\/motd is not a directory/],
      ["diff app nothing", "FORKD_NO_SUCH_TAG", /no tag nothing/],
      ["files junk", "FORKD_BAD_IMAGE", /not ext2, ext3 or ext4/],
      ["files diskless", "FORKD_BAD_IMAGE", /no \.ext4 file/],
    ])
      expectFailure(await author.run(words.split(" ")), code, message);
    rmSync(author.store.blobs.path(junk.links[0].data[0].digest));
    expectFailure(await author.run(["files", "junk"]), "FORKD_MISSING_BLOB", /is missing/);
  });
});
