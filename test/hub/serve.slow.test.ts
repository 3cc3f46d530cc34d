import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import Sqlite from "better-sqlite3";
import { Agent, request } from "undici";
import { expect, it } from "vitest";
import { toHubError } from "../../hub/errors.js";
import { openDirectory } from "../../hub/storage/directory.js";
import { localHubProof, localHubRecordPath } from "../../schemas/local-hub.js";
import { newHubPlace, startTestHub } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { startPostgres } from "../support/postgres.js";
import { makeCertificates } from "../support/servers.js";
import { until } from "../support/services.js";
import { noise } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { Client, digestOf, pausedBody } from "./client.js";
import { newHub } from "./fixture.js";

const modeOf = (path) => statSync(path).mode & 0o777;

it("generates its admin token once, and shows this user's clients where it is while it runs", async () => {
  const env = { FORKD_HUB_ADMIN_TOKEN: "", XDG_STATE_HOME: tempDir() };
  const hub = await startTestHub({ env });
  const path = localHubRecordPath(Number(new URL(hub.url).port), env);
  const record = JSON.parse(readFileSync(path, "utf8"));
  expect(record.url).toBe(hub.url);
  const files = ["admin-token", "hub.db", "audit.jsonl"].map((name) => join(hub.location.data, name));
  expect([path, ...files].map(modeOf)).toEqual([0o600, 0o600, 0o600, 0o600]);
  const token = readFileSync(record.token_file, "utf8").trim();
  const challenge = "c".repeat(32);
  const admin = new Client(hub.url, token);
  expect((await admin.api("GET", `/hub?challenge=${challenge}`)).proof).toBe(
    localHubProof(record.proof_key, challenge),
  );
  const { digest } = await admin.pushArtifact("a/b", "v1", ["kept"]);
  expect(await hub.stop("SIGINT")).toBe(0);
  expect(existsSync(path)).toBe(false);
  expect(hub.log.join()).not.toContain(token);

  writeFileSync(record.token_file, `\uFEFF${token}\r\n`);
  const again = await startTestHub({ env, place: hub.place });
  expect(await new Client(again.url, token).pull("a/b", "v1")).toBe(digest);
});

it("finishes the requests under way at SIGTERM, and takes no new ones", async () => {
  const hub = await startTestHub();
  const admin = new Client(hub.url, hub.token);
  await admin.pushArtifact("a/b", "v1", []);
  const paused = pausedBody(Buffer.from("be"), Buffer.from("fore"));
  const sending = admin.call("POST", `/v2/a/b/blobs/uploads/?digest=${digestOf("before")}`, paused.body);
  await until(async () => (await hub.objects()).length === 2);
  await admin.pull("a/b", "v1");
  const exit = hub.stop("SIGTERM");
  await until(() =>
    admin.call("GET", "/readyz").then(
      () => false,
      () => true,
    ),
  );
  paused.resume();
  expect((await sending).status).toBe(201);
  expect(await exit).toBe(0);
  const again = await newHub({ place: hub.place });
  expect((await again.admin.api("GET", "/repositories/a/b")).pulls).toBe(1);
});

it("stops after --drain even if a request never ends", async () => {
  const hub = await startTestHub({ args: ["--drain", "100ms"] });
  const path = `/v2/a/b/blobs/uploads/?digest=${digestOf("x")}`;
  const sending = new Client(hub.url, hub.token)
    .call("POST", path, pausedBody(Buffer.from("x")).body)
    .catch(() => "cut");
  await until(async () => (await hub.objects()).length === 1);
  expect([await hub.stop("SIGTERM"), await sending]).toEqual([0, "cut"]);
});

it("audits pulls, refusals and changes with their actor, and follows a rotated file", async () => {
  const hub = await newHub({}, { proxies: 1 });
  const alice = await hub.user("alice");
  const { digest } = await alice.pushArtifact("alice/a", "v1", []);
  await alice.ok("GET", "/v2/alice/a/manifests/v1", undefined, { "x-forwarded-for": "10.9.9.9, 192.0.2.7" });
  await alice.call("POST", "/v2/bob/b/blobs/uploads/");
  await new Client(hub.url, "wrong").call("GET", "/v2/");
  await until(() => hub.auditLines().length === 7);
  expect(hub.auditLines()).toMatchObject([
    { action: "account.create", actor: "admin", token: "admin-token" },
    { action: "token.create", actor: "admin", detail: { user: "alice" } },
    { action: "blob.push", actor: "alice" },
    { action: "manifest.push", actor: "alice", repository: "alice/a", detail: { tag: "v1", digest } },
    { action: "manifest.pull", actor: "alice", address: "192.0.2.7", token: hub.auditLines()[1].detail.id },
    { action: "request.deny", actor: "alice", detail: { path: "/v2/bob/b/blobs/uploads/" } },
    { action: "login.fail", actor: "(anonymous)" },
  ]);
  const path = join(hub.location.data, "audit.jsonl");
  renameSync(path, `${path}.1`);
  await hub.reload();
  await alice.ok("DELETE", "/v2/alice/a/manifests/v1");
  expect(hub.auditLines()).toMatchObject([{ action: "tag.delete" }]);
});

it("counts requests by route, and bytes by direction", async () => {
  const hub = await newHub();
  await hub.admin.pushArtifact("a/b", "v1", ["12345"]);
  await hub.admin.pull("a/b", "v1");
  await hub.admin.pull("a/b", "v1");
  await hub.admin.call("GET", "/v2/a/b/manifests/v2");
  const lines = async () => String((await hub.anonymous.ok("GET", "/metrics")).bytes).split("\n");
  const manifests =
    'forkd_hub_request_duration_seconds_count{method="GET",route="/v2/:name/manifests/:version"';
  // A request is counted when the hub has closed it, which can be after its client has the answer.
  await expect
    .poll(lines, { timeout: 30_000 })
    .toEqual(
      expect.arrayContaining([
        `${manifests},status="200"} 2`,
        `${manifests},status="404"} 1`,
        'forkd_hub_blob_bytes_total{direction="received"} 7',
        'forkd_hub_blob_bytes_total{direction="sent"} 14',
        "forkd_hub_active_requests 1",
      ]),
    );
});

it("answers pipelined downloads whole and in order, and ends those whose client has left", async () => {
  const hub = await newHub();
  const blobs = [noise("first", 5 << 20), Buffer.alloc(0), noise("last", 3 << 20)];
  for (const bytes of blobs) await hub.admin.pushBlob("a/b", bytes);
  const { hostname, port } = new URL(hub.admin.url);
  const get = (bytes, more = "") =>
    `GET /v2/a/b/blobs/${digestOf(bytes)} HTTP/1.1\r\nhost: hub\r\nauthorization: Bearer ${hub.admin.token}\r\n${more}\r\n`;

  const reader = connect(port, hostname);
  reader.write(get(blobs[0]) + get(blobs[1]) + get(blobs[2], "connection: close\r\n"));
  let rest = await buffer(reader);
  for (const bytes of blobs) {
    const start = rest.indexOf("\r\n\r\n") + 4;
    expect(String(rest.subarray(0, start))).toMatch(/^HTTP\/1.1 200/);
    expect(digestOf(rest.subarray(start, start + bytes.length))).toBe(digestOf(bytes));
    rest = rest.subarray(start + bytes.length);
  }

  const openBlobs = () =>
    readdirSync("/proc/self/fd").filter(
      (fd) =>
        existsSync(`/proc/self/fd/${fd}`) && readlinkSync(`/proc/self/fd/${fd}`).includes("/storage/blobs/"),
    );
  const leaver = connect(port, hostname);
  leaver.write(get(blobs[0]).repeat(8));
  await expect.poll(() => openBlobs().length, { timeout: 30_000 }).toBeGreaterThan(2);
  leaver.destroy();
  await expect.poll(openBlobs, { timeout: 30_000 }).toEqual([]);
});

it("sends clients behind a proxy to the proxy's address", async () => {
  const proxied = { "x-forwarded-proto": "https", "x-forwarded-host": "hub.example:8443" };
  const challenge = async (hub, headers) =>
    (await hub.anonymous.call("GET", "/v2/a/b/tags/list", undefined, headers)).headers["www-authenticate"];
  const hub = await newHub();
  expect(await challenge(hub, proxied)).toBe(
    'Bearer realm="https://hub.example:8443/auth/token",service="forkd",scope="repository:a/b:pull"',
  );
  expect(await challenge(hub, { "x-forwarded-host": 'a",b="c' })).toContain(`realm="${hub.url}/auth/token"`);
  expect(await challenge(await newHub({}, { publicUrl: "https://fixed.example/" }), proxied)).toContain(
    '"https://fixed.example/auth/token"',
  );
});

it("calls a full disk by its name", async ({ skip }) => {
  skip(!existsSync("/dev/full"), "this host has no /dev/full");
  const root = tempDir();
  mkdirSync(join(root, "blobs"));
  symlinkSync("/dev/full", join(root, "blobs/x"));
  const error = await openDirectory(root)
    .write("blobs/x", [Buffer.from("x")], 1)
    .catch(toHubError);
  expect(error).toMatchObject({ status: 507, code: "FORKD_NO_SPACE" });
});

it("refuses a newer database by name, and one that is none", async () => {
  const hub = await newHub();
  new Sqlite(join(hub.location.data, "hub.db")).exec("update hub set version = 99").close();
  await expect(newHub({ place: hub.place })).rejects.toMatchObject({
    code: "FORKD_NEWER_FORMAT",
    message: expect.stringContaining("version 99"),
  });
  const place = await newHubPlace();
  mkdirSync(place.location.data);
  writeFileSync(
    join(place.location.data, "hub.db"),
    "not a database, but long enough to be taken for one".repeat(9),
  );
  await expect(newHub({ place })).rejects.toMatchObject({ code: "FORKD_CORRUPT" });
});

it.each([
  [{ bind: "http://localhost:1" }, /is not HOST:PORT/],
  [{ bind: "127.0.0.1:70000" }, /is not HOST:PORT/],
  [{ storage: "https://s3.example/bucket" }, /neither s3:/],
  [{ storage: "s3://" }, /names no bucket/],
  [{ database: "mysql://db/forkd" }, /not a postgres:/],
  [{ database: "postgres://forkd:p/w#d@127.0.0.1/forkd" }, /not a postgres:/],
  [{ redirectDownloads: true }, /needs --storage/],
  [{ publicUrl: "https://example.com/hub" }, /not an origin/],
  [{ adminToken: "two words" }, /FORKD_HUB_ADMIN_TOKEN does not hold a token/],
  [{ tls: { cert: import.meta.filename, key: import.meta.filename } }, /cannot serve TLS/],
])("refuses to start with %j", async (options, message) => {
  await expect(newHub({}, options)).rejects.toMatchObject({
    name: "ForkdError",
    message: expect.stringMatching(message),
  });
});

it("names a port that is taken", async () => {
  const { host } = await newHub();
  await expect(newHub({}, { bind: host })).rejects.toMatchObject({
    hint: expect.stringContaining("uses that port"),
  });
});

describeWithPeers(["openssl"], "TLS", () => {
  it("serves the given files, takes new ones at SIGHUP, and keeps the old if those are bad", async () => {
    const [first, second] = [makeCertificates(), makeCertificates()];
    const hub = await startTestHub({ args: ["--tls-cert", first.certificate, "--tls-key", first.key] });
    const isTrusted = ({ caText }) =>
      request(`${hub.url}/v2/`, { dispatcher: new Agent({ connect: { ca: caText }, pipelining: 0 }) }).then(
        ({ headers, body }) =>
          body.dump().then(() => headers["www-authenticate"].includes(`"https://${hub.host}/`)),
        () => false,
      );
    expect([await isTrusted(first), await isTrusted(second)]).toEqual([true, false]);
    renameSync(second.key, first.key);
    hub.child.kill("SIGHUP");
    await until(() => hub.log.some((line) => line.includes("keeping the old certificate")));
    expect(await isTrusted(first)).toBe(true);
    renameSync(second.certificate, first.certificate);
    hub.child.kill("SIGHUP");
    await until(() => isTrusted(second));
  });
});

describeWithPeers(["postgres"], "PostgreSQL", () => {
  it("is alive but not ready while its database is unavailable, and recovers", async () => {
    const postgres = await startPostgres();
    const database = await postgres.newDatabase();
    const place = await newHubPlace();
    // Replicas that start at once race to make the tables.
    const [hub] = await Promise.all([1, 2, 3].map(() => newHub({ place }, { database })));
    await hub.admin.pushArtifact("a/b", "v1", []);
    await postgres.stop();
    expect(await hub.anonymous.call("GET", "/readyz")).toMatchObject({
      status: 503,
      json: { database: false },
    });
    expect(await hub.anonymous.outcome("GET", "/healthz")).toBe("200");
    for (const [method, path] of [
      ["GET", "/v2/a/b/manifests/v1"],
      ["GET", "/api/v1/search"],
      ["POST", "/v2/a/b/blobs/uploads/"],
    ]) {
      expect(await hub.admin.outcome(method, path)).toBe("503 UNAVAILABLE");
    }
    await postgres.startAgain();
    expect(await hub.anonymous.outcome("GET", "/readyz")).toBe("200");
    await hub.admin.pull("a/b", "v1");
  });
});
