import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { debugfs, makeImage } from "../../support/disks.js";
import { linuxHome, openEngine } from "../../support/guests.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { noise } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";

const top = tempDir();
const [work, sets] = [join(top, "work"), join(top, "sets")];
const data = noise("linux", 700_001);
const volumes = [
  { host_path: sets, guest_path: "/work/sets", read_only: true },
  { host_path: work, guest_path: "/work" },
];
let engine, child;

const read = (...path) => fs.readFileSync(join(...path), "utf8");
const fork = async (tag, options) => (await engine.fork(tag, options))[0];

async function value(guest, code) {
  const { result, traceback } = await guest.eval(code);
  expect(traceback).toBeNull();
  return result;
}

async function shell(guest, command, options) {
  const { stdout, stderr } = await guest.exec(["sh", "-ec", command], options);
  return `${stdout}${stderr}`.trim();
}

function pause(guest, tag) {
  const finish = (snapshot) => engine.store.setTag(tag, snapshot).then(() => guest.kill());
  return guest.capture({ finish }, async () => {});
}

const HELPERS = `
import ctypes, errno, hashlib, mmap, os, threading, time
def failure(call, *args):
    try: call(*args)
    except OSError as error: return errno.errorcode[error.errno]`;

beforeAll(async () => {
  for (const folder of [work, sets]) fs.mkdirSync(folder);
  fs.writeFileSync(join(sets, "data"), data);
  fs.writeFileSync(join(top, "secret"), "the host's");
  engine = await openEngine(linuxHome());
  child = await fork("py-base", { volumes });
  await value(child, HELPERS);
});

it("reads a file in pieces of any size, and mapped", async () => {
  const code = `
def pieces(size):
    file = open("/work/sets/data", "rb", 0)
    return b"".join(iter(lambda: file.read(size), b""))
mapped = mmap.mmap(os.open("/work/sets/data", os.O_RDONLY), 0, prot=mmap.PROT_READ)
{hashlib.md5(each).hexdigest() for each in (pieces(4096), pieces(100_000), pieces(1 << 20), mapped)}`;
  expect(await value(child, code)).toBe(`{'${createHash("md5").update(data).digest("hex")}'}`);
});

it("has the host see what any of its users does, and sees what the host does", async () => {
  const script = `mkdir -m 750 made; cp sets/data made/first; mv made/first made/ü; ln -s made/ü link
echo one >log; echo two >>log; ln log twin; touch -d @-86400 log; cp /bin/echo .; ./echo ran; rm echo
stat -c %U made; ls`;
  const output = await shell(child, script, { cwd: "/work", user: "nobody" });
  expect(output.split("\n")).toEqual(["ran", "nobody", "link", "log", "made", "sets", "twin"]);
  expect(fs.readFileSync(join(work, "link")).equals(data)).toBe(true);
  expect(fs.statSync(join(work, "made")).mode & 0o777).toBe(0o750);
  expect([read(work, "twin"), fs.statSync(join(work, "log")).mtimeMs]).toEqual(["one\ntwo\n", -86_400_000]);

  fs.appendFileSync(join(work, "log"), "three\n");
  for (let count = 0; count < 300; count++) fs.writeFileSync(join(work, "made", `file-${count}`), "");
  expect(await value(child, 'open("/work/log").read(), len(os.listdir("/work/made"))')).toBe(
    "('one\\ntwo\\nthree\\n', 301)",
  );
});

it("serves the agent itself, a file that has lost its name, and a mapping that is written", async () => {
  await (await child.files()).write("/work/by-agent", [Buffer.from("agent")]);
  const code = `
gone = open("/work/gone", "w+b", 0); os.remove("/work/gone"); gone.write(b"kept"); gone.truncate(3)
with open("/work/by-agent", "r+b") as file, mmap.mmap(file.fileno(), 0) as pages: pages[0:1] = b"A"; pages.flush()
os.pread(gone.fileno(), 9, 0), os.fstat(gone.fileno()).st_size`;
  expect(await value(child, code)).toBe("(b'kep', 3)");
  expect(read(work, "by-agent")).toBe("Agent");
});

it("finds only its own files behind a symbolic link or .., and cannot write to a read-only volume", async () => {
  fs.symlinkSync(join(top, "secret"), join(work, "absolute"));
  fs.symlinkSync("../secret", join(work, "relative"));
  const code = `
outside = [failure(open, "/work/" + path) for path in ("absolute", "relative", "../secret", "sets/../../secret")]
before = failure(open, "/work/sets/data", "w")
remounted = ctypes.CDLL(None).mount(None, b"/work/sets", None, 32, None)
set(outside), before, remounted, failure(open, "/work/sets/data", "w"), failure(os.remove, "/work/sets/data")`;
  expect(await value(child, code)).toBe("({'ENOENT'}, 'EROFS', 0, 'EROFS', 'EROFS')");
  expect(fs.readFileSync(join(sets, "data")).equals(data)).toBe(true);
});

it("keeps its volumes when its root kills all, and has a relay in sight only from the fifth on", async () => {
  const many = [1, 2, 3, 4, 5].map((number) => ({ host_path: sets, guest_path: `/mnt/${number}` }));
  await using guest = await fork("py-base", { volumes: many });
  const script =
    "wc -c </mnt/5/data; grep -l forkd-volume /proc/[0-9]*/comm | wc -l; kill -9 -1; wc -c </mnt/4/data";
  expect(await shell(guest, script)).toBe(`${data.length}\n1\n${data.length}`);
});

it("runs on after a branch, whose child has the same file open in another folder", async () => {
  const other = tempDir();
  fs.writeFileSync(join(other, "shared"), "other\n");
  await value(child, 'shared = open("/work/shared", "ab", 0); shared.write(b"before\\n")');
  await child.branch("branched");
  await using grandchild = await fork("branched", { volumes: [{ host_path: other, guest_path: "/work" }] });
  for (const guest of [child, grandchild]) await value(guest, 'shared.write(b"after\\n")');
  expect([read(work, "shared"), read(other, "shared")]).toEqual(["before\nafter\n", "other\nafter\n"]);
});

it("goes on writing over a pause, and loses the volumes in a fork that is not given them", async () => {
  const start = `
os.chdir("/work/made"); counts = open("counts", "ab", 0); last = 10**9
def count():
    for number in range(10**9):
        if number > last or failure(counts.write, b"%d\\n" % number): return
        time.sleep(0.001)
writer = threading.Thread(target=count); writer.start()`;
  await value(child, start);
  await pause(child, "paused");
  const stored = read(work, "made/counts").split("\n").length;

  const without = await fork("paused");
  const gone = 'writer.join(); os.listdir("/work"), failure(counts.write, b"x")';
  expect(await value(without, gone)).toBe("([], 'ENOTCONN')");
  await without.kill();

  const resumed = await fork("paused", { volumes });
  expect(await value(resumed, 'time.sleep(0.2); last = 0; writer.join(); os.path.exists("counts")')).toBe(
    "True",
  );
  const counts = read(work, "made/counts").trim().split("\n").map(Number);
  expect(counts.length).toBeGreaterThan(stored);
  expect(counts).toEqual([...counts.keys()]);
  await resumed.kill();
});

it("says why a volume cannot be mounted", async () => {
  await expect(
    fork("py-base", { volumes: [{ host_path: work, guest_path: "/etc/passwd" }] }),
  ).rejects.toThrow("cannot mount a volume at /etc/passwd: mount: not a directory");
});

describeWithPeers(["mke2fs", "debugfs", "e2fsck"], "a disk image", () => {
  it("is whole after its writer is paused, resumed and killed, and then has many readers", async () => {
    const host_path = makeImage(sets, { flags: "-t ext4", size: "16M" });
    const disk = [{ host_path, guest_path: "/mnt/disk" }];
    const first = await fork("py-base", { volumes: disk });
    const begin =
      'new = open("/mnt/disk/new", "wb", 0); new.write(b"writ"); len(open("/mnt/disk/data", "rb").read())';
    expect(await value(first, begin)).toBe(`${data.length}`);
    await pause(first, "writing");
    const writer = await fork("writing", { volumes: disk });
    await value(writer, 'new.write(b"ten\\n")');
    await writer.kill();
    execFileSync(findPeer("e2fsck"), ["-fn", host_path], { stdio: "pipe" });
    expect(debugfs(host_path, ["cat new"])).toContain("written");

    const readers = await engine.fork("py-base", {
      n: 2,
      volumes: [{ host_path, guest_path: "/disk", read_only: true }],
    });
    for (const reader of readers)
      expect(await shell(reader, "cat /disk/new; touch /disk/new")).toMatch(
        /^written\n.*Read-only file system$/,
      );
  });
});
