import { cpSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { startDaemon } from "../../../daemon/start-daemon.js";
import { connectSqlite } from "../../../store/native/sqlite.js";
import { callerOf } from "../../support/daemon.js";
import { probeHome } from "../../support/guests.js";
import { startTestHub } from "../../support/hub.js";
import { query, sharedPostgres } from "../../support/postgres.js";
import { tempDir } from "../../support/temp.js";
import { ADDRESS, ask } from "../services.js";

export const TOKEN = "the-token-of-the-fleet-tests";

let shared;

/** One hub, with an ordinary account for fleets, and one store with the probe guest, for the whole test file. */
export function surroundings() {
  shared ??= (async () => {
    const [hub, home, postgres] = await Promise.all([startTestHub(), probeHome(), sharedPostgres()]);
    return { hub, home, postgres, token: await addAccount(hub) };
  })();
  return shared;
}

/** Gives a token of the scope write. */
export async function addAccount(hub) {
  const call = callerOf(hub.url, hub.token);
  await call("POST", "/api/v1/accounts", { name: "robot" });
  const { body } = await call("POST", "/api/v1/tokens", { user: "robot", name: "fleet", scope: "write" });
  return body.secret;
}

export function copyOf(home) {
  const copy = tempDir();
  cpSync(home, copy, { recursive: true, filter: (path) => !/\/store\/(restored|leases)\//.test(path) });
  return copy;
}

/** The digests that a hub's repository holds, with or without a tag. */
export function manifestsIn(hub, repository) {
  const db = connectSqlite(join(hub.location.data, "hub.db"), { readonly: true });
  const digests = db.prepare("select digest from manifests where repository = ?").pluck().all(repository);
  db.close();
  return digests;
}

/**
 * A new fleet, whose daemons run in this process until the test ends. Each of `members` is the options of one.
 * It has the probe guest in its store, unless it is `isEmpty`.
 */
export async function startFleet(members, common = {}) {
  const { hub, home, postgres, token } = await surroundings();
  const database = await postgres.newDatabase();
  const nodes = [];
  onTestFinished(async () => {
    for (const { services } of nodes) for (const each of services.sandboxes.all()) each.launched?.vm.kill();
    await Promise.allSettled(nodes.map((node) => node.stop({ drainMs: 0 })));
  });

  async function add({ isEmpty, through = async () => database, ...options } = {}) {
    const daemon = await startDaemon({
      ...{ bind: "127.0.0.1:0", advertise: "http://127.0.0.1:0", bearerToken: TOKEN, logLevel: "silent" },
      ...{ home: isEmpty ? tempDir() : copyOf(home), hub: hub.url, token, database: await through(database) },
      ...common,
      ...options,
    });
    const call = callerOf(daemon.url, TOKEN);
    const ok = async (...request) => {
      const { status, body } = await call(...request);
      if (status >= 300) throw new Error(`${request[0]} ${request[1]}: ${status} ${JSON.stringify(body)}`);
      return body;
    };
    const { parts } = daemon.services.fleet;
    /** The headers of a request that another node has placed here. */
    const placed = () => ({ "forkd-node": parts.member.id, "forkd-placed": "1" });
    const spawnHere = (more) => ok("POST", "/v1/sandboxes", { snapshot_tag: "probe", ...more }, placed());
    nodes.push({ ...daemon, id: parts.member.id, parts, call, ok, placed, spawnHere });
    return nodes.at(-1);
  }
  for (const options of members) await add(options);

  const running = (id) =>
    nodes.flatMap(({ services }) => services.sandboxes.match(id)).find((s) => s.isRunning);
  return {
    ...{ nodes, add, hub, database },
    repository: nodes[0]?.parts.snapshots.repository,
    rows: (text) => query(database, text),
    store: (id, value) => ask(running(id), "store", ADDRESS, value),
    load: (id) => ask(running(id), "load", ADDRESS),
  };
}
