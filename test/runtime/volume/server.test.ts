import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { open } from "node:fs/promises";
import { constants } from "node:os";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { fuseRequest } from "../../../bench/probe-volume.js";
import { Reader, u32, u64 } from "../../../runtime/monitor/wire.js";
import { Budget, shareOfDescriptors } from "../../../runtime/volume/budget.js";
import { FolderServer } from "../../../runtime/volume/folder-server.js";
import { MAX_DATA, Opcode, ROOT_NODE as ROOT } from "../../../runtime/volume/fuse.js";
import { O_PATH } from "../../../runtime/volume/host-tree.js";
import { ImageServer } from "../../../runtime/volume/image-server.js";
import { Nodes } from "../../../runtime/volume/nodes.js";
import { tempDir } from "../../support/temp.js";

const { O_APPEND, O_RDWR, O_TRUNC, O_WRONLY } = fs.constants;
const ERRNO_NAMES = new Map(Object.entries(constants.errno).map(([name, number]) => [number, name]));
const text = (...names) => Buffer.from(`${names.join("\0")}\0`, "latin1");
const range = (handle, offset, size, flags = 0) =>
  Buffer.concat([u64(handle), u64(offset), u32(size), Buffer.alloc(12), u32(flags), u32(0)]);
let inside, outside;

beforeEach(() => {
  const top = tempDir();
  [inside, outside] = [join(top, "inside"), join(top, "outside")];
  for (const folder of [join(inside, "folder"), outside]) fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(join(inside, "folder/file"), "inside");
  fs.writeFileSync(join(outside, "file"), "outside");
  fs.symlinkSync(outside, join(inside, "to-folder"));
  fs.symlinkSync("../outside/file", join(inside, "to-file"));
});

async function connect(options = {}) {
  const root = await open(inside, O_PATH);
  const server = new FolderServer(root, { isReadOnly: false, descriptors: shareOfDescriptors(), ...options });
  onTestFinished(() => server.close().then(() => root.close()));
  return speakTo(server);
}

/** As a guest's kernel would, or as it would not. A refusal is thrown by its errno's name. */
function speakTo(server) {
  const ask = async (opcode, node, ...body) => {
    const answer = Buffer.concat(await server.answer(new Reader(fuseRequest(opcode, node, ...body))));
    if (answer.readInt32LE(4) !== 0) throw new Error(ERRNO_NAMES.get(-answer.readInt32LE(4)));
    return answer.subarray(16);
  };
  const find = async (...names) => {
    let node = ROOT;
    for (const name of names) node = (await ask(Opcode.lookup, node, text(name))).readUInt32LE();
    return node;
  };
  const change = (node, valid, { size = 0, mode = 0 }) =>
    ask(Opcode.setattr, node, u64(valid), u64(0), u64(size), Buffer.alloc(44), u32(mode), Buffer.alloc(16));
  return {
    ...{ server, ask, find },
    open: async (node, flags = 0) => (await ask(Opcode.open, node, u64(flags))).readUInt32LE(),
    create: (node, name, flags = O_WRONLY, mode = 0o644) =>
      ask(Opcode.create, node, u32(flags), u32(mode), u64(0), text(name)),
    read: async (handle) => String(await ask(Opcode.read, 0, range(handle, 0, 100))),
    write: (handle, data, flags) =>
      ask(Opcode.write, 0, range(handle, 0, data.length, flags), Buffer.from(data)),
    async list(node, handle, first, size = 4096) {
      const [answer, names] = [await ask(Opcode.readdir, node, range(handle, first, size)), []];
      for (let at = 0; at < answer.length; at += 24 + Math.ceil(names.at(-1).length / 8) * 8)
        names.push(answer.toString("latin1", at + 24, at + 24 + answer.readUInt32LE(at + 16)));
      return names;
    },
    truncate: (node) => change(node, 8, {}),
    chmod: (node, mode) => change(node, 1, { mode }),
    touch: (node) => change(node, 16 | 32, {}),
  };
}

/** All of a folder but its times of access. */
function stateOf(folder) {
  return execFileSync("find", [folder, "-printf", "%p %m %n %s %T@ %C@\n"], { encoding: "utf8" });
}

describe("a guest stays in its folder", () => {
  it.each(["..", ".", "", "../outside/file", "to-folder/file", "/etc"])("with the name %j", async (name) => {
    const [guest, before] = [await connect(), stateOf(join(inside, ".."))];
    const folder = await guest.find("folder");
    for (const attempt of [
      () => guest.find(name),
      () => guest.create(ROOT, name),
      () => guest.ask(Opcode.mkdir, ROOT, u64(0o755), text(name)),
      () => guest.ask(Opcode.symlink, ROOT, text(name, "target")),
      () => guest.ask(Opcode.unlink, ROOT, text(name)),
      () => guest.ask(Opcode.rename, ROOT, u64(folder), text(name, "taken")),
      () => guest.ask(Opcode.rename, folder, u64(ROOT), text("file", name)),
    ])
      await expect(attempt()).rejects.toThrow("EINVAL");
    expect(stateOf(join(inside, ".."))).toBe(before);
  });

  it("when it takes a symbolic link for a folder or a file", async () => {
    const [guest, before] = [await connect(), stateOf(outside)];
    const [toFolder, toFile] = [await guest.find("to-folder"), await guest.find("to-file")];
    expect(String(await guest.ask(Opcode.readlink, toFile))).toBe("../outside/file");
    await expect(guest.find("to-folder", "file")).rejects.toThrow("ENOTDIR");
    await expect(guest.create(toFolder, "new")).rejects.toThrow("ENOTDIR");
    await expect(guest.ask(Opcode.readdir, toFolder, range(1, 0, 4096))).rejects.toThrow("ENOTDIR");
    await expect(guest.open(toFile)).rejects.toThrow("EACCES");
    await expect(guest.create(ROOT, "to-file", O_WRONLY | O_TRUNC)).rejects.toThrow("EACCES");
    await expect(guest.truncate(toFile)).rejects.toThrow("EACCES");
    await expect(guest.chmod(toFile, 0o777)).rejects.toThrow("EPERM");
    await guest.touch(toFile);
    expect(fs.lstatSync(join(inside, "to-file")).mtimeMs).toBe(0);
    await guest.ask(Opcode.link, ROOT, u64(toFile), text("twin"));
    expect(fs.lstatSync(join(inside, "twin")).isSymbolicLink()).toBe(true);
    expect(stateOf(outside)).toBe(before);
  });

  it("when a folder that it knows becomes a symbolic link", async () => {
    const guest = await connect();
    const file = await guest.find("folder", "file");
    fs.renameSync(join(inside, "folder"), join(inside, "moved"));
    fs.renameSync(join(inside, "to-folder"), join(inside, "folder"));
    await expect(guest.open(file)).rejects.toThrow("ENOTDIR");
  });

  it("while a sibling swaps a folder with a symbolic link", async () => {
    const [guest, sibling, before] = [await connect(), await connect(), stateOf(outside)];
    const rename = (from, to) => sibling.ask(Opcode.rename, ROOT, u64(ROOT), text(from, to));
    const [folder, outcomes] = [await guest.find("folder"), new Set()];
    let isSwapping = true;
    const attempts = async () => {
      while (isSwapping) {
        const attempt = guest
          .create(folder, "file", O_RDWR)
          .then((made) => guest.read(made.readUInt32LE(128)));
        outcomes.add(await attempt.catch(({ message }) => message));
      }
    };
    const done = attempts();
    for (let round = 0; round < 50 || !outcomes.has("inside") || !outcomes.has("ENOTDIR"); round++) {
      const away = round % 2 === 0 ? ["moved", "to-folder"] : ["to-folder", "moved"];
      await rename("folder", away[0]);
      await rename(away[1], "folder");
      // So that the swaps do not fall into step with the attempts.
      for (let count = round % 11; count > 0; count--) await sibling.find("folder");
    }
    isSwapping = false;
    await done;
    expect([...outcomes]).not.toContain("outside");
    expect(stateOf(outside)).toBe(before);
  });

  it("when its snapshot's list has been forged", async () => {
    const nodes = [
      [2, ROOT, ".."],
      [3, 2, "outside"],
      [4, 3, "file"],
      [5, ROOT, "\u012e\u012e\u012foutside\u012ffile"],
      [6, 6, "loop"],
    ];
    const files = [4, 5, 6].map((node) => [node + 10, node, 0]);
    const guest = await connect({ state: { next_id: 20, nodes, files } });
    for (const [handle, node] of files) {
      await expect(guest.read(handle)).rejects.toThrow("ESTALE");
      await expect(guest.open(node)).rejects.toThrow(/EINVAL|ENAMETOOLONG/);
    }
  });

  it("whatever it asks", async () => {
    const [guest, before] = [await connect(), stateOf(outside)];
    const name = fc.constantFrom("..", "folder", "file", "to-folder", "to-file", "../outside", "new");
    const part = fc.oneof(
      fc.nat(12).map(u64),
      fc.nat(0o7777).map(u32),
      fc.array(name, { maxLength: 2 }).map((names) => text(...names)),
    );
    const request = fc.tuple(
      fc.constantFrom(...Object.values(Opcode)),
      fc.integer({ min: 1, max: 6 }),
      fc.array(part, { maxLength: 4 }),
    );
    for (const known of ["folder", "to-folder", "to-file"]) await guest.find(known);
    const outcomes = new Set();
    for (const [opcode, node, parts] of fc.sample(request, { numRuns: 3000, seed: 7 }))
      outcomes.add(
        await guest.ask(opcode, node, ...parts).then(
          () => "done",
          ({ message }) => message,
        ),
      );
    expect([...outcomes]).toContain("done");
    expect([...outcomes]).not.toContain("EIO");
    expect(stateOf(outside)).toBe(before);
  });
});

it("a read-only volume refuses every change", async () => {
  const [guest, before] = [await connect({ isReadOnly: true }), stateOf(inside)];
  const [folder, file] = [await guest.find("folder"), await guest.find("folder", "file")];
  const handle = await guest.open(file, O_TRUNC);
  for (const attempt of [
    () => guest.open(file, O_WRONLY),
    () => guest.open(file, O_RDWR),
    () => guest.write(handle, "x"),
    () => guest.create(folder, "new"),
    () => guest.truncate(file),
    () => guest.chmod(file, 0),
    () => guest.touch(file),
    () => guest.ask(Opcode.mkdir, ROOT, u64(0o755), text("new")),
    () => guest.ask(Opcode.symlink, ROOT, text("new", "target")),
    () => guest.ask(Opcode.link, ROOT, u64(file), text("new")),
    () => guest.ask(Opcode.unlink, folder, text("file")),
    () => guest.ask(Opcode.rmdir, ROOT, text("folder")),
    () => guest.ask(Opcode.rename, folder, u64(ROOT), text("file", "new")),
  ])
    await expect(attempt()).rejects.toThrow("EROFS");
  expect(await guest.read(handle)).toBe("inside");
  expect(stateOf(inside)).toBe(before);
});

it("opens no FIFO, makes no device, and leaves no setuid program", async () => {
  const guest = await connect();
  const modeOf = (name) => fs.statSync(join(inside, name)).mode & 0o7777;
  execFileSync("mkfifo", [join(inside, "fifo")]);
  await expect(guest.open(await guest.find("fifo"))).rejects.toThrow("EACCES");
  await expect(guest.ask(Opcode.mknod, ROOT, u64(0o20666), u64(0), text("device"))).rejects.toThrow("EPERM");
  await guest.create(ROOT, "made", O_WRONLY, 0o6777);
  expect(modeOf("made")).toBe(0o777);
  await guest.chmod(await guest.find("made"), 0o4755);
  expect(modeOf("made")).toBe(0o755);
  fs.chmodSync(join(inside, "folder/file"), 0o4755);
  await guest.open(await guest.find("folder", "file"), O_WRONLY);
  expect(modeOf("folder/file")).toBe(0o755);
});

it("two guests that append lose nothing, and neither can ask for too much", async () => {
  for (const guest of [await connect(), await connect()]) {
    const handle = (await guest.create(ROOT, "log", O_WRONLY | O_APPEND)).readUInt32LE(128);
    await guest.write(handle, "line\n", O_APPEND);
    await expect(guest.ask(Opcode.read, 0, range(handle, 0, MAX_DATA + 1))).rejects.toThrow("EINVAL");
  }
  expect(fs.readFileSync(join(inside, "log"), "utf8")).toBe("line\nline\n");
});

it("a new server goes on with the open files of an old one, under their new names", async () => {
  const first = await connect();
  const handle = await first.open(await first.find("folder", "file"));
  await first.ask(Opcode.rename, ROOT, u64(ROOT), text("folder", "caf\xe9"));
  const second = await connect({ state: JSON.parse(JSON.stringify(first.server.save())) });
  expect(await second.read(handle)).toBe("inside");
});

it("lists a folder in pieces, from any position, and misses nothing while its files are removed", async () => {
  const guest = await connect();
  const made = Array.from({ length: 300 }, (_, count) => `caf\xe9-${count}`);
  const folder = (await guest.ask(Opcode.mkdir, ROOT, u64(0o755), text("many"))).readUInt32LE();
  for (const name of made) fs.writeFileSync(Buffer.from(`${inside}/many/${name}`, "latin1"), "");
  const first = await guest.list(folder, 7, 0);
  expect(await guest.list(folder, 7, 50, 400)).toEqual(first.slice(50, 62));
  expect(await guest.list(folder, 7, 20, 400)).toEqual(first.slice(20, 32));
  expect(await guest.list(folder, 8, 2 ** 40)).toEqual([]);

  const seen = [];
  // It takes only a part of each answer, as a program with a small buffer does.
  while (seen.length < made.length) {
    const names = (await guest.list(folder, 9, 2 + seen.length)).slice(0, 70);
    expect(names).not.toEqual([]);
    seen.push(...names);
    for (const name of names) await guest.ask(Opcode.unlink, folder, text(name));
  }
  expect(seen.sort()).toEqual(made.sort());
});

it("a disk image keeps its size and its mode, and a read-only one its bytes", async () => {
  const path = join(inside, "folder/file");
  const [image, { mode }] = [await open(path, "r+"), fs.statSync(path)];
  onTestFinished(() => image.close());
  const [writer, reader] = [false, true].map((isReadOnly) => speakTo(new ImageServer(image, isReadOnly)));
  await writer.write(await writer.open(ROOT, O_RDWR | O_APPEND | O_TRUNC), "IN", O_APPEND);
  await expect(writer.write(1, "too long")).rejects.toThrow("ENOSPC");
  await expect(writer.truncate(ROOT)).rejects.toThrow("ENOSYS");
  await expect(writer.chmod(ROOT, 0o777)).rejects.toThrow("ENOSYS");
  await expect(reader.write(1, "x")).rejects.toThrow("EROFS");
  expect([await reader.read(1), fs.statSync(path).mode]).toEqual(["INside", mode]);
});

describe("a guest cannot use up the host's", () => {
  it("descriptors, even with others that try the same", async () => {
    const budget = new Budget({ total: 300, least: 4, most: 80 });
    const grab = async () => {
      const guest = await connect({ descriptors: budget.share() });
      const file = await guest.find("folder", "file");
      for (let count = 0; ; count++) {
        const error = await guest.open(file).then(
          () => undefined,
          ({ message }) => message,
        );
        if (error) return { guest, count, error };
      }
    };
    const grabs = [];
    while (grabs.length < 20) grabs.push(await grab());
    expect(grabs.slice(0, 4).map(({ count }) => count)).toEqual([80, 60, 30, 15]);
    expect(grabs.at(-1)).toMatchObject({ count: 4, error: "ENFILE" });
    await expect(grabs[0].guest.list(ROOT, 1, 0)).rejects.toThrow("ENFILE");
    await Promise.all(grabs.map(({ guest }) => guest.server.close()));
    expect((await grab()).count).toBe(80);
  });

  it("memory, by padding the requests that carry its names", async () => {
    setFlagsFromString("--expose-gc");
    const collect = runInNewContext("gc");
    const [guest, padding] = [await connect(), Buffer.alloc(MAX_DATA, "x")];
    const used = () => {
      collect();
      return process.memoryUsage().heapUsed;
    };
    const before = used();
    for (let count = 0; count < 100; count++)
      await guest.ask(Opcode.mkdir, ROOT, u64(0o755), text(`a-name-that-is-long-${count}`), padding);
    expect(used() - before).toBeLessThan(10 << 20);
  });

  it("memory, by its names, but keeps its mount points, open files and folders", () => {
    let next = 2;
    const memory = new Budget({ total: 100 << 20, least: 0, most: 1 << 20 }).share();
    const [mountPoints, opened] = [[["app", "cache"]], []];
    const nodes = new Nodes({ newId: () => next++, mountPoints, openNodes: () => opened, saved: [], memory });
    const add = (parent, name, isFolder) =>
      nodes.idOf(parent, name, { ino: 1n, isDirectory: () => isFolder });
    const [old, working] = [add(ROOT, "old", false), add(ROOT, "working", true)];
    const cache = add(add(ROOT, "app", true), "cache", true);
    opened.push(add(add(ROOT, "logs", true), "log", false));
    for (let count = 0; count < 5000; count++) add(ROOT, `file-${count}`, false);
    expect(() => nodes.path(old)).toThrow("ESTALE");
    expect(nodes.path(working)).toEqual(["working"]);
    for (let count = 0; count < 5000; count++) add(ROOT, `folder-${count}`, true);
    expect([cache, ...opened].map((id) => nodes.path(id).join("/"))).toEqual(["app/cache", "logs/log"]);
    expect(nodes.save().length).toBeLessThan(3500);
  });
});
