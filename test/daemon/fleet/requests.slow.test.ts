// Any daemon takes any request.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { expect, it, onTestFinished, vi } from "vitest";
import { startDaemon } from "../../../daemon/start-daemon.js";
import { trySources } from "../../../runtime/volume/source.js";
import { isEncryptedManifest } from "../../../schemas/encrypted.js";
import { forkd } from "../../support/cli.js";
import { callerOf } from "../../support/daemon.js";
import { describeWithPeers } from "../../support/peers.js";
import { until } from "../../support/services.js";
import { tempDir } from "../../support/temp.js";
import { probe } from "../services.js";
import { manifestsIn, startFleet, surroundings, TOKEN } from "./scene.js";

const e2b = { "x-api-key": TOKEN };
const statusesOf = (answers) => answers.map(({ status }) => status).sort();

it.each([
  [{ database: "postgres://db/x" }, "go together"],
  [{ advertise: "http://127.0.0.1:1" }, "go together"],
  [{ database: "mysql://db/x", advertise: "http://127.0.0.1:1" }, "not a postgres:// URL"],
  [{ database: "postgres://db/x", advertise: "127.0.0.1:1" }, "not the address of one daemon"],
  [{ database: "postgres://db/x", advertise: "http://0.0.0.0:1" }, "not the address of one daemon"],
  [{ database: "postgres://db/x", advertise: "http://127.0.0.1:1/v1" }, "not the address of one daemon"],
  [{ database: "postgres://db/x", advertise: "http://127.0.0.1:1", state: "x" }, "exclude each other"],
  [{ database: "postgres://db/x", advertise: "http://127.0.0.1:1", nodeTimeoutMs: 1 }, "--node-timeout"],
])("refuses to start with %j", (options, message) =>
  expect(startDaemon({ home: tempDir(), ...options })).rejects.toThrow(message),
);

it("is ready on its own too, and says that it has no nodes", async () => {
  const daemon = await startDaemon({ home: tempDir(), bind: "127.0.0.1:0", logLevel: "silent" });
  onTestFinished(() => daemon.stop());
  const call = callerOf(daemon.url);
  expect(await call("GET", "/readyz")).toEqual({ status: 200, body: { ok: true } });
  expect((await call("POST", "/v1/drain")).body.error).toBe("this daemon is in no fleet");
});

describeWithPeers(["postgres"], "a fleet", () => {
  it("finds a sandbox from any node, by its id, its name or the start of its id", async () => {
    const { nodes } = await startFleet([{}, { isEmpty: true }]);
    const [a, b] = nodes;
    const [made] = await b.ok("POST", "/v1/sandboxes", { ...probe, name: "one" });
    expect(made.node).toBe(a.id);
    for (const typed of [made.id, "one", made.id.slice(0, 8)])
      expect(await b.ok("POST", `/v1/sandboxes/${typed}/ping`)).toMatchObject({ pong: true });
    expect(await b.ok("GET", "/v1/sandboxes")).toMatchObject([
      { id: made.id, status: "running", pid: made.pid },
    ]);
    expect(await b.ok("GET", "/v1/stats")).toMatchObject([{ id: made.id }]);
    expect(await b.ok("GET", "/v2/sandboxes", undefined, e2b)).toMatchObject([{ sandboxID: made.id }]);
    expect((await b.call("POST", "/v3/templates", { name: "a" }, e2b)).body.message).toContain(
      "a fleet builds no",
    );
    expect((await b.call("POST", "/v1/sandboxes", { ...probe, name: "one" })).status).toBe(409);
    expect((await callerOf(b.url, "wrong")("GET", "/v1/sandboxes/one")).status).toBe(401);

    const { envdAccessToken } = await b.ok("GET", `/sandboxes/${made.id}`, undefined, e2b);
    const health = async (headers) => (await callerOf(b.url)("GET", "/health", undefined, headers)).status;
    expect(await health({ "e2b-sandbox-id": made.id, "x-access-token": envdAccessToken })).toBe(204);
    expect(await health({ "x-access-token": envdAccessToken })).toBe(204);
    expect(await health({ "e2b-sandbox-id": made.id, "x-access-token": "wrong" })).toBe(401);

    expect((await b.call("DELETE", "/v1/sandboxes/one")).status).toBe(204);
    expect((await b.call("POST", `/v1/sandboxes/${made.id}/ping`)).body.error).toMatch(
      /ended: it was killed/,
    );
    expect((await b.call("GET", "/v1/sandboxes/sb-0000")).status).toBe(404);
    expect((await b.call("POST", "/v1/sandboxes", { snapshot_tag: "absent" })).status).toBe(404);
    expect((await b.call("POST", "/v1/sandboxes", { snapshot_tag: "a b" })).status).toBe(400);
    expect((await b.call("POST", "/v1/sandboxes", Buffer.from("{"))).status).toBe(400);
    const listed = await forkd(["nodes", "--json"], { FORKD_URL: b.url, FORKD_TOKEN: TOKEN });
    expect(listed.json.map(({ url }) => url).sort()).toEqual([a.url, b.url].sort());
  });

  it("relays a body and an answer piece by piece, and a broken answer as broken", async () => {
    const { nodes, rows } = await startFleet([{}, {}]);
    const [{ id }] = await nodes[0].spawnHere();
    const echo = createServer((request, response) =>
      request.on("data", (piece) => (String(piece) === "break" ? response.destroy() : response.write(piece))),
    );
    await once(echo.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void echo.close());
    await rows(
      `update nodes set url = 'http://127.0.0.1:${echo.address().port}' where id = '${nodes[0].id}'`,
    );
    const { readable, writable } = new TransformStream();
    const send = (
      (writer) => (text) =>
        writer.write(Buffer.from(text))
    )(writable.getWriter());
    const [answer] = await Promise.all([
      fetch(`${nodes[1].url}/v1/sandboxes/${id}/files?path=/a`, {
        ...{ method: "PUT", body: readable, duplex: "half" },
        headers: { authorization: `Bearer ${TOKEN}` },
      }),
      send("first"),
    ]);
    const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
    expect((await reader.read()).value).toBe("first");
    await send("second");
    expect((await reader.read()).value).toBe("second");
    await send("break");
    await expect(reader.read()).rejects.toThrow();
  });

  it("fills the nodes that have the snapshot, then those that can fetch it, and then answers 503", async () => {
    const { nodes } = await startFleet([{}, { isEmpty: true }], { maxSandboxes: 2 });
    const [a, b] = nodes;
    await a.ok("POST", "/v1/snapshots/probe/push", { reference: "robot/probe" });
    await a.ok("POST", "/v1/snapshots/pull", { reference: "robot/probe" });
    const spawn = (snapshot_tag) => b.call("POST", "/v1/sandboxes", { snapshot_tag });
    expect([(await spawn("robot/probe")).body[0].node, (await spawn("probe")).body[0].node]).toEqual([
      a.id,
      a.id,
    ]);
    // Only the full node has this tag.
    expect((await spawn("probe")).status).toBe(503);
    const burst = await Promise.all([1, 2, 3].map(() => spawn("robot/probe")));
    expect(statusesOf(burst)).toEqual([201, 201, 503]);
    for (const [path, body] of [
      ["/v1/sandboxes", { snapshot_tag: "robot/probe" }],
      ["/sandboxes", { templateID: "robot/probe" }],
    ]) {
      const headers = { ...e2b, authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
      const answer = await fetch(a.url + path, { method: "POST", headers, body: JSON.stringify(body) });
      expect([answer.status, answer.headers.get("retry-after")]).toEqual([503, "2"]);
    }
  });

  it("lets another node fetch a snapshot once those that have it run far more", async () => {
    const { nodes, rows } = await startFleet([{}, { isEmpty: true }]);
    const [a, b] = nodes;
    await a.ok("POST", "/v1/snapshots/probe/push", { reference: "robot/busy" });
    await a.ok("POST", "/v1/snapshots/pull", { reference: "robot/busy" });
    const nodeFor = async (snapshot_tag) => (await a.ok("POST", "/v1/sandboxes", { snapshot_tag }))[0].node;
    await a.spawnHere({ n: 16 });
    expect(await nodeFor("robot/busy")).toBe(a.id);
    expect(await rows(`select running from nodes where id = '${a.id}'`)).toEqual([{ running: 17 }]);
    // Nobody can fetch a local tag.
    expect([await nodeFor("probe"), await nodeFor("robot/busy")]).toEqual([a.id, b.id]);
  });

  it("starts and resumes a sandbox only where its volumes are", async () => {
    const folder = tempDir();
    const { nodes } = await startFleet([{ volumeRoots: [{ path: folder }] }, {}]);
    const [a, b] = nodes;
    // The probe guest can mount nothing, so the volumes are only opened.
    const withoutMounts = ({ services: { engine } }) => {
      const fork = engine.fork.bind(engine);
      vi.spyOn(engine, "fork").mockImplementation(async (from, options) => {
        await trySources(options, 1);
        return fork(from, { ...options, volumes: undefined });
      });
    };
    nodes.forEach(withoutMounts);
    const spawn = (host_path) =>
      b.call("POST", "/v1/sandboxes", { ...probe, volumes: [{ host_path, guest_path: "/data" }] });
    expect(await spawn(join(folder, "absent"))).toMatchObject({
      status: 403,
      body: { code: "FORKD_VOLUME_REFUSED" },
    });
    const [{ id, node }] = (await spawn(folder)).body;
    const ran = [node];
    for (let round = 0; round < 3; round++) {
      await b.ok("POST", `/v1/sandboxes/${id}/pause`);
      ran.push((await b.ok("POST", `/v1/sandboxes/${id}/resume`)).node);
    }
    expect(ran).toEqual([a.id, a.id, a.id, a.id]);

    // It waits, with the lifetime that it had left, for a node that has the folder.
    await a.services.fleet.moves.close();
    await a.parts.claims.handOver(a.services.sandboxes.get(id));
    await b.services.fleet.moves.takeOver();
    expect(await b.services.records.find(id)).toMatchObject([{ state: "paused", node: "any" }]);
  });

  it("sends to the hub only ciphertext of a sandbox whose snapshot was encrypted", async () => {
    const [identity, path] = [await generateIdentity(), join(tempDir(), "identity.txt")];
    writeFileSync(path, identity);
    onTestFinished(() => vi.unstubAllEnvs());
    vi.stubEnv("FORKD_IDENTITY", path);
    const { nodes, hub, repository, store, load } = await startFleet([
      {},
      { isEmpty: true },
      { isEmpty: true },
    ]);
    const [author, a, b] = nodes;
    const recipients = [await identityToRecipient(identity)];
    await author.ok("POST", "/v1/snapshots/probe/push", { reference: "robot/sealed", recipients });
    const [source] = await a.spawnHere({ snapshot_tag: "robot/sealed" });
    await store(source.id, 6);
    const [{ id }] = await a.ok("POST", `/v1/sandboxes/${source.id}/fork`, {});
    await a.ok("POST", `/v1/sandboxes/${id}/branch`, { tag: "sealed-twig" });
    await a.ok("POST", `/v1/sandboxes/${id}/pause`);
    expect((await hub.run(["gc", "--grace", "0s"])).code).toBe(0);
    await b.ok("POST", `/v1/sandboxes/${id}/resume`, {}, b.placed());
    expect(await load(id)).toBe(6);
    await b.ok("POST", `/v1/sandboxes/${id}/pause`);
    const [child] = await b.spawnHere({ snapshot_tag: "sealed-twig" });

    vi.stubEnv("FORKD_IDENTITY", "");
    vi.stubEnv("XDG_CONFIG_HOME", tempDir());
    const refusal = await b.call("POST", `/v1/sandboxes/${child.id}/pause`);
    expect([refusal.body.error, await load(child.id)]).toEqual([expect.stringContaining("no key"), 6]);
    const isEncrypted = async (digest) => {
      const headers = { authorization: `Bearer ${hub.token}` };
      const answer = await fetch(`${hub.url}/v2/${repository}/manifests/${digest}`, { headers });
      return isEncryptedManifest(new Uint8Array(await answer.arrayBuffer()));
    };
    expect(await Promise.all(manifestsIn(hub, repository).map(isEncrypted))).toEqual([true, true, true]);
  });

  it("passes over a node whose CPU cannot resume the snapshot, even if only that one has room", async () => {
    const { nodes, rows } = await startFleet([{ maxSandboxes: 1 }, { isEmpty: true }]);
    const [a, b] = nodes;
    await a.ok("POST", "/v1/snapshots/probe/push", { reference: "robot/picky" });
    const [{ id }] = await a.spawnHere();
    await a.ok("POST", `/v1/sandboxes/${id}/pause`);
    await a.spawnHere();
    await a.parts.offer.publish();
    const other = JSON.stringify({ probe: { vendor: "Other", features: [], tsc_khz: 1, scalesTsc: true } });
    await rows(
      `insert into cpus values ('other', '${other}'); update nodes set cpu = 'other' where id = '${b.id}'`,
    );
    expect((await b.call("POST", "/v1/sandboxes", { snapshot_tag: "robot/picky" })).status).toBe(503);
    expect((await b.call("POST", `/v1/sandboxes/${id}/resume`)).status).toBe(503);
  });

  it("resumes a pause once, on any node, whatever the hub has collected", async () => {
    const { nodes, hub, repository, store, load } = await startFleet([
      {},
      { isEmpty: true },
      { isEmpty: true },
    ]);
    const [a, b, c] = nodes;
    const ids = (await a.spawnHere({ n: 2 })).map(({ id }) => id);
    for (const [at, id] of ids.entries()) {
      await store(id, 40 + at);
      await b.ok("POST", `/v1/sandboxes/${id}/pause`);
    }
    await a.stop();
    expect((await hub.run(["gc", "--grace", "0s", "--keep-last", "1"])).code).toBe(0);
    expect(manifestsIn(hub, repository)).toHaveLength(2);
    expect((await fetch(`${hub.url}/v2/${repository}/tags/list`)).status).toBe(401);
    expect(await c.ok("GET", `/v1/sandboxes/${ids[0]}`)).toMatchObject({ status: "paused" });
    expect((await c.call("POST", `/v1/sandboxes/${ids[0]}/ping`)).status).toBe(409);
    for (const [at, id] of ids.entries()) {
      const answers = await Promise.all(
        [b, c, b, c].map((node) => node.call("POST", `/v1/sandboxes/${id}/resume`)),
      );
      expect(statusesOf(answers)).toEqual([200, 409, 409, 409]);
      expect(await load(id)).toBe(40 + at);
    }
    expect(await b.ok("GET", "/v1/snapshots")).toEqual([]);
  });

  it("runs on if the hub does not take its pause, or would publish it", async () => {
    const { nodes, hub, repository, store, load } = await startFleet([{}]);
    const [{ id }] = await nodes[0].spawnHere();
    await store(id, 7);
    await callerOf(hub.url, hub.token)("PATCH", `/api/v1/repositories/${repository}`, {
      visibility: "public",
    });
    expect((await nodes[0].call("POST", `/v1/sandboxes/${id}/pause`)).body.error).toMatch(/is public/);
    expect([await load(id), manifestsIn(hub, repository)]).toEqual([7, []]);
  });

  it("gives a name to one of two nodes that start it at once", async () => {
    const { nodes } = await startFleet([{}, {}]);
    for (const { services } of nodes) vi.spyOn(services.sandboxes, "lookUp").mockResolvedValueOnce([]);
    const outcomes = await Promise.allSettled(nodes.map((node) => node.spawnHere({ name: "twin" })));
    expect(outcomes.map(({ reason }) => reason?.message).sort()).toEqual([
      expect.stringMatching(/409.*there is a sandbox twin already/),
      undefined,
    ]);
    expect(nodes.flatMap(({ services }) => services.sandboxes.all())).toHaveLength(1);
  });

  it("forks a branch on any node, and removes from the hub what nothing names", async () => {
    const scene = await startFleet([{ maxSandboxes: 1 }, { isEmpty: true }], { keepPausedMs: 1 });
    const { nodes, hub, repository, store, load } = scene;
    const [a, b] = nodes;
    const [{ id }] = await a.spawnHere();
    await store(id, 9);
    const { digest } = await b.ok("POST", `/v1/sandboxes/${id}/branch`, { tag: "twig" });
    expect((await b.call("POST", `/v1/sandboxes/${id}/branch`, { tag: "twig" })).status).toBe(409);
    expect(await b.ok("GET", "/v1/snapshots")).toMatchObject([{ tag: "twig", digest, branched_from: id }]);
    const [child] = await a.ok("POST", "/v1/sandboxes", { snapshot_tag: "twig" });
    expect([child.node, child.snapshot_tag, await load(child.id)]).toEqual([b.id, "twig", 9]);
    expect(await b.ok("GET", "/v1/snapshots/twig/info")).toMatchObject({ tag: "twig", digest });

    await a.ok("POST", `/v1/sandboxes/${child.id}/pause`);
    const endings = () => a.ok("GET", "/v1/ended-sandboxes");
    await until(async () => (await endings()).length > 0);
    expect(await endings()).toMatchObject([
      { id: child.id, ending: { reason: "it was paused for too long" } },
    ]);
    const collect = async () => {
      for (const step of ["tidy", "collect", "tidy"])
        for (const { parts } of nodes) await parts.snapshots[step]();
      return manifestsIn(hub, repository);
    };
    expect(await collect()).toEqual([digest]);
    await b.ok("DELETE", "/v1/snapshots/twig");
    expect((await a.call("POST", "/v1/sandboxes", { snapshot_tag: "twig" })).status).toBe(404);
    expect([await collect(), await b.services.engine.store.listTags()]).toEqual([[], []]);
  });

  it("suspends a workspace on one node and resumes it on another", async () => {
    const { nodes, store, load } = await startFleet([{}, { isEmpty: true }]);
    const [a, b] = nodes;
    await b.ok("POST", "/v1/workspaces", { ...probe, name: "thesis" });
    await store("thesis", 5);
    await b.ok("POST", "/v1/workspaces/thesis/suspend");
    await a.stop();
    expect(await b.ok("GET", "/v1/workspaces")).toMatchObject([{ name: "thesis", status: "suspended" }]);
    await b.ok("POST", "/v1/workspaces/thesis/resume");
    expect(await load("thesis")).toBe(5);
    await b.ok("DELETE", "/v1/workspaces/thesis");
    expect(await b.ok("GET", "/v1/workspaces")).toEqual([]);
  });

  it("does not start with a token that cannot store sandboxes in the hub", async () => {
    const { add } = await startFleet([{}]);
    const { hub } = await surroundings();
    const request = { user: "robot", name: "reader", scope: "read" };
    const { body } = await callerOf(hub.url, hub.token)("POST", "/api/v1/tokens", request);
    await expect(add({ token: body.secret })).rejects.toThrow("the fleet cannot use its hub");
  });
});
