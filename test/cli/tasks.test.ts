import { constants, existsSync, lstatSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { beforeAll, describe, expect, it, vi } from "vitest";
import { collect } from "../../cli/tasks/collect.js";
import { planTasks } from "../../cli/tasks/plan-tasks.js";
import { readInputs } from "../../cli/tasks/read-inputs.js";
import { Results } from "../../cli/tasks/results.js";
import { forkEach } from "../../runtime/vm/fork-each.js";
import { ForkdError } from "../../schemas/errors.js";
import { forkd, forkdOk } from "../support/cli.js";
import { openEngine, probeHome } from "../support/guests.js";
import { tempDir } from "../support/temp.js";

let home;
beforeAll(async () => {
  home = await probeHome();
});

function saved(content) {
  const path = join(tempDir(), "inputs.txt");
  writeFileSync(path, content);
  return path;
}

describe("a file of inputs", () => {
  const lines = ["a", " $(é) '🙂\"\t", "", "last"];
  const windows = `\ufeff${lines.join("\r\n")}\r\n`;

  it.each([
    ["no last newline", lines.join("\n")],
    ["blank lines at its end", `${lines.join("\n")}\n\n  \n`],
    ["a byte-order mark and CRLF", windows],
    ["UTF-16", Buffer.from(windows, "utf16le")],
    ["CR", lines.join("\r")],
  ])("gives the same lines with %s", async (_, content) => {
    expect(await readInputs(saved(content))).toEqual(lines);
  });

  it.each([
    ["\r\n", "has no lines"],
    [Buffer.from("café", "latin1"), "is not text in UTF-8"],
    [`a\n${"é".repeat(65_530)}`, "line 2 of"],
    ["a\n".repeat(100_001), "more than 100000 lines"],
    [`a${"\n".repeat(300_000)}b`, "more than 100000 lines"],
  ])("is refused with the cause (%#)", async (content, message) => {
    await expect(readInputs(saved(content))).rejects.toThrow(message);
  });
});

describe("forkd fork", () => {
  it("reports a child for each line, in order", async () => {
    const input = Array.from({ length: 12 }, (_, index) => `line ${index}`);
    const args = ["fork", "--tag", "probe", "--inputs", "-", "--jobs", "3", "--json"];
    const { json, stderr } = await forkdOk(args, { FORKD_HOME: home }, { input: input.join("\n") });
    expect(json.children).toMatchObject(input.map((input, index) => ({ index, input, exit_code: 0 })));
    expect(new Set(json.children.map(({ id }) => id)).size).toBe(12);
    expect(stderr).toContain("12 of 12 children succeeded");
  });

  it.each([
    [["--inputs", "a", "-n", "2"], "cannot be used with"],
    [["-i", "--eval", "1"], "cannot be used with"],
    [["-i", "--inputs", "-", "--", "cat"], "would read standard input"],
    [["--collect", "out:results"], "the guest's whole path first"],
    [["-n", "3", "--jobs", "2", "--settle-secs", "1"], "only 2 exist at once"],
  ])("refuses %j before it looks for the snapshot", async (flags, message) => {
    const result = await forkd(["fork", "--tag", "absent", "--pull", "never", ...flags], {
      FORKD_HOME: home,
    });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});

it("has only `jobs` children at once, and goes on after a crash, a failed start and the loss of the tag", async () => {
  const engine = await openEngine(await probeHome());
  const forkTemplate = engine.forkTemplate.bind(engine);
  let [forks, live, most] = [0, 0, 0];
  vi.spyOn(engine, "forkTemplate").mockImplementation(async (template, n, options) => {
    if (++forks === 5) throw new ForkdError("FORKD_MONITOR_FAILED", "no memory");
    live += n;
    most = Math.max(most, live);
    const vms = await forkTemplate(template, n, options);
    for (const vm of vms) vm.ended.then(() => live--);
    return vms;
  });
  const [done, failed] = [[], []];
  await forkEach(engine, "probe", {
    count: 200,
    jobs: 8,
    pull: "never",
    onPrepared() {},
    onStarted() {},
    async work(vm, index) {
      await vm.ping();
      if (index === 3) await vm.kill();
      if (index === 20) await forkdOk(["rmi", "probe"], { FORKD_HOME: engine.store.home });
      // As when the cache needs room, which unloads a template that is not held.
      if (index === 100) await Promise.all([...engine.store.cache.releasers].map((release) => release()));
      done.push(index);
    },
    onFailure: (_, index) => failed.push(index),
  });
  await engine.close();
  expect([most, failed.length]).toEqual([8, 1]);
  expect([...done, ...failed].sort((a, b) => a - b)).toEqual([...Array(200).keys()]);
});

it("starts no further child while too much output waits for a slow one", async () => {
  const results = new Results(19, false, ({ print }) => print());
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const stdout = `${"x".repeat(16 << 20)}\n`;
  const hasRoom = () => Promise.race([results.room().then(() => true), setImmediate(false)]);
  for (let index = 1; index <= 16; index++) {
    expect(await hasRoom()).toBe(true);
    results.add({ index, id: "", exit_code: 0, stdout });
  }
  const waiting = results.room();
  expect(await hasRoom()).toBe(false);
  results.add({ index: 0, id: "", exit_code: 0 });
  await waiting;
  expect(write).toHaveBeenCalledTimes(16);
  write.mockRestore();
});

describe("collecting from a guest that lies", () => {
  const { S_IFREG, S_IFDIR, S_IFLNK } = constants;
  const entry = (name, mode, more) => ({ name, mode, size: 1, mtimeMs: 0, target: "", ...more });
  const guest = (list, read = () => [Buffer.from("x")]) => ({
    stat: async (path) => entry(path, S_IFDIR),
    list,
    read,
  });
  const from = (files, folder = tempDir()) => collect(files, { path: "/out", folder }, 7, 1000);

  it("makes no symbolic link, and no file that its owner cannot read or that others can change", async () => {
    const [outside, folder] = [tempDir(), tempDir()];
    const top = [entry("a", S_IFLNK, { target: outside }), entry("a", S_IFDIR)];
    const list = (path) => (path === "/out" ? top : [entry("b", S_IFREG | 0o6177, { mtimeMs: 1e22 })]);
    expect(await from(guest(list), folder)).toMatchObject({ files: 1, bytes: 1, skipped: ["/out/a"] });
    expect(readdirSync(outside)).toEqual([]);
    expect(readFileSync(join(folder, "7/a/b"), "utf8")).toBe("x");
    expect(lstatSync(join(folder, "7/a/b")).mode & 0o7622).toBe(0o600);
  });

  it("takes no name that leads elsewhere", async () => {
    const folder = tempDir();
    const files = guest(() => [entry("../../escaped", S_IFREG)]);
    await expect(from(files, join(folder, "results"))).rejects.toThrow("no proper name");
    expect(existsSync(join(folder, "escaped"))).toBe(false);
  });

  it("keeps the other files beside a name that is not UTF-8, and lists only so many skipped ones", async () => {
    const links = Array.from({ length: 500 }, (_, index) => entry(`link${index}`, S_IFLNK));
    const collected = await from(guest(() => [entry("caf\uFFFD", S_IFREG), entry("a", S_IFREG), ...links]));
    expect(collected).toMatchObject({ files: 1, skipped_count: 501, skipped: { length: 100 } });
    await expect(from(guest(() => [entry("a".repeat(256), S_IFLNK)]))).rejects.toThrow("no proper name");
  });

  it("kills a child that keeps its files back beyond the time limit", async () => {
    const flags = { n: 1, timeoutSecs: 0.01, collect: [{ path: "/out", folder: tempDir() }] };
    const vm = { id: "a", network: { ports: [] } };
    vm.files = () => new Promise((_, reject) => Object.assign(vm, { kill: reject }));
    const report = await (await planTasks([], flags)).run(vm, 0);
    expect(report).toMatchObject({ exit_code: 1, error: expect.stringContaining("time limit") });
  });

  it("stops at a file, a listing or a depth that has no end", async () => {
    function* endless(item) {
      for (;;) yield item;
    }
    const [file, folder] = [entry("a", S_IFREG), entry("a".repeat(200), S_IFDIR)];
    const listing = (item) => () => [item];
    await expect(from(guest(listing(file), () => endless(Buffer.alloc(99))))).rejects.toThrow("child's disk");
    await expect(from(guest(listing({ ...file, size: 2 ** 40 })))).rejects.toThrow("child's disk");
    await expect(from(guest(() => endless(folder)))).rejects.toThrow("100000 entries");
    await expect(from(guest(listing(folder)))).rejects.toThrow("ENAMETOOLONG");
  });
});
