import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { logsOf, statsOf } from "../../daemon/sandboxes/describe.js";
import { GATEWAY, SYN, tcp } from "../runtime/network/frames.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { descendantsOf, statusOf } from "../support/processes.js";
import { until } from "../support/services.js";
import { ADDRESS, ask, open, probe } from "./services.js";

it("keeps id, token, memory and disk through five pauses, a prune and a restart each", async () => {
  const home = await probeHome();
  let services = await open(home);
  const [{ id, token }] = await services.sandboxes.spawn(probe);
  for (let round = 1; round <= 5; round++) {
    await ask(services.sandboxes.get(id), "store", ADDRESS + round * 4096, round);
    await ask(services.sandboxes.get(id), "writeDisk", round * 8, round);
    await expect((await services.sandboxes.pause(id)).ping()).rejects.toThrow("is paused");
    await expect(services.snapshots.delete(`paused-${id}`)).rejects.toThrow("holds the state");
    await services.close();
    await services.engine.store.prune();
    services = await open(home);
    const sandbox = await services.sandboxes.resume(id);
    await services.engine.store.prune();
    expect(sandbox.token).toBe(token);
    for (let earlier = 1; earlier <= round; earlier++) {
      expect([
        await ask(sandbox, "load", ADDRESS + earlier * 4096),
        await ask(sandbox, "readDisk", earlier * 8),
      ]).toEqual([earlier, earlier]);
    }
  }
});

it("leaves a workspace running, and its old state whole, when a suspension fails", async () => {
  const { workspaces, sandboxes, engine } = await open();
  const live = () => sandboxes.get(workspaces.get("w").live_sandbox_id);
  await workspaces.create({ name: "w", ...probe });
  await workspaces.suspend("w");
  await workspaces.resume("w");
  const before = await engine.store.getTag("ws-w-state");
  await ask(live(), "store", ADDRESS, 7);
  vi.spyOn(engine.store, "setTag").mockRejectedValueOnce(new Error("the disk is full"));
  await expect(workspaces.suspend("w")).rejects.toThrow("full");
  expect(await engine.store.getTag("ws-w-state")).toEqual(before);
  await workspaces.suspend("w");
  await workspaces.resume("w");
  expect(await ask(live(), "load", ADDRESS)).toBe(7);
});

it("keeps the state of another daemon's workspace in the same store", async () => {
  const home = await probeHome();
  const [owner, other] = [await open(home), await open(home, { state: join(home, "other.json") })];
  await owner.workspaces.create({ name: "w", ...probe });
  await owner.workspaces.suspend("w");
  await expect(other.snapshots.delete("ws-w-state")).rejects.toMatchObject({ code: "FORKD_IN_USE" });
  await expect(other.workspaces.create({ name: "w", ...probe })).rejects.toThrow("exists already");
  await other.snapshots.delete("probe", { cascade: true });
  expect(await owner.workspaces.resume("w")).toMatchObject({ status: "running" });
});

it("logs what a sandbox may not reach", async () => {
  const { sandboxes, log } = await open();
  const warn = vi.spyOn(log, "warn");
  const [{ id, launched }] = await sandboxes.spawn({ ...probe, network: { mode: "none" } });
  launched.vm.agent.monitor.onPacket(tcp(GATEWAY, 80, SYN));
  expect(warn).toHaveBeenCalledWith({ sandbox: id }, expect.stringContaining("may not reach host:80"));
});

it("lists a branch that nobody waits for as writing, and then as failed", async () => {
  const { sandboxes, branch, snapshots, engine } = await open(undefined, { branchConcurrency: 1 });
  const [{ id }] = await sandboxes.spawn(probe);
  let fail;
  vi.spyOn(engine.store, "setTag").mockImplementationOnce(
    () =>
      new Promise((_, reject) => {
        fail = reject;
      }),
  );
  await branch(id, { tag: "twig", mode: "live", wait: false });
  await expect(sandboxes.spawn({ snapshot_tag: "twig" })).rejects.toThrow("still being written");
  await expect(branch(id, {})).rejects.toMatchObject({ code: "FORKD_BUSY" });
  (await until(() => fail))(new Error("the disk is full"));
  await until(async () => (await snapshots.get("twig")).warning === "the disk is full");
  expect((await snapshots.list()).map(({ status }) => status)).toEqual(["ready", "failed"]);
});

it("collects the expired and the forgotten, but not what is in use", async () => {
  const { sandboxes, workspaces } = await open(undefined, { idleTimeoutMs: 1000 });
  const [busy] = await sandboxes.spawn(probe);
  let isDone = false;
  const using = busy.use(() => until(() => isDone));
  const [lasting] = await sandboxes.spawn({ ...probe, ttl_secs: 1000 });
  const [forgotten] = await sandboxes.spawn(probe);
  const [brief] = await sandboxes.spawn({ ...probe, ttl_secs: 0.1 });
  const [pausing] = await sandboxes.spawn({ ...probe, ttl_secs: 0.1, on_timeout: "pause" });
  await workspaces.create({ name: "w", ...probe });
  await until(() => sandboxes.list().length === 3 && !pausing.isRunning);
  expect(sandboxes.list()).toEqual([busy, lasting, pausing]);
  expect(() => sandboxes.get(forgotten.id)).toThrow("idle for 1 s");
  expect(() => sandboxes.get(brief.id)).toThrow("lifetime was over");
  expect(workspaces.get("w").status).toBe("suspended");
  isDone = true;
  await using;
});

it("frees the place of a guest that crashed, and says why", async () => {
  const { sandboxes } = await open(undefined, { maxSandboxes: 1 });
  await expect(sandboxes.spawn({ snapshot_tag: "absent", pull: "never" })).rejects.toThrow("absent");
  const [sandbox] = await sandboxes.spawn(probe);
  await expect(ask(sandbox, "crash")).rejects.toThrow();
  await until(() => sandboxes.match(sandbox.id).length === 0);
  expect(() => sandboxes.get(sandbox.id)).toThrow("the guest stopped");
  await sandboxes.spawn(probe);
});

it("tells a sandbox's memory, CPU time and console, and after a crash keeps that", async () => {
  const { sandboxes } = await open();
  const [sandbox, crasher] = await sandboxes.spawn({ ...probe, n: 2 });
  const stats = () => statsOf(sandbox.record, sandbox.launched);
  const before = await stats();
  await ask(sandbox, "dirty", ADDRESS, 1024);
  expect((await stats()).private_bytes - before.private_bytes).toBeGreaterThan(3 << 20);
  ask(sandbox, "hang").catch(() => {});
  await until(async () => (await stats()).cpu_secs > before.cpu_secs + 0.05);
  expect((await logsOf(sandbox)).console).toBe("probe: hanging\n");
  await ask(crasher, "crash").catch(() => until(() => sandboxes.match(crasher.id).length === 0));
  expect((await logsOf(await sandboxes.recall(crasher.id))).ending).toMatchObject({
    code: "FORKD_GUEST_FAILED",
    hint: expect.stringContaining("probe: crashing"),
  });
});

it("leaves no process or file after SIGKILL, and suspends workspaces at SIGTERM", async () => {
  const home = await probeHome();
  const first = await startTestDaemon(home);
  for (const name of ["asleep", "awake"]) await first.ok("POST", "/v1/workspaces", { name, ...probe });
  await first.ok("POST", "/v1/workspaces/asleep/suspend", {});
  await first.spawn("probe", { n: 3 });
  const processes = descendantsOf(first.pid);
  expect(processes.length).toBeGreaterThan(4);
  await first.stop("SIGKILL");
  while (processes.some(statusOf)) await sleep(20);

  const second = await startTestDaemon(home);
  const statuses = async (daemon) => (await daemon.ok("GET", "/v1/workspaces")).map(({ status }) => status);
  expect(readdirSync(join(home, "store/leases"))).toEqual([]);
  expect(await second.ok("GET", "/v1/sandboxes")).toEqual([]);
  expect(await statuses(second)).toEqual(["suspended", "stale"]);
  for (const name of ["asleep", "awake"]) await second.ok("POST", `/v1/workspaces/${name}/resume`);
  expect(await second.stop("SIGTERM")).toBe(0);
  expect(await statuses(await startTestDaemon(home))).toEqual(["suspended", "suspended"]);
});
