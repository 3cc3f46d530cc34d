import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { Sandbox as CodeSandbox } from "@e2b/code-interpreter";
import {
  AuthenticationError,
  FileNotFoundError,
  InvalidArgumentError,
  Sandbox,
  TimeoutError,
  Volume,
} from "e2b";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { packagePath } from "../../../store/package-root.js";
import { linuxHome } from "../../support/guests.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers, venvPython } from "../../support/peers.js";
import { startForE2b } from "./daemon.js";
import { matplotlibTar } from "./matplotlib.js";

const CLOSED = { allowInternetAccess: false, timeoutMs: 1_200_000, requestTimeoutMs: 300_000 };
const LONG_TIMEOUT = { timeout: 120_000, interval: 200 };
let daemon;

const create = (options = {}) => Sandbox.create({ ...CLOSED, ...options });
const start = (box, command, options = {}) => box.commands.run(command, { timeoutMs: 0, ...options });
const run = async (box, command, options = {}) => (await start(box, command, options)).stdout;
const tokenOf = (box) => daemon.services.sandboxes.get(box.sandboxId).token;

beforeAll(async () => {
  const hub = await startTestHub();
  daemon = await startForE2b({ home: linuxHome(), hub: hub.url, token: hub.token });
});
afterEach(async () => {
  const { sandboxes } = daemon.services;
  await Promise.allSettled(sandboxes.list().map(({ id }) => sandboxes.kill(id)));
});
afterAll(() => daemon?.stop({ drainMs: 0 }));

describe("npm's e2b", () => {
  it("runs commands, with their output, status, environment, folder and user", async () => {
    const box = await create({ envs: { A: "sandbox", B: "sandbox" } });
    expect(await run(box, 'echo "$A $B $PWD"', { envs: { B: "cømmand" }, cwd: "/etc" })).toBe(
      "sandbox cømmand /etc\n",
    );
    await expect(run(box, "echo no >&2; exit 3")).rejects.toMatchObject({ exitCode: 3, stderr: "no\n" });
    expect(await run(box, "id -un", { user: "nobody" })).toBe("nobody\n");
    await expect(run(box, "true", { user: "ghost" })).rejects.toThrow("no user ghost");
    await expect(run(box, "true", { cwd: "/missing" })).rejects.toThrow(InvalidArgumentError);
    await box.files.remove("/bin/bash");
    expect(await run(box, "echo $0 $PWD", { cwd: "~" })).toBe("/bin/sh /root\n");
  });

  it("gives any snapshot the account user, whose file calls no permission stops", async () => {
    const box = await create();
    const asUser = { user: "user" };
    expect(await run(box, "sudo -E echo $E2B_SANDBOX_ID", { cwd: "/home/user" })).toBe(`${box.sandboxId}\n`);
    await box.files.write("/root/new/x", "text", asUser);
    await box.files.rename("/root/new/x", "y", asUser);
    expect(await box.files.getInfo("/root/new", asUser)).toMatchObject({ owner: "user", group: "user" });
    expect(await run(box, "echo $USER $PWD $(<y) >>y && cat y", asUser)).toBe("textuser /home/user text\n");

    const [sample] = await box.getMetrics();
    expect(sample.memUsed).toBeGreaterThan(1 << 20);
    expect([sample.memUsed < sample.memTotal, sample.diskUsed < sample.diskTotal]).toEqual([true, true]);
    expect(await box.getMetrics({ end: new Date(1e12) })).toEqual([]);
  });

  it("shares a volume between a sandbox and the calls that need none", async () => {
    const volume = await Volume.create("shared");
    await volume.writeFile("/in", "from outside");
    const box = await create({ volumeMounts: { "/mnt/data": volume } });
    await box.files.write("/mnt/data/d/out", await box.files.read("/mnt/data/in"), { user: "user" });
    expect(await volume.readFile("/d/out")).toBe("from outside");
  });

  it("streams a background command, which outlives a disconnect and is found again by its pid", async () => {
    const box = await create();
    const seen = [];
    const onStdout = (data) => void seen.push(data);
    const first = await start(box, "echo ready; cat", { background: true, stdin: true, onStdout });
    await expect.poll(() => seen.join(""), LONG_TIMEOUT).toBe("ready\n");
    await first.disconnect();
    expect(await box.commands.list()).toMatchObject([{ pid: first.pid, cmd: "/bin/bash" }]);
    const second = await box.commands.connect(first.pid, { timeoutMs: 0 });
    await box.commands.sendStdin(first.pid, "later");
    await box.commands.closeStdin(first.pid);
    expect((await second.wait()).stdout).toBe("later");

    const sleeper = await start(box, "sleep 3000", { background: true });
    expect(await sleeper.kill()).toBe(true);
    await expect(sleeper.wait()).rejects.toMatchObject({ exitCode: -1 });
    expect(await sleeper.kill()).toBe(false);
  });

  it("kills all that a command started at its timeout", async () => {
    const box = await create();
    // An overloaded guest may need longer than the limit to start the child.
    for (let timeoutMs = 1000; !(await box.files.exists("/tmp/started")); timeoutMs *= 2) {
      const command = "sleep 3000 & ln -s $! /tmp/started; wait";
      await expect(run(box, command, { timeoutMs })).rejects.toThrow(TimeoutError);
      await expect.poll(() => box.commands.list(), LONG_TIMEOUT).toEqual([]);
    }
    const { symlinkTarget: pid } = await box.files.getInfo("/tmp/started");
    expect(pid).toMatch(/^\d+$/);
    await expect.poll(() => box.files.exists(`/proc/${pid}`), LONG_TIMEOUT).toBe(false);
  });

  it("gives a terminal that can be resized", async () => {
    const box = await create();
    const pieces = [];
    const screen = () => Buffer.concat(pieces).toString();
    const onData = (data) => void pieces.push(data);
    const terminal = await box.pty.create({ cols: 80, rows: 24, onData, timeoutMs: 0 });
    await box.pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
    await expect.poll(screen, LONG_TIMEOUT).toContain("24 80");
    await box.pty.resize(terminal.pid, { cols: 132, rows: 50 });
    await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
    await terminal.wait();
    expect(screen()).toContain("50 132");
  });

  it("writes, reads, lists, moves and removes files", async () => {
    const { files } = await create();
    const bytes = randomBytes(1 << 20);
    expect(await files.write("w/é b.bin", new Blob([bytes]))).toMatchObject({
      name: "é b.bin",
      path: "/root/w/é b.bin",
    });
    await files.write("w/zipped", new Blob([bytes]).stream(), { gzip: true });
    for (const path of ["/root/w/é b.bin", "~/w/zipped"])
      expect(bytes.equals(await files.read(path, { format: "bytes" }))).toBe(true);
    await files.write([
      { path: "w/d/empty", data: "" },
      { path: "w/d/ü", data: "text" },
    ]);
    expect([await files.read("w/d/empty"), await files.read("w/d/ü")]).toEqual(["", "text"]);
    expect((await files.list("w")).map(({ name }) => name)).toEqual(["d", "zipped", "é b.bin"]);
    expect(await files.list("w", { depth: 2 })).toHaveLength(5);
    expect(await files.rename("w/d/ü", "/new/place")).toMatchObject({
      ...{ path: "/new/place", type: "file", size: 4 },
      ...{ mode: 0o644, permissions: "-rw-r--r--", owner: "root", group: "root" },
    });
    expect([await files.makeDir("/a/b"), await files.makeDir("/a/b")]).toEqual([true, false]);
    await expect(files.remove("")).rejects.toThrow("a path is needed");
    await files.remove("w");
    await files.remove("w");
    expect([await files.exists("w"), await files.exists("/a/b")]).toEqual([false, true]);
    await expect(files.read("w")).rejects.toThrow(FileNotFoundError);
    await expect(files.read("/a")).rejects.toThrow(InvalidArgumentError);
    await expect(files.write("/a", "x")).rejects.toThrow("directory");
    await expect(files.write("/a/b/x", "", { user: "nobody" })).rejects.toThrow("Permission denied");
    await expect(files.exists("/", { user: "ghost" })).rejects.toThrow(AuthenticationError);
  });

  it("watches a folder and the folders made in it", async () => {
    const box = await create();
    const events = [];
    const note = ({ type, name }) => void events.push(`${type} ${name}`);
    await expect(box.files.watchDir("/etc/passwd", note, { timeoutMs: 0 })).rejects.toThrow(
      "Not a directory",
    );
    const watcher = await box.files.watchDir("/tmp", note, { recursive: true, timeoutMs: 0 });
    await box.files.write("/tmp/d/x", "1");
    await expect.poll(() => events, LONG_TIMEOUT).toContain("create d/x");
    await box.files.remove("/tmp/d/x");
    await expect.poll(() => events, LONG_TIMEOUT).toContain("remove d/x");
    expect(await box.commands.list()).toEqual([]);
    await watcher.stop();
  });

  it("opens a sandbox to its own token and signatures only", async () => {
    const [one, other] = await Promise.all([create(), create()]);
    await one.files.write("/who", "one");
    await other.files.write("/who", "other");
    const read = (headers) => fetch(`${daemon.url}/files?path=/who`, { headers });
    expect(await (await read({ "X-Access-Token": tokenOf(other) })).text()).toBe("other");
    const crossed = { "E2b-Sandbox-Id": one.sandboxId, "X-Access-Token": tokenOf(other) };
    for (const headers of [crossed, { "E2b-Sandbox-Id": one.sandboxId }, {}])
      expect((await read(headers)).status).toBe(401);
    for (const path of ["/process.Process/Start", "/filesystem.Filesystem/Stat", "/execute", "/contexts"])
      expect((await fetch(daemon.url + path, { method: "POST", headers: crossed })).status).toBe(401);
    await expect(Sandbox.getInfo(one.sandboxId, { apiKey: tokenOf(one) })).rejects.toThrow(
      AuthenticationError,
    );

    const url = await one.downloadUrl("/who", { useSignatureExpiration: 1000 });
    expect(await (await fetch(url)).text()).toBe("one");
    expect((await fetch(url.replace("who", "etc"))).status).toBe(401);
    expect((await fetch(url, { method: "POST", body: "x" })).status).toBe(401);
    expect((await fetch(await one.downloadUrl("/who", { useSignatureExpiration: -10 }))).status).toBe(401);
    const body = new FormData();
    body.append("file", new Blob(["signed"]), "/elsewhere");
    const target = await one.uploadUrl("/up");
    expect((await fetch(target, { method: "POST", body })).status).toBe(200);
    expect([await one.files.read("/up"), await one.files.exists("/elsewhere")]).toEqual(["signed", false]);
    const withField = new FormData();
    withField.append("file", "a field");
    const asCurl = { "Content-Type": "application/x-www-form-urlencoded" };
    for (const [sent, content] of [
      [{ body: withField }, "a field"],
      [{ body: new URLSearchParams({ file: "a & ü" }) }, "a & ü"],
      [{ body: "file=a+b\n", headers: asCurl }, "file=a+b\n"],
    ]) {
      await fetch(target, { method: "POST", ...sent });
      expect(await one.files.read("/up")).toBe(content);
    }
    const cut = '--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\nhalf';
    for (const headers of [
      { "Content-Type": "multipart/form-data; boundary=b" },
      { "Content-Encoding": "gzip" },
    ])
      expect((await fetch(target, { method: "POST", body: cut, headers })).status).toBe(400);
  });

  it("keeps files, processes, id and token through five pauses", async () => {
    const box = await create();
    const { pid } = await start(box, "cat", { background: true, stdin: true });
    for (let round = 0; round < 5; round++) {
      await box.files.write(`/rounds/${round}`, `round ${round}`);
      expect([await box.pause(), await box.pause(), await box.isRunning()]).toEqual([true, false, false]);
      expect((await box.getInfo()).state).toBe("paused");
      await Promise.all([box.connect(), box.connect()]);
    }
    expect(await run(box, "cat /rounds/*")).toBe("round 0round 1round 2round 3round 4");
    const cat = await box.commands.connect(pid, { timeoutMs: 0 });
    await box.commands.sendStdin(pid, "alive");
    await box.commands.closeStdin(pid);
    expect((await cat.wait()).stdout).toBe("alive");
  });

  it("ends or pauses a sandbox at its timeout", async () => {
    const [ending, pausing] = await Promise.all([create(), create({ lifecycle: { onTimeout: "pause" } })]);
    await Promise.all([ending.setTimeout(1000), pausing.setTimeout(1000)]);
    await expect.poll(() => ending.isRunning(), LONG_TIMEOUT).toBe(false);
    await expect.poll(() => ending.kill(), LONG_TIMEOUT).toBe(false);
    await expect.poll(async () => (await pausing.getInfo()).state, LONG_TIMEOUT).toBe("paused");
    await pausing.connect({ timeoutMs: 3_000_000 });
    await pausing.connect({ timeoutMs: 1000 });
    expect((await pausing.getInfo()).endAt - Date.now()).toBeGreaterThan(2_000_000);
  });

  it("forks, snapshots and lists, and fetches a template from the hub", async () => {
    const source = await create({ metadata: { "a b&c": "50% = ü" } });
    await source.files.write("/state", "before");
    const children = await source.fork({ count: 2, timeoutMs: 1_200_000 });
    await children[0].files.write("/state", "changed");
    const family = [source, ...children];
    expect(await Promise.all(family.map(({ files }) => files.read("/state")))).toEqual([
      "before",
      "changed",
      "before",
    ]);
    expect(new Set(family.map(tokenOf)).size).toBe(3);

    await source.createSnapshot({ name: "step" });
    expect(await children[0].createSnapshot({ name: "step" })).toMatchObject({ snapshotId: "step" });
    await expect(source.createSnapshot({ name: "py-base" })).rejects.toThrow("exists already");
    expect(await children[0].listSnapshots().nextItems()).toMatchObject([{ snapshotId: "step" }]);
    await daemon.services.snapshots.push({ tag: "step", reference: "admin/step:v1" });
    expect([await Sandbox.deleteSnapshot("step"), await Sandbox.deleteSnapshot("step")]).toEqual([
      true,
      false,
    ]);
    const fetched = await Sandbox.create("admin/step:v1", CLOSED);
    expect(await fetched.files.read("/state")).toBe("changed");

    const listed = [];
    for (
      const pages = Sandbox.list({ query: { metadata: { "a b&c": "50% = ü" } }, limit: 2 });
      pages.hasNext;
    )
      for (const { sandboxId } of await pages.nextItems())
        listed.push([sandboxId, await Sandbox.kill(sandboxId)]);
    expect(listed.sort()).toEqual(family.map(({ sandboxId }) => [sandboxId, true]).sort());
    expect(await fetched.isRunning()).toBe(true);
  });

  it("passes HTTP to a server in the sandbox, for the holder of its token", async () => {
    const box = await create();
    const server = `import socket
listener = socket.create_server(("", 3000))
while True:
    peer = listener.accept()[0]
    peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + peer.recv(9999))
    peer.close()`;
    await box.files.write("/echo.py", server);
    const ask = async (port, headers) => {
      const request = get(`${daemon.url}/health?a=1`, {
        headers: { Host: box.getHost(port), ...headers },
        agent: false,
      });
      const [answer] = await once(request, "response");
      return `${answer.statusCode} ${await text(answer)}`;
    };
    const token = { "E2B-Traffic-Access-Token": box.trafficAccessToken };
    expect(await ask(3000, token)).toMatch(/^502.*port is not open/);
    await start(box, "python3 /echo.py", { background: true });
    await expect.poll(() => ask(3000, token), LONG_TIMEOUT).toMatch(/^200 GET \/health\?a=1 /);
    expect(await ask(3000, token)).not.toContain(box.trafficAccessToken);
    expect(await ask(3000, {})).toMatch(/^401/);
  });
});

describe("npm's code interpreter", () => {
  it("gives results, output and errors, from variables that last", async () => {
    const box = await CodeSandbox.create("py-base", { ...CLOSED, envs: { A: "sandbox" } });
    const cell = (code, options = {}) => box.runCode(code, { timeoutMs: 0, ...options });
    const first = await cell(
      "import os, sys\nx = '😀\\\\'\nprint(x, file=sys.stderr)\ndisplay({'k': 1})\n!echo shell\nlen(x)",
    );
    expect([first.logs.stdout.join(""), first.logs.stderr.join(""), first.text]).toEqual([
      "shell\n",
      "😀\\\n",
      "2",
    ]);
    expect(first.results[0].json).toEqual({ k: 1 });
    expect((await cell("y = 1")).results).toEqual([]);
    expect((await cell("os.environ['A']", { envs: { A: "cell" } })).text).toBe("'cell'");
    expect((await cell("os.environ['A']")).text).toBe("'sandbox'");
    expect((await cell("async def f(): return y\nawait f()")).text).toBe("1");
    expect((await cell("'z' * 1_500_000")).text).toHaveLength(1_500_002);
    const { error } = await cell("def fail():\n  raise KeyError('k')\nfail()");
    expect(error).toMatchObject({
      name: "KeyError",
      value: "'k'",
      traceback: expect.stringContaining("raise KeyError('k')"),
    });
    expect((await cell("1 +")).error.name).toBe("SyntaxError");
    await expect(cell("1", { language: "r" })).rejects.toThrow(/400|cells are in/);
    await expect(cell("1", { language: "js" })).rejects.toThrow(/400|cannot evaluate/);
    expect((await cell("echo $A", { language: "bash" })).logs.stdout).toEqual(["sandbox\n"]);

    const context = await box.createCodeContext({ cwd: "/tmp" });
    await cell("y = 2", { context });
    expect([(await cell("y", { context })).text, (await cell("y")).text]).toEqual(["2", "1"]);
    await box.restartCodeContext(context);
    expect((await cell("y", { context })).error.name).toBe("NameError");
    expect(await box.listCodeContexts()).toMatchObject([
      { id: "default" },
      { id: "bash" },
      { id: context.id, cwd: "/tmp" },
    ]);
  });

  it("streams output, and interrupts a cell whose client has gone", async () => {
    const box = await CodeSandbox.create("py-base", CLOSED);
    const code = "import time\nprint('started')\nwhile True: time.sleep(0.1)";
    const headers = { "X-Access-Token": tokenOf(box) };
    const answer = await fetch(`${daemon.url}/execute`, {
      method: "POST",
      headers,
      body: JSON.stringify({ code }),
    });
    const reader = answer.body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toContain("started");
    await reader.cancel();
    expect((await box.runCode("6 * 7", { timeoutMs: 0 })).text).toBe("42");
  });
});

describeWithPeers(["mypy"], "with the Python packages", () => {
  it.each(["commands_and_files", "lifecycle", "asynchronous", "code_interpreter"])(
    "PyPI's clients pass %s",
    async (name) => {
      const script = packagePath("test/daemon/e2b/clients.py");
      const { stdout } = await promisify(execFile)(venvPython, [script, name], { timeout: 500_000 });
      expect(stdout).toBe("passed\n");
    },
  );

  it("a cell gives a matplotlib picture", async () => {
    const box = await CodeSandbox.create(CLOSED);
    const { text: version } = await box.runCode(
      "import sys; sys.path.append('/opt'); '%d.%d' % sys.version_info[:2]",
      { timeoutMs: 0 },
    );
    await box.files.write("/tmp/m.tar", new Blob([matplotlibTar(version.slice(1, -1))]));
    await run(box, "tar -xf /tmp/m.tar -C /opt");
    const code =
      "import matplotlib.pyplot as plt\nplt.figure(figsize=(3, 1)); plt.plot([1, 3, 2]); plt.show()\nplt.close()";
    const { results, error } = await box.runCode(code, { timeoutMs: 0 });
    expect(error).toBeUndefined();
    expect(results).toHaveLength(1);
    const png = Buffer.from(results[0].png, "base64");
    expect(png.toString("latin1", 1, 4)).toBe("PNG");
    expect(png.readUInt32BE(16)).toBeGreaterThan(2 * png.readUInt32BE(20));
  });
});
