import { beforeAll, expect, it, onTestFinished } from "vitest";
import { freePort } from "../../../scripts/servers/launch.js";
import { forkd, forkdOk } from "../../support/cli.js";
import { faultyLine } from "../../support/faulty-line.js";
import { describeWithPeers } from "../../support/peers.js";
import { sharedPostgres } from "../../support/postgres.js";
import { until } from "../../support/services.js";
import { tempDir } from "../../support/temp.js";
import { OPERATOR_TOKEN, startScene } from "./scene.js";

describeWithPeers(["postgres"], "users of a fleet", () => {
  let scene, postgres;

  beforeAll(async () => {
    [scene, postgres] = await Promise.all([startScene(), sharedPostgres()]);
  });

  async function startNodes() {
    const line = await faultyLine(await postgres.newDatabase());
    const database = line.url;
    const join = async () => {
      const bind = `127.0.0.1:${await freePort()}`;
      const limits = { maxSandboxes: 3, quotaSandboxes: 4, onStop: "kill" };
      return scene.serve({ bind, database, advertise: `http://${bind}`, ...limits });
    };
    const nodes = [await join(), await join()];
    onTestFinished(() => Promise.all(nodes.map((node) => node.stop({ drainMs: 0 }))));
    return { nodes, line };
  }

  it("have one quota, and their own sandboxes through any node", async () => {
    const { nodes, line } = await startNodes();
    const tries = Array.from({ length: 5 }, (_, at) => nodes[at % 2].alice.trySpawn({ name: `box-${at}` }));
    expect((await Promise.all(tries)).map(({ status }) => status).sort()).toEqual([201, 201, 201, 201, 429]);
    const hers = await nodes[0].alice.ok("GET", "/v1/sandboxes");
    expect(new Set(hers.map(({ node }) => node)).size).toBe(2);
    for (const { alice, bob } of nodes) {
      for (const { id, name } of hers) {
        for (const typed of [id, name, id.slice(0, 11)]) {
          await alice.ok("POST", `/v1/sandboxes/${typed}/ping`);
          expect((await bob.call("POST", `/v1/sandboxes/${typed}/ping`)).status).toBe(404);
        }
      }
      expect(await alice.ok("GET", "/v1/stats")).toHaveLength(4);
      for (const list of ["sandboxes", "stats"]) expect(await bob.ok("GET", `/v1/${list}`)).toEqual([]);
    }
    expect((await nodes[0].bob.call("GET", "/v1/sandboxes/a%00")).status).toBe(404);

    line.fault = (_, connection) => connection.reset();
    for (const { alice, bob } of nodes) {
      for (const { id } of hers) {
        await alice.ok("POST", `/v1/sandboxes/${id}/ping`);
        expect((await bob.call("POST", `/v1/sandboxes/${id}/ping`)).status).toBe(503);
      }
      expect((await alice.call("GET", "/v1/ended-sandboxes")).status).toBe(503);
    }
    line.fault = () => {};
    await until(() => nodes.every(({ services }) => services.records.isAvailable));
    for (const { id } of hers) await nodes[0].alice.ok("DELETE", `/v1/sandboxes/${id}`);
  });

  it("have sandboxes that the operator's command line shows, and reaches as ACCOUNT.NAME", async () => {
    const [{ alice, url }] = (await startNodes()).nodes;
    await alice.ok("POST", "/v1/workspaces", { name: "desk", snapshot_tag: "probe" });
    const [{ id, node }] = await alice.ok("GET", "/v1/sandboxes");
    const env = {
      FORKD_URL: url,
      FORKD_TOKEN: OPERATOR_TOKEN,
      FORKD_HUB_URL: scene.hub.url,
      FORKD_HOME: tempDir(),
    };
    const run = async (...args) => (await forkdOk(args, env)).stdout;
    expect(await run("ls")).toMatch(new RegExp(`OWNER +NODE +PORTS\\n${id} .* alice +${node}\\n`));
    expect(await run("logs", "alice.desk")).toContain("started from");
    expect(await run("inspect", "alice.desk")).toContain(id);
    for (const [from, to] of [
      ["alice.absent:/x", "."],
      ["absent:/x", "log.txt:1"],
    ])
      expect((await forkd(["cp", from, to], env)).stderr).toContain(`no sandbox ${from.split(":")[0]} `);
    expect(await run("workspace", "suspend", "alice.desk")).toMatch(/^desk suspended .* owner=alice$/m);
  });

  it("resume and fork on any node what others cannot", async () => {
    const { nodes } = await startNodes();
    const [first, second] = nodes;
    const { live_sandbox_id } = await first.alice.ok("POST", "/v1/workspaces", {
      name: "desk",
      snapshot_tag: "probe",
    });
    await second.alice.ok("POST", `/v1/sandboxes/${live_sandbox_id}/branch`, { tag: "mine" });
    await second.alice.ok("POST", "/v1/workspaces/desk/suspend");
    const { current_state_tag } = await first.operator.ok("GET", "/v1/workspaces/alice.desk");
    await first.operator.ok("POST", `/v1/sandboxes/${(await first.operator.spawn()).id}/branch`, {
      tag: "theirs",
    });
    for (const { bob } of nodes) {
      expect((await bob.call("POST", "/v1/workspaces/desk/resume")).status).toBe(404);
      for (const snapshot_tag of [current_state_tag, "alice/mine", "theirs"])
        expect((await bob.trySpawn({ snapshot_tag })).status).toBe(404);
    }
    expect(await first.alice.ok("POST", "/v1/workspaces/desk/resume")).toMatchObject({ owner: "alice" });
    for (const { alice } of nodes) await alice.spawn({ snapshot_tag: "mine" });
  });
});
