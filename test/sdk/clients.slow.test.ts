import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { beforeAll, describe, expect, it } from "vitest";
import { Controller, ControllerError, Sandbox } from "../../sdk/typescript/index.js";
import { packagePath } from "../../store/package-root.js";
import { startForkd } from "../support/cli.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { startTestHub } from "../support/hub.js";
import { describeWithPeers, venvPython } from "../support/peers.js";
import { tempDir } from "../support/temp.js";
import { runProgram, startMcp } from "./clients.js";

const token = "a-token-for-the-sdk-tests";
let home, hubEnv, daemon, options, controller;

beforeAll(async () => {
  const hub = await startTestHub();
  hubEnv = { FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token };
  home = await probeHome();
  const tokenFile = join(tempDir(), "token");
  writeFileSync(tokenFile, token);
  daemon = await startTestDaemon(home, { args: ["--token-file", tokenFile], env: hubEnv, token });
  options = { baseUrl: `${daemon.url}//`, token, timeoutMs: 170_000 };
  controller = new Controller(options);
  await controller.push("probe", "admin/probe", { description: "A tiny guest" });
});

describe("the TypeScript SDK", () => {
  it("runs forkd 0.5's calls", async () => {
    const legacy = { perChildNetns: true, prewarm: true, liveFork: true, hugepages: false };
    const [first, second] = await controller.spawnSandboxes({ snapshotTag: "probe", n: 2, ...legacy });
    expect(await controller.getSandbox(first.id)).toMatchObject({
      snapshot_tag: "probe",
      memory_limit_mib: null,
    });
    expect(await controller.pingSandbox(second.id)).toMatchObject({ pong: true });
    const branch = await controller.branchSandbox(first.id, { tag: "kept", mode: "diff", diff: true });
    expect(branch).toMatchObject({ tag: "kept", status: "ready", branched_from: first.id });
    expect((await controller.listSnapshots()).map(({ tag }) => tag)).toContain("kept");
    await controller.deleteSnapshot("kept");
    expect((await controller.listSnapshots()).map(({ tag }) => tag)).not.toContain("kept");
    for (const { id } of [first, second]) await controller.killSandbox(id);
    expect(await controller.listSandboxes()).toEqual([]);
  });

  it("kills what it is told to dispose of, also after a failure", async () => {
    const failing = Sandbox.with({ ...options, snapshotTag: "probe" }, async (sandbox) => {
      {
        await using children = await sandbox.fork(3);
        await using _grandchild = (await children[0].fork())[0];
        expect(await controller.listSandboxes()).toHaveLength(5);
        await controller.killSandbox(children[1].id);
      }
      expect(await controller.listSandboxes()).toMatchObject([{ id: sandbox.id }]);
      throw new Error("the work failed");
    });
    await expect(failing).rejects.toThrow("the work failed");
    expect(await controller.listSandboxes()).toEqual([]);
  });

  it("maps inputs to sandboxes, a few at once and in order, whichever fail", async () => {
    const [counts, ended] = [[], []];
    const work = async (sandbox, number) => {
      counts.push((await controller.listSandboxes()).length);
      await expect.poll(() => counts.length, { timeout: 170_000 }).toBeGreaterThan(2);
      if (number === 0) throw new Error("zero");
      return (await sandbox.ping()).pong && -number;
    };
    const settings = { ...options, snapshotTag: "probe", jobs: 3, onResult: (_, index) => ended.push(index) };
    const results = await Sandbox.map(settings, new Set([3, 0, 2, 5, 4]), work);
    expect(results.map(({ value, reason }) => value ?? reason.message)).toEqual([-3, "zero", -2, -5, -4]);
    expect([Math.max(...counts), ended.sort()]).toEqual([3, [0, 1, 2, 3, 4]]);
    expect(await controller.listSandboxes()).toEqual([]);
  });

  it("ends a map at an abort or a wrong tag, and leaves no sandbox", async () => {
    const [aborter, inputs] = [new AbortController(), Array(500).fill("a")];
    const settings = { ...options, snapshotTag: "probe", signal: aborter.signal };
    await expect(
      Sandbox.map({ ...settings, snapshotTag: "absent", pull: "never" }, inputs, () => {}),
    ).rejects.toThrow("absent");
    await expect(Sandbox.map(settings, inputs, () => aborter.abort("enough"))).rejects.toBe("enough");
    expect(await controller.listSandboxes()).toEqual([]);
  });

  it("pushes and pulls with progress", async () => {
    await using sandbox = await Sandbox.create({ ...options, snapshotTag: "probe" });
    await sandbox.branch({ tag: "sent" });
    const [up, down] = [[], []];
    const pushed = await controller.push("sent", "admin/sent:v1", { onProgress: (event) => up.push(event) });
    const other = new Controller({
      ...options,
      baseUrl: (await startTestDaemon(tempDir(), { env: hubEnv })).url,
    });
    const pulled = await other.pull("admin/sent:v1", { onProgress: (event) => down.push(event) });
    expect(pulled.digest).toBe(pushed.digest);
    for (const events of [up, down])
      expect(events).toContainEqual(expect.objectContaining({ type: "progress" }));
    // Its name has slashes and colons.
    await other.deleteSnapshot(pulled.tag);
    expect(await other.listSnapshots()).toEqual([]);
  });

  it("carries the daemon's code and hint, and keeps names and the token to themselves", async () => {
    const error = await controller.getSandbox("../snapshots?x").catch((error) => error);
    expect(error).toBeInstanceOf(ControllerError);
    expect(error).toMatchObject({
      status: 404,
      code: "FORKD_NO_SUCH_SANDBOX",
      hint: expect.any(String),
      message: "there is no sandbox ../snapshots?x",
    });
    for (const id of ["", "..", undefined])
      await expect(controller.killSandbox(id)).rejects.toThrow(TypeError);
    const stranger = new Controller({ ...options, token: "wrong" });
    await expect(stranger.listSandboxes()).rejects.toMatchObject({ status: 401, code: "FORKD_UNAUTHORIZED" });
    expect(inspect(controller)).not.toContain(token);
  });

  it("hears a refusal that comes before an upload's end", async () => {
    const content = Buffer.alloc(20 << 20);
    const stranger = new Controller({ ...options, token: "wrong" });
    await expect(controller.files("sb-gone").write("a", content)).rejects.toMatchObject({ status: 404 });
    await expect(stranger.files("sb-gone").write("a", content)).rejects.toMatchObject({ status: 401 });
  });

  it("is `forkd/sdk`, and loads no native code", async () => {
    const code = 'console.log(Object.keys(await import("forkd/sdk")).join())';
    const { stdout } = await runProgram(process.execPath, ["--no-addons", "--input-type=module", "-e", code]);
    expect(stdout).toBe("Controller,ControllerError,Sandbox\n");
  });
});

it("maps every input in each SDK, though the daemon has room for fewer than `jobs`", async () => {
  const small = await startTestDaemon(home, {
    args: ["--max-sandboxes", "2", "--state", join(tempDir(), "state")],
  });
  const settings = { baseUrl: small.url, token: "", timeoutMs: 170_000, snapshotTag: "probe", jobs: 4 };
  const results = await Sandbox.map(settings, [0, 1, 2, 3, 4, 5], (_, number) => number);
  expect(results.map(({ value }) => value)).toEqual([0, 1, 2, 3, 4, 5]);
  const code = `import asyncio, forkd
print([each.value for each in forkd.Sandbox.map("probe", range(6), lambda _, n: n, jobs=4)])
mapping = forkd.AsyncSandbox.map("probe", range(6), lambda _, n: asyncio.sleep(0, n), jobs=4)
print([each.value for each in asyncio.run(mapping)])`;
  expect((await runProgram("python3", ["-c", code], small.clientEnv)).stdout).toBe(
    "[0, 1, 2, 3, 4, 5]\n".repeat(2),
  );
  await small.stop();
});

describe("the Python SDK", () => {
  it.each(["with_probe.py", "async_with_probe.py"])("drives the daemon in %s", async (file) => {
    const { stderr } = await runProgram("python3", [`test/sdk/python/${file}`], daemon.clientEnv);
    expect(stderr).toMatch(/Ran [1-9]\d* tests.*\n\nOK/);
  });

  describeWithPeers(["mypy"], "as a package", () => {
    it("builds a wheel that installs with its types and nothing else", async () => {
      const [wheels, target] = [tempDir(), tempDir()];
      const pip = (verb, ...args) => runProgram(venvPython, ["-m", "pip", verb, "--no-index", ...args]);
      await pip("wheel", "--no-build-isolation", "--wheel-dir", wheels, packagePath("sdk/python"));
      const [wheel] = readdirSync(wheels);
      expect(wheel).toMatch(/^forkd-.*-py3-none-any\.whl$/);
      await pip("install", "--target", target, join(wheels, wheel));
      expect(readdirSync(join(target, "forkd"))).toContain("py.typed");
      const code = "import forkd; print(forkd.__file__)";
      const { stdout } = await runProgram(venvPython, ["-S", "-c", code], { PYTHONPATH: target });
      expect(stdout).toContain(target);
    });
  });
});

describe("forkd mcp", () => {
  it("searches, pulls, forks and branches with nothing else started", async () => {
    const { client, ok, failure } = await startMcp({ ...hubEnv, FORKD_HOME: tempDir() });
    expect((await client.listTools()).tools.map(({ name }) => name).sort()).toEqual([
      "branch_sandbox",
      "create_snapshot",
      "eval_code",
      "exec_command",
      "fork_sandbox",
      "get_sandbox",
      "kill_sandbox",
      "list_sandboxes",
      "list_snapshots",
      "ping_sandbox",
      "preview_port",
      "pull_snapshot",
      "read_file",
      "search_hub",
      "spawn_sandboxes",
      "wait_for_text",
      "write_file",
    ]);
    expect(await ok("search_hub", { query: "tiny" })).toMatchObject({
      repositories: [{ name: "admin/probe" }],
    });
    const progress = [];
    await ok(
      "pull_snapshot",
      { reference: "admin/probe", tag: "mine" },
      { onprogress: (event) => progress.push(event) },
    );
    expect(progress).not.toEqual([]);
    const [info] = await ok("spawn_sandboxes", { snapshot_tag: "mine", per_child_netns: true });
    expect(info.memory_limit_mib).toBeNull();
    const sandbox_id = info.id;
    expect(await ok("ping_sandbox", { sandbox_id })).toMatchObject({ pong: true });
    expect((await ok("preview_port", { sandbox_id, port: 80 })).url).toContain(`//80-${sandbox_id}.`);
    expect(await ok("fork_sandbox", { sandbox_id, n: 2 })).toHaveLength(2);
    const { tag } = await ok("branch_sandbox", { sandbox_id, tag: null, mode: null, diff: true });
    expect(await ok("list_snapshots", {})).toContainEqual(expect.objectContaining({ tag, status: "ready" }));
    expect(await ok("kill_sandbox", { sandbox_id })).toEqual({ id: sandbox_id, killed: true });
    expect(await ok("list_sandboxes", {})).toHaveLength(2);
    expect(await failure("get_sandbox", { sandbox_id })).toMatchObject({
      error: expect.stringContaining("it was killed"),
      code: "FORKD_NO_SUCH_SANDBOX",
      hint: expect.any(String),
    });
    const rootfs = join(tempDir(), "absent.ext4");
    expect((await failure("create_snapshot", { tag: "new", rootfs, tap: null })).error).toContain(rootfs);
  });

  it("uses the daemon at FORKD_URL, and leaves its sandboxes running", async () => {
    const { client, ok } = await startMcp(daemon.clientEnv);
    const [{ id }] = await ok("spawn_sandboxes", { snapshot_tag: "probe" });
    await client.close();
    expect(await controller.pingSandbox(id)).toMatchObject({ pong: true });
    await controller.killSandbox(id);
  });

  it("ends with its input, and leaves nothing, beside a daemon on the same store", async () => {
    const TMPDIR = tempDir();
    const child = startForkd(["mcp"], { ...hubEnv, FORKD_HOME: home, TMPDIR });
    const closed = once(child, "close");
    const params = { name: "spawn_sandboxes", arguments: { snapshot_tag: "probe" } };
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })}\n`);
    const [line] = await once(child.stdout, "data");
    expect(String(line)).toContain("running");
    child.stdin.end();
    expect(await closed).toEqual([0, null]);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });
});
