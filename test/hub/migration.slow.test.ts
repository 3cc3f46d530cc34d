import { cpSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { pino } from "pino";
import { expect, it } from "vitest";
import { OPERATOR } from "../../hub/accounts/access.js";
import { searchRepositories } from "../../hub/catalogue/search.js";
import { MIGRATIONS } from "../../hub/db/migrate.js";
import { openHub } from "../../hub/hub.js";
import { runMigrations } from "../../server/db/migrations.js";
import { openPostgres } from "../../server/db/postgres.js";
import { openSqlite } from "../../server/db/sqlite.js";
import { connectSqlite } from "../../store/native/sqlite.js";
import { RELEASES } from "../fixtures/frozen.js";
import { makeDiskChain } from "../support/disks.js";
import { newHubPlace } from "../support/hub.js";
import { serve } from "../support/servers.js";
import { until } from "../support/services.js";
import { TEST_PLATFORM, tempStore } from "../support/snapshots.js";
import { Client } from "./client.js";
import { newHub, onEachDatabase } from "./fixture.js";

const { extract, token, password } = RELEASES.find(({ version }) => version === "1.0.0");

/** Each table's rows, in an order in which they can be inserted. */
function readTables(data) {
  const db = connectSqlite(join(data, "hub.db"), {});
  const names = db
    .prepare("select name from sqlite_master where type = 'table' and name not like 'sqlite%' order by rowid")
    .pluck()
    .all();
  const tables = Object.fromEntries(names.map((name) => [name, db.prepare(`select * from ${name}`).all()]));
  db.close();
  return tables;
}

/** The first migration is 1.0.0's whole schema, so this is the database that 1.0.0 would have had there. */
async function load({ data, database }, tables) {
  const db = database
    ? openPostgres(database, pino({ level: "silent" }))
    : await openSqlite(join(data, "hub.db"));
  await db.write(async (tx) => {
    await sql`create table hub (version integer not null, id text not null, has_storage integer not null)`.execute(
      tx,
    );
    await runMigrations(tx, MIGRATIONS.slice(0, 1), { owner: "hub", dialect: db.dialect, version: 0 });
    await tx.deleteFrom("accounts").execute();
    for (const [name, rows] of Object.entries(tables))
      if (rows.length > 0) await tx.insertInto(name).values(rows).execute();
    for (const name of database ? ["audit_events", "tag_history"] : [])
      await sql.raw(`select setval('${name}_id_seq', max(id)) from ${name}`).execute(tx);
  });
  await db.close();
}

onEachDatabase("the database of 1.0.0", (backEnds) => {
  it("migrates with every row, and takes audit filters, webhooks and a mirror", async () => {
    const data = extract("hub");
    const before = readTables(data);
    const { database } = (await newHubPlace(backEnds)).location;
    if (database) await load({ database }, before);
    const [upstream, receiver] = [await newHub(), await serve((_req, res) => res.end())];
    const options = {
      mirrors: [{ name: "hq", url: upstream.url, credential: upstream.adminToken }],
      webhookAllow: [receiver.host],
    };
    const hub = await newHub({ place: { location: { data, database } } }, options);

    const { read } = hub.inner.db;
    expect((await read.selectFrom("hub").select("version").executeTakeFirst()).version).toBe(
      MIGRATIONS.length,
    );
    for (const name of [
      "accounts",
      "members",
      "tokens",
      "repositories",
      "blobs",
      "manifests",
      "tags",
      "tag_history",
    ]) {
      const rows = await read.selectFrom(name).select(Object.keys(before[name][0])).execute();
      expect(rows, name).toEqual(expect.arrayContaining(before[name]));
    }
    const events = before.audit_events.map(({ event }) => JSON.parse(event));
    const columns = await read.selectFrom("audit_events").select(["time", "action"]).orderBy("id").execute();
    expect(columns.slice(0, -1)).toEqual(events.map(({ time, action }) => ({ time, action })));
    const pushes = events.filter(({ action }) => action === "manifest.push").reverse();
    const found = await hub.admin.api("GET", `/audit?action=push&since=${pushes[1].time}`);
    expect(found.events).toEqual(pushes.slice(0, 2));

    await new Client(hub.url, token).pull("team/app", "v1");
    const { secret } = await hub.anonymous.api("POST", "/login", { username: "alice", password });
    await hub.admin.api("POST", "/webhooks", { repositories: "team/app", url: receiver.url });
    await new Client(hub.url, secret).pushArtifact("team/app", "after", ["new"]);
    await until(() => receiver.requests.length > 0);
    const { digest } = await upstream.admin.pushArtifact("far/app", "v1", ["far"]);
    expect(await hub.admin.pull("hq/far/app", "v1")).toBe(digest);
  });

  it("is searched by its words at once, then by recipes and packages, and keeps a rebuilt base's name", async () => {
    const [source, store] = [await newHub(), await tempStore()];
    const { base, app } = await makeDiskChain(store, {}, { platform: TEST_PLATFORM });
    for (const [name, snapshot] of [
      ["zoo/base", base],
      ["aaa/copy", base],
      ["bob/old-app", app],
      ["zoo/base", app],
    ])
      await source.admin.pushSnapshot(name, "latest", store, snapshot);
    await source.collect();
    await source.stop();

    // What 1.0.0 would have stored for the same pushes.
    const [frozen, now] = [readTables(extract("hub")), readTables(source.location.data)];
    const columnsOf = (name) => Object.keys(frozen[name][0] ?? now[name][0] ?? {});
    const asBefore = (name) =>
      now[name].map((row) => Object.fromEntries(columnsOf(name).map((column) => [column, row[column]])));
    const tables = Object.fromEntries(Object.keys(frozen).map((name) => [name, asBefore(name)]));
    tables.hub[0].version = 1;
    tables.search_terms = ["bob", "old", "app", "=arch:x86_64"].map((term) => ({
      repository: "bob/old-app",
      term,
    }));
    const { data, database } = (await newHubPlace(backEnds)).location;
    cpSync(join(source.location.data, "storage"), join(data, "storage"), { recursive: true });
    await load({ data, database }, tables);

    const unserved = await openHub({ data, database });
    const early = await searchRepositories(unserved, OPERATOR, { q: "old-app", arch: "x86_64" });
    await unserved.close();
    expect(early.repositories).toMatchObject([{ name: "bob/old-app" }]);
    const hub = await newHub({ place: { location: { data, database } } });
    const found = async (query) =>
      (await hub.admin.api("GET", `/search?sort=name&${query}`)).repositories.map(({ name }) => name);
    await expect
      .poll(() => found("q=vision&package=tensorflow"), { timeout: 60_000 })
      .toEqual(["bob/old-app", "zoo/base"]);
    const { links } = await hub.admin.api("GET", "/repositories/bob/old-app/-/snapshots/latest");
    expect(links[0].origin).toMatchObject({ repository: "zoo/base", moved: true });
  });
});
