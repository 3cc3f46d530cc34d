import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import * as api from "../../schemas/daemon-api.js";
import { Controller, Sandbox } from "../../sdk/typescript/index.js";
import { forkd } from "../support/cli.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { until } from "../support/services.js";

let home, daemon;
const out = async (...args) => (await daemon.cli(args)).stdout;

beforeAll(async () => {
  home = await probeHome();
  daemon = await startTestDaemon(home);
});

it("spawns, pauses, resumes and kills by a name or the start of an id", async () => {
  const id = (await out("spawn", "--tag", "probe", "--name", "note", "--on-timeout", "pause")).trim();
  expect(await out("pause", "note")).toBe("Paused note\n");
  expect(await out("ls")).toMatch(new RegExp(`^${id} +probe +paused .* note$`, "m"));
  expect(await daemon.cli(["resume", id.slice(0, 6), "absent", "--ttl-secs", "1", "--json"])).toMatchObject({
    code: 1,
    json: { resumed: [id.slice(0, 6)], failed: [{ id: "absent", code: "FORKD_NO_SUCH_SANDBOX" }] },
  });
  await until(async () => (await daemon.ok("GET", "/v1/sandboxes/note")).status === "paused");
  expect(await out("kill", "note")).toBe("Killed note\n");
  expect((await out("logs", "note")).replace(/^\S+Z +/gm, "")).toBe(
    "started from probe\npaused\nresumed\npaused: its lifetime was over\nended: it was killed\n",
  );
  expect(await out("ls", "--ended")).toMatch(new RegExp(`^${id} +note +probe +\\S+Z +it was killed$`, "m"));
});

it("refuses a name that is taken or could be an id, and a start that several ids share", async () => {
  await daemon.ok("POST", "/v1/workspaces", { snapshot_tag: "probe", name: "job" });
  await daemon.ok("POST", "/v1/workspaces/job/suspend");
  const spawn = async (more) =>
    (await daemon.call("POST", "/v1/sandboxes", { snapshot_tag: "probe", ...more })).status;
  const refused = [{ name: "job" }, { name: "sb-12" }, { name: "a b" }, { name: "two", n: 2 }];
  expect(await Promise.all(refused.map(spawn))).toEqual([409, 400, 400, 400]);
  expect((await Promise.all([{ name: "x" }, { name: "x" }].map(spawn))).sort()).toEqual([201, 409]);
  expect((await daemon.call("DELETE", "/v1/sandboxes/job")).body.hint).toContain(
    "forkd workspace resume job",
  );

  const ids = [];
  const shared = await until(async () => {
    const prefix = (await daemon.spawn("probe")).id.slice(0, 5);
    return ids.push(prefix) > ids.indexOf(prefix) + 1 && prefix;
  });
  expect(await daemon.call("DELETE", `/v1/sandboxes/${shared}`)).toMatchObject({
    status: 400,
    body: { error: expect.stringContaining("ambiguous") },
  });
  expect((await daemon.call("DELETE", `/v1/sandboxes/${shared.slice(0, 4)}`)).status).toBe(404);
  await daemon.cli(["kill", "--all"]);
});

it("gives the SDK a sandbox's stats and logs", async () => {
  const options = { baseUrl: daemon.url };
  const { id } = await Sandbox.create({ ...options, snapshotTag: "probe", name: "sdk" });
  const [sandbox, controller] = [await Sandbox.get("sdk", options), new Controller(options)];
  expect(api.sandboxStatsSchema.parse(await sandbox.stats())).toMatchObject({
    id,
    name: "sdk",
    memory_mib: 128,
  });
  expect(await out("stats")).toMatch(new RegExp(`^${id} +sdk +\\d+% +[\\d.]+ s .* 128.0 MiB +0$`, "m"));
  expect(await sandbox.pause()).toMatchObject({ status: "paused" });
  await expect(sandbox.stats()).rejects.toMatchObject({ status: 409 });
  expect(await controller.listStats()).toEqual([]);
  expect(await sandbox.resume()).toMatchObject({ status: "running" });
  await sandbox.kill();
  expect(api.sandboxLogsSchema.parse(await sandbox.logs()).ending.reason).toBe("it was killed");
  expect(api.endedSandboxSchema.parse((await controller.listEndedSandboxes())[0])).toMatchObject({ id });
});

it("names the sandbox in the audit log, whichever way a call names it", async () => {
  const { sandboxID: id, envdAccessToken } = await daemon.ok("POST", "/sandboxes", { templateID: "probe" });
  await daemon.ok("GET", "/health", undefined, { "x-access-token": envdAccessToken });
  await daemon.call("POST", "/process.Process/List", {}, { "e2b-sandbox-id": id });
  await daemon.ok("POST", `/v1/sandboxes/${id.slice(0, 9)}/ping`);
  await daemon.ok("DELETE", `/sandboxes/${id}`);
  const statuses = () =>
    readFileSync(join(home, "daemon/audit.log"), "utf8")
      .match(/.+/g)
      .map((line) => JSON.parse(line))
      .flatMap(({ sandbox, status }) => (sandbox === id ? [status] : []));
  await expect.poll(statuses).toEqual([201, 204, 401, 200, 204]);
});

it("takes a name in E2B's calls, but tells no stranger that it is in use", async () => {
  const { id } = await daemon.spawn("probe", { name: "shared" });
  const { envdAccessToken } = await daemon.ok("POST", "/sandboxes/shared/connect", { timeout: 60 });
  const health = async (typed, token) =>
    (await daemon.call("GET", "/health", undefined, { "e2b-sandbox-id": typed, "x-access-token": token }))
      .status;
  const typed = ["shared", id.slice(0, 9), id, "absent"];
  expect(await Promise.all(typed.map((each) => health(each, envdAccessToken)))).toEqual([204, 204, 204, 502]);
  expect(await Promise.all(typed.map((each) => health(each, "wrong")))).toEqual([502, 502, 401, 502]);
});

it("resumes at the next start what --on-stop pause paused, and says after a kill why the rest ended", async () => {
  await daemon.stop("SIGTERM");
  const args = ["--on-stop", "pause"];
  daemon = await startTestDaemon(home, { args });
  const [lasting, asleep] = await daemon.ok("POST", "/v1/sandboxes", {
    snapshot_tag: "probe",
    n: 2,
    ttl_secs: 5000,
  });
  await daemon.ok("POST", `/v1/sandboxes/${lasting.id}/lifetime`, { ttl_secs: 900 });
  await daemon.ok("POST", `/v1/sandboxes/${asleep.id}/pause`);
  const before = await daemon.ok("POST", "/v1/workspaces", { snapshot_tag: "probe", name: "awake" });
  expect(await daemon.stop("SIGTERM")).toBe(0);
  // A start that fails must leave them for the next.
  const failed = await forkd(["serve", "--bind", "127.0.0.1:0", "--audit-log", home], { FORKD_HOME: home });
  expect(failed.code).toBe(1);

  daemon = await startTestDaemon(home);
  const get = ({ id }) => daemon.call("GET", `/v1/sandboxes/${id}`).then(({ body }) => body);
  expect([(await get(lasting)).status, (await get(asleep)).status]).toEqual(["running", "paused"]);
  expect((await get(lasting)).expires_at_unix - Date.now() / 1000).toBeLessThan(901);
  const after = await daemon.ok("GET", "/v1/workspaces/awake");
  expect(after).toMatchObject({ id: before.id, status: "running" });
  expect(after.live_sandbox_id).not.toBe(before.live_sandbox_id);

  await daemon.stop("SIGKILL");
  daemon = await startTestDaemon(home);
  expect((await get(lasting)).error).toContain("has ended: the daemon was killed");
  await daemon.stop("SIGTERM");
});
