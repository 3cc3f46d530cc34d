import { Client } from "undici";
import { Membership } from "../../daemon/fleet/membership.js";
import { type Need, Placement } from "../../daemon/fleet/placement.js";
import { type FleetSettings, openFleetDatabase, readFleetSettings } from "../../daemon/fleet/settings.js";
import { newRecord } from "../../daemon/records/record.js";
import { Records } from "../../daemon/records/records.js";
import { bakeProbe } from "../../runtime/bake/probe.js";
import { withEngine } from "../../runtime/open-runtime.js";
import type { Platform } from "../../schemas/platform.js";
import { query } from "../../scripts/servers/launch-postgres.js";
import { createLog } from "../../server/log.js";
import { atMostAbove, atMostTimes, type Figure } from "../figure.js";
import { check, interleave, time, timed } from "../measure.js";
import type { Workbench } from "../workbench.js";

const SAMPLES = 1000;
const RATE_MS = 2000;
const WRITERS = 8;
const VENDORS = ["GenuineIntel", "AuthenticAMD"];

/** Two real daemons for forwarding, and rows that stand for nodes and sandboxes for the rest. */
export async function fleet(bench: Workbench): Promise<Figure[]> {
  const newDatabase = await bench.newPostgres();
  const home = bench.newFolder();
  const platform = await withEngine({ home, route: "direct" }, async (engine) => {
    await bakeProbe(engine, { tag: "probe", memoryMib: 128 });
    return (await engine.store.getTag("probe"))?.platform as Platform;
  });
  const forwarded = await forwarding(bench, home, await newDatabase("real"));
  const small = await simulate(await newDatabase("small"), 100, platform);
  const large = await simulate(await newDatabase("large"), 1000, platform);
  try {
    return [forwarded, await placing(small, large, platform), ...(await limitsOf(large))];
  } finally {
    await Promise.all([small.db.close(), large.db.close()]);
  }
}

async function forwarding(bench: Workbench, home: string, database: string): Promise<Figure> {
  const { env } = await bench.newHub();
  const flags = ["--database", database, "--advertise", "http://127.0.0.1:0", "--on-stop", "kill"];
  const serve = async (FORKD_HOME: string) =>
    new Client(await bench.serveDaemon(flags, { ...env, FORKD_HOME }));
  const [holder, other] = [await serve(home), await serve(bench.newFolder())];
  const post = async (client: Client, path: string, json?: object): Promise<unknown> => {
    const headers = { "content-type": "application/json" };
    const answer = await client.request({ method: "POST", path, headers, body: JSON.stringify(json) });
    check(answer.statusCode < 300, `${path} was answered with ${answer.statusCode}`);
    return answer.body.json();
  };
  const [{ id }] = (await post(holder, "/v1/sandboxes", { snapshot_tag: "probe" })) as [{ id: string }];
  const ping = (client: Client) => timed(() => post(client, `/v1/sandboxes/${id}/ping`));
  const contestants = { direct: ping(holder), forwarded: ping(other) };
  await interleave(SAMPLES, contestants);
  const { direct, forwarded } = await interleave(SAMPLES, contestants);
  const metrics = await (await other.request({ method: "GET", path: "/metrics" })).body.text();
  check(metrics.includes(`forkd_fleet_forwarded_total ${2 * SAMPLES}\n`), "the pings were not forwarded");
  await Promise.all([holder.close(), other.close()]);
  const work = "Ping a sandbox through another node of the fleet";
  return {
    work,
    unit: "ms",
    ours: forwarded.ms,
    peer: ["on its own node", direct.ms],
    target: atMostAbove(2),
  };
}

/**
 * Each node runs 100 sandboxes. Half are of each vendor, and a quarter are full. All have the snapshot `common`,
 * one in ten has `rare`, and each has 20 others.
 */
async function simulate(database: string, nodes: number, platform: Platform) {
  const settings = readFleetSettings({
    database: `${database}?query_timeout=60000`,
    advertise: "http://127.0.0.1:1",
  }) as FleetSettings;
  const log = createLog("silent");
  const db = await openFleetDatabase(settings, log);
  const vm = { pid: 1, rebooted: false, ports: [], platform };
  const details = JSON.stringify(newRecord({ snapshot_tag: "common", settings: {}, vm }));
  const kinds = VENDORS.map((vendor, at) => {
    return `('${at}', '${JSON.stringify({ probe: { ...platform.cpu, vendor, scalesTsc: true } })}')`;
  });
  const [node, each] = ["'node-' || left(md5(n::text), 12)", `generate_series(1, ${nodes}) n`];
  await query(
    database,
    `insert into fleet values ('bench/fleet', 0, 0, 0);
    insert into cpus values ${kinds.join()};
    insert into nodes select ${node}, '', case when n % 8 < 2 then 0 else 1 + n * 7 % 900 end, (n % 2)::text, 0, 1e12,
      100 from ${each};
    insert into node_tags select 'common', ${node}, 1 from ${each};
    insert into node_tags select 'rare', ${node}, 1 from ${each} where n % 10 = 5;
    insert into node_tags select 'other-' || (n + k) % 500, ${node}, 1 from ${each}, generate_series(1, 20) k;
    insert into sandboxes (id, owner, node, name, state, deadline, details)
      select 'sb-' || left(md5(n || ' ' || k), 12), '', ${node}, 'name-' || n || '-' || k, 'running', 4e12, '${details}'
      from ${each}, generate_series(1, 100) k`,
  );
  await query(database, "vacuum analyze");
  const join = async (): Promise<Membership> => {
    const own = await openFleetDatabase(settings, log);
    closes.push(() => own.close());
    const member = new Membership(own, settings, log);
    await member.join();
    return member;
  };
  const closes = [() => db.close()];
  return {
    db: { close: () => Promise.all(closes.map((close) => close())) },
    ...{ placement: new Placement(db, 0), records: new Records(db, log), nodes, join },
  };
}

type Simulated = Awaited<ReturnType<typeof simulate>>;

/** What a node asks the database for a spawn with a name: whether that is free, and where to go. */
async function placing(small: Simulated, large: Simulated, platform: Platform): Promise<Figure> {
  const rows = [];
  for (const tag of ["common", "rare", "uncached"]) {
    const need: Need = { n: 1, tags: [tag], askHub: async () => [platform] };
    const place = ({ placement, records }: Simulated) =>
      timed(async () => {
        check((await records.find("name-50-free")).length === 0, "the name is taken");
        check(!(await placement.candidates(need).next()).done, "no node was chosen");
      });
    const times = await interleave(SAMPLES, { small: place(small), large: place(large) });
    rows.push({ tag, small: times.small.ms, large: times.large.ms });
  }
  const worst = rows.reduce((a, b) => (a.large / a.small > b.large / b.small ? a : b));
  return {
    work: `Place a sandbox among 1,000 nodes and 100,000 records, the worst of 3 snapshots (${worst.tag})`,
    unit: "ms",
    ours: worst.large,
    peer: ["a tenth of them", worst.small],
    target: atMostTimes(2),
  };
}

async function limitsOf({ records, join, nodes }: Simulated): Promise<Figure[]> {
  const listMs = await time(async () =>
    check((await records.listEverywhere()).length === nodes * 100, "short"),
  );
  const members = await Promise.all(Array.from({ length: WRITERS }, join));
  const rate = async (work: (member: Membership) => Promise<boolean>): Promise<number> => {
    const endMs = performance.now() + RATE_MS;
    let count = 0;
    const repeat = async (member: Membership): Promise<void> => {
      for (; performance.now() < endMs; count++) check(await work(member), "the database refused");
    };
    await Promise.all(members.map(repeat));
    return (count * 1000) / RATE_MS;
  };
  const commit = async (member: Membership): Promise<boolean> => {
    const record = newRecord({ snapshot_tag: "common", settings: {}, state: "running", node: member.id });
    return (await member.commit([record])).size === 0;
  };
  const beat = (member: Membership): Promise<boolean> => member.beat().then(() => member.isAvailable);
  return [
    { work: "There, read all records for a list", unit: "ms", ours: listMs },
    { work: `There, commits by ${WRITERS} nodes`, unit: "a second", ours: await rate(commit) },
    { work: `There, heartbeats by ${WRITERS} nodes`, unit: "a second", ours: await rate(beat) },
  ];
}
