import { closeSync, openSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type Sqlite from "better-sqlite3";
import { Kysely, type SqliteDatabase, SqliteDialect } from "kysely";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { connectSqlite } from "../../store/native/sqlite.js";
import { Outage } from "../outage.js";
import type { Database } from "./database.js";
import { writeQueue } from "./write-queue.js";

const LOCK_TIMEOUT_MS = 30_000;
const MAX_STATEMENTS = 500;

export async function openSqlite<Tables>(path: string): Promise<Database<Tables>> {
  // SQLite gives its journal files the mode of this one.
  closeSync(openSync(path, "a", 0o600));
  const checkInPlace = watchFile(path);
  const { writer, reader } = await connect(path).catch((error) => {
    throw named(error, path);
  });
  const prepareRead = statementCache(reader, path);
  const tx = queriesOn<Tables>(statementCache(writer, path));
  const inTurn = writeQueue(LOCK_TIMEOUT_MS);

  async function transact<T>(work: (tx: Kysely<Tables>) => Promise<T>, flush: boolean): Promise<T> {
    if (!flush) writer.exec("pragma synchronous = normal");
    try {
      await whenFree(() => writer.exec("begin immediate"));
      const result = await work(tx);
      checkInPlace();
      writer.exec("commit");
      return result;
    } finally {
      if (writer.inTransaction) writer.exec("rollback");
      if (!flush) writer.exec("pragma synchronous = full");
    }
  }

  /** After a checkpoint the next write reuses the journal from its start, and needs no new space. */
  function reclaimJournal(): void {
    try {
      writer.pragma("wal_checkpoint(passive)");
    } catch {
      // The write's own error says the same.
    }
  }

  return {
    dialect: "sqlite",
    read: queriesOn(prepareRead),
    readPrepared: async <Row>(text: string, parameters: unknown[]) =>
      prepareRead(text).all(parameters) as Row[],
    write: (work, { flush = true } = {}) =>
      inTurn(() =>
        transact(work, flush).catch((thrown) => {
          const error = named(thrown, path);
          if (hasErrno(error, "FORKD_NO_SPACE")) reclaimJournal();
          throw error;
        }),
      ),
    async ping() {
      checkInPlace();
      prepareRead("select 1 from sqlite_schema limit 1").all([]);
    },
    async close() {
      await inTurn(async () => {}).catch(() => {});
      reader.close();
      writer.close();
    },
  };
}

/** Readers have a connection of their own, so that they never see a write that may yet roll back. */
async function connect(path: string): Promise<Record<"writer" | "reader", Sqlite.Database>> {
  const writer = connectSqlite(path, { timeout: 0 });
  try {
    await whenFree(() => writer.pragma("journal_mode = wal"));
    writer.pragma("synchronous = full");
    writer.pragma("foreign_keys = on");
    return { writer, reader: connectSqlite(path, { readonly: true }) };
  } catch (error) {
    writer.close();
    if (!hasErrno(error, "SQLITE_NOTADB", "SQLITE_CORRUPT")) throw error;
    throw new ForkdError("FORKD_CORRUPT", `${path} is not a valid SQLite database`, {
      hint: "Restore it from a backup.",
    });
  }
}

/** SQLite would go on writing to a file that was deleted or replaced, and nobody would read that again. */
function watchFile(path: string): () => void {
  const opened = statSync(path, { bigint: true });
  return () => {
    const now = statSync(path, { bigint: true, throwIfNoEntry: false });
    if (now?.ino === opened.ino && now.dev === opened.dev) return;
    const cause = new Error("it was moved, replaced or unmounted while in use");
    throw new Outage(`cannot use ${path}`, cause, "Put it back, or restart the server.");
  };
}

/** Makes an `Outage` of an error that is not the statement's own fault. */
function named(error: unknown, path: string): unknown {
  const outage = (hint: string, code?: ForkdError["code"]) =>
    new Outage(`cannot use ${path}`, error, hint, code);
  if (hasErrno(error, "SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"))
    return outage("Free some space on its disk, and try again.", "FORKD_NO_SPACE");
  const [, kind] = /^SQLITE_([A-Z]+)/.exec(String((error as { code?: unknown } | undefined)?.code)) ?? [];
  if (kind === "BUSY") return outage("Stop what holds its write lock.");
  if (kind === "CORRUPT" || kind === "NOTADB") return outage("Restore it from a backup.", "FORKD_CORRUPT");
  if (kind === "IOERR" || kind === "CANTOPEN" || kind === "READONLY" || kind === "PROTOCOL")
    return outage("Check its disk and its permissions, and try again.");
  return error;
}

/** SQLite's own wait for another process would stop the event loop. */
async function whenFree(step: () => unknown): Promise<void> {
  const deadline = Date.now() + LOCK_TIMEOUT_MS;
  for (;;) {
    try {
      step();
      return;
    } catch (error) {
      const isBusy = hasErrno(error, "SQLITE_BUSY", "SQLITE_BUSY_RECOVERY", "SQLITE_BUSY_SNAPSHOT");
      if (!isBusy || Date.now() > deadline) throw error;
      await sleep(2);
    }
  }
}

/** As much of a statement as Kysely uses. */
interface Statement {
  reader: boolean;
  all(parameters: unknown[]): unknown[];
  run(parameters: unknown[]): Sqlite.RunResult;
}

function statementCache(connection: Sqlite.Database, path: string): (text: string) => Statement {
  const statements = new Map<string, Statement>();
  const naming =
    <Input, Output>(step: (input: Input) => Output) =>
    (input: Input): Output => {
      try {
        return step(input);
      } catch (error) {
        throw named(error, path);
      }
    };
  return naming((text: string) => {
    let statement = statements.get(text);
    if (!statement) {
      if (statements.size >= MAX_STATEMENTS) statements.clear();
      const compiled = connection.prepare(text);
      statement = {
        reader: compiled.reader,
        all: naming((parameters) => compiled.all(parameters)),
        run: naming((parameters) => compiled.run(parameters)),
      };
      statements.set(text, statement);
    }
    return statement;
  });
}

function queriesOn<Tables>(prepare: (text: string) => Statement): Kysely<Tables> {
  const database = { prepare, close() {} } as unknown as SqliteDatabase;
  return new Kysely({ dialect: new SqliteDialect({ database }) });
}
