import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import * as api from "../../schemas/daemon-api.js";
import { forkd } from "../support/cli.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { startTestHub } from "../support/hub.js";
import { until } from "../support/services.js";
import { tempDir } from "../support/temp.js";

const token = "0123456789abcdef0123";
let home, hub, daemon, sandbox;

beforeAll(async () => {
  [home, hub] = await Promise.all([probeHome(), startTestHub()]);
  // As Notepad saves it.
  writeFileSync(join(home, "token"), `\uFEFF${token}\r\n`, "utf16le");
  const env = { FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token };
  daemon = await startTestDaemon(home, {
    token,
    env,
    args: ["--token-file", join(home, "token"), "--max-sandboxes", "8"],
  });
  sandbox = await daemon.spawn("probe", { memory_limit_mib: null, per_child_netns: true });
});

describe("the routes", () => {
  const probe = { snapshot_tag: "probe" };
  it.each([
    [400, "POST", "/v1/sandboxes", { ...probe, n: 0 }],
    [400, "POST", "/v1/sandboxes", { ...probe, n: 1001 }],
    [400, "POST", "/v1/sandboxes", { snapshot_tag: "a b" }],
    [400, "POST", "/v1/sandboxes", { ...probe, ttl_secs: 1e6 }],
    [400, "POST", "/v1/sandboxes", Buffer.from("{")],
    [400, "POST", "/v1/sandboxes", { snapshot_tag: "absent", memory_limit_mib: 1 }],
    [422, "POST", "/v1/sandboxes", { n: 1 }],
    [404, "POST", "/v1/sandboxes", { snapshot_tag: "absent" }],
    [503, "POST", "/v1/sandboxes", { ...probe, n: 8 }],
    [404, "POST", "/v1/sandboxes/sb-0/exec", { args: [] }],
    [400, "POST", "/v1/sandboxes/ID/exec", { args: [] }],
    [404, "GET", "/v1/sandboxes/ID/processes/7"],
    [400, "POST", "/v1/sandboxes/sb-0/branch", { tag: "a/b" }],
    [400, "POST", "/v1/sandboxes/sb-0/branch", { mode: "diff", live: true }],
    [400, "POST", "/v1/sandboxes/sb-0/branch", { wait: false }],
    [409, "POST", "/v1/sandboxes/sb-0/branch", { tag: "probe" }],
    [404, "POST", "/v1/sandboxes/sb-0/branch", {}],
    [400, "POST", "/v1/sandboxes/ID/branch", { mode: "diff", parent_tag: "other" }],
    [409, "POST", "/v1/sandboxes/ID/resume", {}],
    [400, "POST", "/v1/snapshots", { tag: "new", rootfs: "/no/such/file" }],
    [400, "DELETE", "/v1/snapshots/probe?cascade=true&force=true"],
    [404, "GET", "/v1/snapshots/absent/info"],
    [400, "POST", "/v1/snapshots/probe/compact", { to: "probe" }],
    [400, "POST", "/v1/workspaces", { ...probe, name: "a.b" }],
    [404, "POST", "/v1/workspaces/absent/resume"],
    [404, "GET", "/v1/absent"],
  ])("answer %i to %s %s %j", async (status, method, path, body) => {
    const answer = await daemon.call(method, path.replace("ID", sandbox.id), body);
    expect(answer.status).toBe(status);
    api.errorBodySchema.parse(answer.body);
  });

  it("spawn, ping, fork and kill", async () => {
    api.sandboxInfoSchema.parse(sandbox);
    const children = await daemon.ok("POST", `/v1/sandboxes/${sandbox.id}/fork`, { n: 2 });
    expect(await daemon.ok("GET", "/v1/sandboxes")).toHaveLength(3);
    for (const { id } of children) {
      expect(await daemon.ok("POST", `/v1/sandboxes/${id}/ping`)).toMatchObject({ pong: true });
      expect((await daemon.call("DELETE", `/v1/sandboxes/${id}`)).status).toBe(204);
      expect(await daemon.call("GET", `/v1/sandboxes/${id}`)).toMatchObject({
        status: 404,
        body: { error: expect.stringContaining("it was killed") },
      });
    }
  });

  it("branch without waiting, and ask before a declared parent goes", async () => {
    const begun = await daemon.call("POST", `/v1/sandboxes/${sandbox.id}/branch`, {
      tag: "late",
      mode: "live",
      wait: false,
    });
    expect(begun).toMatchObject({
      status: 202,
      body: { status: "writing", bootable: false, branched_from: sandbox.id },
    });
    await until(async () => (await daemon.ok("GET", "/v1/snapshots/late")).status === "ready");
    const child = await daemon.spawn("late");
    await daemon.ok("POST", `/v1/sandboxes/${child.id}/branch`, {
      tag: "later",
      mode: "diff",
      parent_tag: "late",
    });
    expect(
      api.snapshotDetailSchema.parse(await daemon.ok("GET", "/v1/snapshots/later/info")).parent_tag,
    ).toBe("late");
    expect((await daemon.call("DELETE", "/v1/snapshots/late")).status).toBe(409);
    await daemon.ok("DELETE", "/v1/snapshots/late?cascade=true");
    expect((await daemon.ok("GET", "/v1/snapshots")).map(({ tag }) => tag)).toEqual(["probe"]);
    await daemon.ok("POST", `/v1/sandboxes/${child.id}/ping`);
  });

  it("push a branch, and another daemon fetches it to spawn, with progress", async () => {
    const { tag, digest } = await daemon.ok("POST", `/v1/sandboxes/${sandbox.id}/branch`, {});
    expect(await daemon.ok("POST", `/v1/snapshots/${tag}/push`, { reference: "admin/twig" })).toMatchObject({
      digest,
    });
    const other = await startTestDaemon(tempDir(), {
      env: { FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token },
    });
    const lines = await other.ok(
      "POST",
      "/v1/sandboxes",
      { snapshot_tag: "admin/twig" },
      { accept: "application/x-ndjson" },
    );
    const events = lines
      .trim()
      .split("\n")
      .map((line) => api.streamEventSchema.parse(JSON.parse(line)));
    expect(events.map(({ type }) => type)).toContain("progress");
    expect(events.at(-1)).toMatchObject({ type: "result", value: [{ status: "running" }] });
    expect(await other.ok("GET", "/v1/snapshots/admin%2Ftwig")).toMatchObject({ digest });
  });

  it("are described, counted and audited", async () => {
    expect(
      (await daemon.ok("GET", "/v1/openapi.json")).paths["/v1/sandboxes/{id}/exec"].post.operationId,
    ).toBe("exec");
    const metrics = await daemon.ok("GET", "/metrics");
    expect(metrics).toMatch(/^forkd_branch_concurrency_cap 4$/m);
    expect(metrics).toMatch(
      /^# TYPE forkd_sandboxes_expired_total counter\nforkd_sandboxes_expired_total 0$/m,
    );
    await daemon.call("GET", "/version?secret=1", undefined, { authorization: "" });
    const line = await until(() =>
      readFileSync(join(home, "daemon/audit.log"), "utf8").match(/^.*"\/version".*$/m),
    );
    expect(JSON.parse(line[0])).toMatchObject({ method: "GET", status: 401, remote: "127.0.0.1" });
  });
});

describe("the guards", () => {
  const statusOf = async (url, headers) =>
    (await once(request(url, { headers, agent: false }).end(), "response"))[0].resume().statusCode;

  it("want the token for all but the health check", async () => {
    expect(await statusOf(`${daemon.url}/healthz/`)).toBe(200);
    expect(await statusOf(`${daemon.url}/metrics`)).toBe(401);
    expect(
      (await daemon.call("GET", "/v1/sandboxes", undefined, { authorization: `Bearer ${token}x` })).body
        .error,
    ).toBe("invalid bearer token");
  });

  it("keep web pages out of a daemon that has no token", async () => {
    const open = await startTestDaemon(tempDir());
    const url = `${open.url}/v1/sandboxes`;
    expect(await statusOf(url)).toBe(200);
    for (const headers of [{ origin: "null" }, { "sec-fetch-site": "cross-site" }, { host: "page.test" }])
      expect(await statusOf(url, headers)).toBe(403);
    expect((await open.call("POST", "/v1/sandboxes", {}, { "content-type": "text/plain" })).status).toBe(415);
  });

  it("refuse to start unsafely, twice, or over another program's state", async () => {
    const file = join(tempDir(), "file");
    writeFileSync(file, '{"snapshots":{}}');
    const refusal = async (...args) =>
      (await forkd(["serve", "--bind", "127.0.0.1:0", ...args], { FORKD_HOME: home })).stderr;
    expect(await refusal("--bind", "0.0.0.0:0")).toContain("there is no token");
    expect(await refusal()).toContain("another daemon");
    expect(await refusal("--state", file)).toContain("another program's");
    expect(await refusal("--state", home)).toContain(`${home} is a folder`);
    expect(readFileSync(file, "utf8")).toBe('{"snapshots":{}}');
    writeFileSync(file, "REPLACE_ME_with_a_token");
    expect(await refusal("--token-file", file)).toContain("placeholder");
  });
});
