// Nodes that are drained, die, or lose the database.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { removeNode } from "../../../daemon/fleet/remove-node.js";
import { deferred } from "../../../runtime/deferred.js";
import { forkd } from "../../support/cli.js";
import { faultyLine } from "../../support/faulty-line.js";
import { describeWithPeers } from "../../support/peers.js";
import { statusOf } from "../../support/processes.js";
import { until } from "../../support/services.js";
import { probe } from "../services.js";
import { startFleet, TOKEN } from "./scene.js";

const QUICK = { nodeTimeoutMs: 4000 };

/** A way to the database that the test can cut. */
function breakable() {
  const lines = [];
  const set = (fault) => {
    for (const line of lines) line.fault = fault;
  };
  return {
    async through(database) {
      lines.push(await faultyLine(database));
      return lines.at(-1).url;
    },
    set,
    cut: () => set((_, connection) => connection.reset()),
    mend: () => set(() => {}),
  };
}

/** Resumes a sandbox on a node, which loses the database just as the VM has started. */
async function resumeAndCut(node, id, line) {
  const { engine } = node.services;
  const [fork, started] = [engine.fork.bind(engine), deferred()];
  vi.spyOn(engine, "fork").mockImplementationOnce(async (...args) => {
    const vms = await fork(...args);
    line.cut();
    started.resolve(vms[0].pid);
    return vms;
  });
  const late = node.call("POST", `/v1/sandboxes/${id}/resume`, {}, node.placed());
  return { late, pid: await started.promise };
}

describeWithPeers(["postgres"], "a fleet", () => {
  it("loses none of 20 sandboxes in a drain, and no request to one", async () => {
    const { nodes, store, load } = await startFleet([{}, { isEmpty: true }, { isEmpty: true }]);
    const [a, b] = nodes;
    const made = await a.spawnHere({ n: 20, ttl_secs: 3000 });
    for (const [at, { id }] of made.entries()) await store(id, 100 + at);
    let isDrained = false;
    const pinging = [a, b].map(async (node, at) => {
      while (!isDrained)
        await Promise.all([node.ok("POST", `/v1/sandboxes/${made[at * 10].id}/ping`), sleep(50)]);
    });
    const drained = await forkd(["drain", a.id, "--json"], { FORKD_URL: b.url, FORKD_TOKEN: TOKEN });
    isDrained = true;
    await Promise.all(pinging);
    expect(drained.json).toEqual({ node: a.id, moved: 20, paused: [], stayed: [] });
    expect(await Promise.all(made.map(({ id }) => load(id)))).toEqual(made.map((_, at) => 100 + at));
    for (const { status, node, expires_at_unix } of await a.ok("GET", "/v1/sandboxes")) {
      expect([status, node === a.id]).toEqual(["running", false]);
      expect(expires_at_unix - made[0].expires_at_unix).toBeLessThan(180);
    }
    expect([(await a.call("GET", "/readyz")).status, (await b.call("GET", "/readyz")).status]).toEqual([
      503, 200,
    ]);
    expect(await b.ok("GET", "/v1/nodes")).toContainEqual({
      ...{ id: a.id, url: a.url, status: "draining", sandboxes: 0, room: 0 },
    });
  });

  it("keeps what the last node ran until the next one comes", async () => {
    const { nodes, add, store, load, rows } = await startFleet([{}]);
    const [{ id }] = await nodes[0].spawnHere();
    await nodes[0].ok("POST", "/v1/workspaces", { ...probe, name: "w" });
    await Promise.all([store(id, 1), store("w", 2)]);
    await nodes[0].stop();
    expect(await rows("select id from nodes")).toEqual([]);
    const next = await add({ isEmpty: true });
    // A request waits for a move, also in the middle of the resume, when a workspace has no sandbox to show.
    await until(() => next.services.sandboxes.named("w")?.record.state.match(/resuming|running/));
    for (const typed of ["w", id]) await next.ok("POST", `/v1/sandboxes/${typed}/ping`);
    expect([await load(id), await load("w")]).toEqual([1, 2]);
  });

  it("ends the sandboxes of a node that is cut off, which kills them when it returns, and joins anew", async () => {
    const line = breakable();
    const { nodes, store, load } = await startFleet([{ through: line.through }, {}], QUICK);
    const [a, b] = nodes;
    const [runs, resumes] = await a.spawnHere({ n: 2 });
    await store(resumes.id, 3);
    await a.ok("POST", `/v1/sandboxes/${resumes.id}/pause`);
    const { late, pid } = await resumeAndCut(a, resumes.id, line);
    await until(async () => (await b.ok("GET", "/v1/nodes")).length === 1);
    // Before anyone else may resume it.
    await until(() => !statusOf(pid));
    const { ending } = await b.ok("GET", `/v1/sandboxes/${runs.id}/logs`);
    expect(ending.reason).toBe(`its node ${a.id} died, or stopped answering`);
    await b.ok("POST", `/v1/sandboxes/${resumes.id}/resume`);

    line.mend();
    await until(() => !statusOf(runs.pid));
    expect((await late).status).toBe(503);
    await until(async () => (await b.ok("GET", "/v1/nodes")).length === 2);
    expect(await a.ok("GET", "/v1/sandboxes")).toMatchObject([{ id: resumes.id, node: b.id }]);
    expect([a.services.sandboxes.all(), a.parts.launcher.room, await load(resumes.id)]).toEqual([
      [],
      1000,
      3,
    ]);
    expect((await a.spawnHere())[0].node).not.toBe(a.id);
  });

  it("counts no outage of the database against a node, and serves running sandboxes through it", async () => {
    const [first, second] = [breakable(), breakable()];
    const members = [{ through: first.through }, { through: second.through }];
    const { nodes, store, load } = await startFleet(members, QUICK);
    const [a, b] = nodes;
    const [{ id }, paused] = await a.spawnHere({ n: 2 });
    await store(paused.id, 4);
    await a.ok("POST", `/v1/sandboxes/${paused.id}/pause`);
    const ping = `/v1/sandboxes/${id}/ping`;
    await b.ok("POST", ping);
    const { late } = await resumeAndCut(a, paused.id, {
      cut: () => [first, second].map((line) => line.cut()),
    });
    await sleep(QUICK.nodeTimeoutMs * 1.25);
    for (const node of nodes) {
      await node.ok("POST", ping);
      expect((await node.call("POST", `/v1/sandboxes/${id}/pause`)).status).toBe(503);
      expect((await node.call("POST", "/v1/sandboxes", probe)).status).toBe(503);
    }
    // The other node is back first, and finds the last heartbeat of this one older than the timeout.
    second.mend();
    await until(() => b.parts.member.isAvailable);
    await sleep(QUICK.nodeTimeoutMs / 10);
    first.mend();
    await until(() => a.parts.member.isAvailable);
    expect(await b.ok("GET", `/v1/sandboxes/${id}`)).toMatchObject({ status: "running", node: a.id });
    // Its node could not know that nobody else would resume it.
    expect((await late).status).toBe(503);
    await b.ok("POST", `/v1/sandboxes/${paused.id}/resume`);
    expect(await load(paused.id)).toBe(4);
  });

  it("acknowledges no pause that the database has refused to commit", async () => {
    const { nodes, rows } = await startFleet([{}]);
    const [{ id }] = await nodes[0].spawnHere();
    await rows("alter table sandboxes add constraint fault check (state <> 'paused')");
    const commit = vi.spyOn(nodes[0].parts.member, "commit");
    const refusals = () => commit.mock.settledResults.filter(({ type }) => type === "rejected").length;
    const pausing = nodes[0].ok("POST", `/v1/sandboxes/${id}/pause`);
    expect(await Promise.race([pausing, until(() => refusals() > 1).then(() => "waits")])).toBe("waits");
    await rows("alter table sandboxes drop constraint fault");
    await pausing;
    expect(await rows("select state, node from sandboxes")).toEqual([{ state: "paused", node: "" }]);
  });

  it("does not resume by itself the older state of a workspace whose node died in a drain", async () => {
    const { nodes, rows } = await startFleet([{}]);
    await nodes[0].ok("POST", "/v1/workspaces", { ...probe, name: "w" });
    const { db, member, sandboxes, limits } = nodes[0].parts;
    await member.commit([{ ...sandboxes.get("w").record, state: "pausing", remaining_ms: 60_000 }]);
    await db.write((tx) => removeNode(tx, member.id, { ...limits, isLeaving: true }));
    expect(await rows("select node from sandboxes where state = 'paused'")).toEqual([{ node: "" }]);
  });

  it("comes to one outcome when the answers to its commits are lost", async () => {
    const line = breakable();
    const { nodes, store, load, rows } = await startFleet([{ through: line.through }]);
    const [a] = nodes;
    let commits = 0;
    line.set((bytes, connection, isAnswer) => {
      if (isAnswer && bytes.includes("COMMIT") && commits++ % 2 === 0) connection.reset();
    });
    const untilDone = async (...request) => until(async () => (await a.call(...request)).status !== 503);
    await untilDone("POST", "/v1/sandboxes", { ...probe, name: "a" });
    await store("a", 8);
    for (const step of ["pause", "resume"]) await untilDone("POST", `/v1/sandboxes/a/${step}`);
    expect([await load("a"), await rows("select state from sandboxes")]).toEqual([8, [{ state: "running" }]]);
    expect(commits).toBeGreaterThan(10);
    line.mend();
  });
});
