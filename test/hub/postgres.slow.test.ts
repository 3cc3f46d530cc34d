import { sql } from "kysely";
import { expect, it, vi } from "vitest";
import { faultyLine } from "../support/faulty-line.js";
import { newHubPlace } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { query, sharedPostgres, startPgBouncer, startPostgres } from "../support/postgres.js";
import { makeCertificates } from "../support/servers.js";
import { until } from "../support/services.js";
import { artifactOf } from "./client.js";
import { HOUR, newHub } from "./fixture.js";

const TIMEOUT = "?query_timeout=3000";

const newDatabase = async (defaults) => (await sharedPostgres()).newDatabase(defaults);
const beginUpload = (hub) => hub.admin.outcome("POST", "/v2/a/b/blobs/uploads/");
const recovery = (hub) => until(async () => (await beginUpload(hub)) === "202");

describeWithPeers(["postgres"], "a server's defaults", () => {
  it.each(["repeatable read", "serializable"])(
    "do not let collection take a layer from the push that it waits for, at %s",
    async (level) => {
      const database = await newDatabase({ default_transaction_isolation: level });
      const line = await faultyLine(database);
      const place = await newHubPlace();
      const [pusher, collector] = [
        await newHub({ place }, { database: line.url }),
        await newHub({ place }, { database }),
      ];
      for (const blob of ["{}", "layer"]) await pusher.admin.pushBlob("a/b", blob);
      await pusher.age(HOUR);

      // The push holds the lock, with its manifest written, while collection comes to the repository.
      const { write } = collector.inner.db;
      let pushing;
      let writes = 0;
      collector.inner.db.write = async (work) => {
        if (++writes !== 2) return write(work);
        const held = await new Promise((resolve) => {
          line.fault = (bytes, { upstream }) => {
            if (!bytes.includes('insert into "audit_events"')) return;
            upstream.cork();
            resolve(upstream);
          };
          pushing = pusher.admin.putManifest("a/b", "v1", artifactOf(["layer"]));
        });
        const sweeping = write(work);
        await until(async () => (await query(database, "select from pg_locks where not granted")).length);
        held.uncork();
        return sweeping;
      };
      expect((await collector.collect()).blobs).toBe(0);
      expect((await pushing).status).toBe(201);
      await collector.admin.pull("a/b", "v1");
    },
  );

  it.each([
    ["off", "on"],
    ["remote_apply", "remote_apply"],
  ])("make no commit less than durable: synchronous_commit %s becomes %s", async (given, used) => {
    const { inner } = await newHub({}, { database: await newDatabase({ synchronous_commit: given }) });
    const { rows } = await inner.db.write((tx) => sql`show synchronous_commit`.execute(tx));
    expect(rows).toEqual([{ synchronous_commit: used }]);
  });
});

describeWithPeers(["postgres"], "a failover", () => {
  it("that leaves the open connections silent gives 503 for a while, and then all works", async () => {
    const line = await faultyLine(await newDatabase());
    const hub = await newHub({}, { database: line.url + TIMEOUT });
    await Promise.all([1, 2, 3, 4, 5].map((n) => hub.admin.pushArtifact("a/b", `v${n}`, [])));
    line.silenceAll();
    const ready = hub.anonymous.call("GET", "/readyz");
    expect(await beginUpload(hub)).toBe("503 UNAVAILABLE");
    expect(await ready).toMatchObject({ status: 503, json: { database: false } });
    // The other silent connections fail no request of their own.
    await Promise.all([1, 2, 3, 4, 5].map((n) => hub.admin.pull("a/b", `v${n}`)));
    expect([await beginUpload(hub), await hub.anonymous.outcome("GET", "/readyz")]).toEqual(["202", "200"]);
  });

  it.each([
    ["between two statements", () => 0],
    ["halfway through one", (bytes) => bytes.length - 30],
  ])("that silences a write %s frees the lock for every replica", async (_, bytesPassed) => {
    const database = await newDatabase();
    const line = await faultyLine(database);
    const place = await newHubPlace();
    const first = await newHub({ place }, { database: line.url + TIMEOUT });
    const second = await newHub({ place }, { database: database + TIMEOUT });
    line.fault = (bytes, connection) => {
      if (!bytes.includes('insert into "uploads"')) return;
      line.fault = () => {};
      connection.upstream.write(bytes.subarray(0, bytesPassed(bytes)));
      connection.silence();
    };
    const silenced = beginUpload(first);
    // Reads still work, so only the write can tell.
    await expect.poll(() => first.anonymous.outcome("GET", "/readyz"), { timeout: 30_000 }).toBe("503");
    expect(await silenced).toBe("503 UNAVAILABLE");
    await recovery(second);
    await recovery(first);
  });

  it("that takes its time does not make each waiting write wait out its own timeout", async () => {
    const line = await faultyLine(await newDatabase());
    const hub = await newHub({}, { database: line.url + TIMEOUT });
    const silenced = new Set();
    line.fault = (_, connection) => {
      silenced.add(connection);
      connection.silence();
    };
    const outcomes = await Promise.all(Array.from({ length: 50 }, () => beginUpload(hub)));
    expect(new Set(outcomes)).toEqual(new Set(["503 UNAVAILABLE"]));
    expect(silenced.size).toBeLessThan(10);
    line.fault = () => {};
    await recovery(hub);
  });

  it("that leaves the open connections read-only gives 503 once", async () => {
    const hub = await newHub({}, { database: await newDatabase() });
    const { db } = hub.inner;
    const demote = () => sql`select set_config('default_transaction_read_only', 'on', false), pg_sleep(0.1)`;
    await Promise.all([1, 2, 3].map(() => demote().execute(db.read)));
    await expect(hub.age(1)).rejects.toMatchObject({
      code: "FORKD_IO",
      message: expect.stringMatching(/read-only/),
    });
    await hub.age(1);
  });
});

describeWithPeers(["postgres", "pgbouncer"], "PgBouncer", () => {
  it.each(["session", "transaction"])("serves two replicas with %s pooling", async (mode) => {
    const database = await startPgBouncer(await newDatabase(), mode);
    const place = await newHubPlace();
    const replicas = await Promise.all([1, 2].map(() => newHub({ place }, { database })));
    const tags = ["a", "b", "c", "d", "e", "f"];
    await Promise.all(
      tags.map(async (tag, n) => {
        const user = await replicas[n % 2].token({});
        const { digest } = await user.pushArtifact("admin/a", tag, [tag]);
        for (const { admin } of replicas) expect(await admin.pull("admin/a", tag)).toBe(digest);
        await user.ok("DELETE", `/v2/admin/a/manifests/${tag}`);
      }),
    );
    expect(await replicas[0].collect()).toMatchObject({ manifests: 6, blobs: 7 });
  });

  it("is told from the server itself, where statements stay prepared", async () => {
    const direct = await newDatabase();
    const countPrepared = async (database) => {
      const { db } = (await newHub({ place }, { database })).inner;
      return (await db.readPrepared("select name from pg_prepared_statements", [])).length;
    };
    const place = await newHubPlace();
    expect(await countPrepared(await startPgBouncer(direct, "transaction"))).toBe(0);
    expect(await countPrepared(direct)).toBe(1);
  });
});

describeWithPeers(["postgres", "openssl"], "TLS", () => {
  it("checks the certificate with sslmode=require, and names two ways out that both work", async () => {
    const tls = makeCertificates();
    const database = await (await startPostgres({ tls })).newDatabase();
    const place = await newHubPlace();
    const open = (settings, url = database) => newHub({ place }, { database: `${url}?${settings}` });
    const warn = vi.spyOn(process, "emitWarning");
    for (const settings of ["sslmode=require", "sslmode=prefer", "sslrootcert=system"]) {
      await expect(open(settings)).rejects.toMatchObject({
        message: expect.stringContaining("certificate"),
        hint: expect.stringMatching(/psql does not.*sslrootcert=FILE.*sslmode=no-verify/),
      });
    }
    expect(warn).not.toHaveBeenCalled();
    for (const settings of [`sslmode=require&sslrootcert=${tls.ca}`, "sslmode=no-verify"]) {
      const { db } = (await open(settings)).inner;
      const own = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
      expect(await db.readPrepared(own, [])).toEqual([{ ssl: true }]);
    }
    const hintOf = (...args) => open(...args).catch((error) => error.hint);
    const byName = database.replace("127.0.0.1", "localhost");
    expect(await hintOf(`sslrootcert=${tls.ca}`, byName)).toMatch(/host name.*sslmode=no-verify/);
    expect(await hintOf(`sslrootcert=${tls.ca}.missing`)).toMatch(/files that sslrootcert/);
    expect(await hintOf("sslmode=prefer", await newDatabase())).toMatch(/sslmode=disable/);
    expect(await hintOf("query_timeout=20s")).toMatch(/milliseconds/);
  });
});
