import { sql } from "kysely";
import type { Database } from "../../server/db/database.js";
import { type Migration, runMigrations } from "../../server/db/migrations.js";
import type { SandboxRecord } from "./record.js";

type Columns = Pick<SandboxRecord, "id" | "owner" | "node" | "name" | "state" | "deadline" | "snapshot">;

export interface Tables {
  /** One row. */
  daemon: { version: number };
  /** `details` is the rest of the record, as JSON. */
  sandboxes: Columns & { details: string };
  /** A user's sandboxes that are about to run. */
  reservations: { id: string; owner: string; memory_mib: number; expires_at: number };
  branches: { node: string; tag: string; digest: string; facts: string };

  // The rest is empty outside a fleet.
  /** One row. `clock` counts the ms in which nodes could reach the database, and the other times are by it. */
  fleet: { repository: string; clock: number; ticked_at_ms: number; collected_at: number };
  /** `room` is how many more sandboxes it takes. `cpu` is a row of `cpus`. It is dead from `expires` on. */
  nodes: {
    id: string;
    url: string;
    room: number;
    running: number;
    cpu: string;
    draining: number;
    expires: number;
  };
  /** The kinds of host. `facts` is JSON. */
  cpus: { id: string; facts: string };
  /** What each node has in its store, and with `fits` can resume. */
  node_tags: { tag: string; node: string; fits: number };
  /** All that was sent to the fleet's repository. While `writer` is a node, a record may yet come to name it. */
  hub_snapshots: { name: string; writer: string };
  fleet_branches: { tag: string; snapshot: string; details: string };
}

const MIGRATIONS: Migration[] = [
  ({ name }) => `
    create table sandboxes (
      id ${name} primary key, owner ${name} not null, node ${name} not null, name ${name},
      state text not null, deadline bigint, snapshot text, details text not null);
    create unique index names_in_use on sandboxes (owner, name) where name is not null and state <> 'ended';
    create index sandboxes_by_name on sandboxes (name, deadline) where name is not null;
    create index sandboxes_by_state on sandboxes (state, deadline);
    create table branches (
      node ${name} not null, tag ${name} not null, digest text not null, facts text not null,
      primary key (node, tag))`,
  ({ name }) => `
    create index sandboxes_by_owner on sandboxes (owner, state, deadline);
    create table reservations (
      id ${name} primary key, owner ${name} not null, memory_mib integer not null, expires_at bigint not null)`,
  ({ name }) => `
    create index sandboxes_by_node on sandboxes (node, deadline) where state <> 'ended';
    create table fleet (
      repository text not null, clock bigint not null, ticked_at_ms bigint not null,
      collected_at bigint not null);
    create table nodes (
      id ${name} primary key, url text not null, room integer not null, cpu ${name} not null,
      draining integer not null, expires bigint not null, running integer not null);
    create index nodes_by_room on nodes (cpu, room);
    create index nodes_by_running on nodes (running);
    create table cpus (id ${name} primary key, facts text not null);
    create table node_tags (
      tag ${name} not null, node ${name} not null references nodes (id) on delete cascade,
      fits integer not null, primary key (tag, fits, node));
    create index node_tags_by_node on node_tags (node);
    create table hub_snapshots (name text primary key, writer ${name} not null);
    create table fleet_branches (tag ${name} primary key, snapshot text not null, details text not null)`,
];

export function migrate(db: Database<Tables>): Promise<void> {
  return db.write(async (tx) => {
    await sql`create table if not exists daemon (version integer not null)`.execute(tx);
    const { version = 0 } = (await tx.selectFrom("daemon").select("version").executeTakeFirst()) ?? {};
    if (version === MIGRATIONS.length) return;
    await runMigrations(tx, MIGRATIONS, { owner: "daemon", dialect: db.dialect, version });
    await tx.deleteFrom("daemon").execute();
    await tx.insertInto("daemon").values({ version: MIGRATIONS.length }).execute();
  });
}
