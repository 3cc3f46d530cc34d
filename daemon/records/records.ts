import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Kysely } from "kysely";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { Database } from "../../server/db/database.js";
import { ID_PREFIX, LOCAL_NODE, type SandboxRecord } from "./record.js";
import { fromRow, writeRecords } from "./rows.js";
import type { Tables } from "./tables.js";

/** One statement for all of a large fleet's would outlast its timeout, and hold up the event loop. */
const ROWS_PER_PAGE = 1000;
const RETRY_MS = 1000;
/** Of all ids and names. PostgreSQL would refuse a NUL. */
const PLAIN = /^[\w.-]+$/;
const BY_ID = "select * from sandboxes where id >= ? and id < ? and state <> 'ended' limit 2";
const BY_NAME = "select * from sandboxes where name = ? and state <> 'ended'";

/** Why some records of a transaction were left out of it, by id. */
export type Refusals = Map<string, ForkdError>;

/** A daemon's place in a database that it shares with others. */
export interface Member {
  readonly id: string;
  readonly isAvailable: boolean;
  /** Throws while the database is known to be unavailable. */
  checkAvailable(): void;
  read<T>(query: () => Promise<T>): Promise<T>;
  /** The signal aborts before other nodes could have taken this one's records over. */
  whileLeased<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T>;
  /** Waits out an outage, so that the outcome is never in doubt. */
  commit(records: SandboxRecord[]): Promise<Refusals>;
}

/** The records of sandboxes, in SQLite or PostgreSQL. */
export class Records {
  readonly #db: Database<Tables>;
  readonly #log: Logger;
  readonly #member: Member | undefined;
  readonly #inTurn = pLimit(1);
  #queued = new Map<string, { record: SandboxRecord; retry: boolean }>();
  #nextWrite: Promise<Refusals> | undefined;

  constructor(db: Database<Tables>, log: Logger, member?: Member) {
    this.#db = db;
    this.#log = log;
    this.#member = member;
  }

  get node(): string {
    return this.#member?.id ?? LOCAL_NODE;
  }

  /** Whether other daemons write records here too. */
  get isShared(): boolean {
    return this.#member !== undefined;
  }

  /** While this is false, `save` is refused and `saveOrRetry` waits. */
  get isAvailable(): boolean {
    return this.#member?.isAvailable ?? true;
  }

  checkAvailable(): void {
    this.#member?.checkAvailable();
  }

  /** Resolves once it is committed. All that is saved in one turn of the event loop shares a transaction. */
  async save(record: SandboxRecord): Promise<void> {
    this.checkAvailable();
    const refusal = (await this.#queue([record], false)).get(record.id);
    if (refusal) throw refusal;
  }

  /**
   * As `save`, but never rejects. On its own, a daemon sends what it cannot write with each later transaction, as
   * its store has the truth. In a fleet only the database has, so this waits. Resolves to the refusal, if the
   * records are no longer this node's.
   */
  async saveOrRetry(...records: SandboxRecord[]): Promise<ForkdError | undefined> {
    // After a failure they are still queued, unless later ones have taken their place.
    for (let fresh = records; ; fresh = await sleep(RETRY_MS, [])) {
      try {
        const refusals = await this.#queue(fresh, true);
        return records.map(({ id }) => refusals.get(id)).find(Boolean);
      } catch (err) {
        this.#log.error({ err }, "cannot save a record yet");
        if (!this.isShared) return undefined;
      }
    }
  }

  /** For work that must not go on beside another node's. */
  whileLeased<T>(work: (signal?: AbortSignal) => Promise<T>): Promise<T> {
    return this.#member ? this.#member.whileLeased(work) : work();
  }

  /** In a fleet, turns an outage into an answer that says to try again, and names no inner host. */
  ask<T>(query: () => Promise<T>): Promise<T> {
    return this.#member ? this.#member.read(query) : query();
  }

  /** This node's that have not ended, oldest first. */
  async listLive(): Promise<SandboxRecord[]> {
    const query = this.#select().where("node", "=", this.node).where("state", "<>", "ended");
    return (await query.execute()).map(fromRow).sort(byAge);
  }

  /** Every node's that have not ended, oldest first. */
  async listEverywhere(owner?: string): Promise<SandboxRecord[]> {
    let query = this.#select().where("state", "<>", "ended").orderBy("id").limit(ROWS_PER_PAGE);
    if (owner !== undefined) query = query.where("owner", "=", owner);
    const records: SandboxRecord[] = [];
    for (;;) {
      const page = await this.ask(() => query.where("id", ">", records.at(-1)?.id ?? "").execute());
      records.push(...page.map(fromRow));
      if (page.length < ROWS_PER_PAGE) return records.sort(byAge);
    }
  }

  /** Up to two, of any node, that have not ended and that `typed` may mean: an id, a name, or the start of ids. */
  async find(typed: string): Promise<SandboxRecord[]> {
    const select = (text: string, ...values: string[]): Promise<Tables["sandboxes"][]> =>
      this.ask(() => this.#db.readPrepared(text, values));
    if (!PLAIN.test(typed)) return [];
    const byId = ID_PREFIX.test(typed) ? await select(BY_ID, typed, `${typed}~`) : [];
    if (byId[0]?.id === typed) return byId.map(fromRow);
    const named = await select(BY_NAME, typed);
    return (named.length > 0 ? named : byId).map(fromRow);
  }

  /** The ids of up to two of an owner's that start so: of those that have not ended, or else of those that have. */
  findOwned(owner: string, prefix: string): Promise<{ id: string }[]> {
    const owned = this.#db.read.selectFrom("sandboxes").select("id").where("owner", "=", owner);
    const query = owned.where("id", ">=", prefix).where("id", "<", `${prefix}~`).limit(2);
    return this.ask(async () => {
      const live = await query.where("state", "<>", "ended").execute();
      return live.length > 0 ? live : query.execute();
    });
  }

  /** Latest first. With `where`, only those of that owner, of that name, or whose id starts so. */
  async listEnded(
    limit: number,
    { owner, name, idPrefix }: { owner?: string | undefined; name?: string; idPrefix?: string } = {},
  ): Promise<SandboxRecord[]> {
    if (name !== undefined && !PLAIN.test(name)) return [];
    let query = this.#select().where("state", "=", "ended");
    if (owner !== undefined) query = query.where("owner", "=", owner);
    if (name !== undefined) query = query.where("name", "=", name);
    if (idPrefix !== undefined) query = query.where("id", ">=", idPrefix).where("id", "<", `${idPrefix}~`);
    return (await this.ask(() => query.orderBy("deadline", "desc").limit(limit).execute())).map(fromRow);
  }

  /** Removes the ended records whose deadline has passed. */
  async removeExpired(): Promise<void> {
    const remove = (tx: Kysely<Tables>): Promise<unknown> =>
      tx.deleteFrom("sandboxes").where("state", "=", "ended").where("deadline", "<=", Date.now()).execute();
    await this.#db.write(remove, { flush: false });
  }

  #select() {
    return this.#db.read.selectFrom("sandboxes").selectAll();
  }

  #queue(records: SandboxRecord[], retry: boolean): Promise<Refusals> {
    for (const record of records) this.#queued.set(record.id, { record, retry });
    this.#nextWrite ??= this.#inTurn(() => nextTurn().then(() => this.#write()));
    return this.#nextWrite;
  }

  async #write(): Promise<Refusals> {
    const batch = [...this.#queued];
    [this.#queued, this.#nextWrite] = [new Map(), undefined];
    const records = batch.map(([, { record }]) => record);
    return (this.#member?.commit(records) ?? this.#commitAlone(records)).catch((cause) => {
      this.#queued = new Map([...batch.filter(([, { retry }]) => retry), ...this.#queued]);
      const code = hasErrno(cause, "FORKD_NO_SPACE") ? "FORKD_NO_SPACE" : "FORKD_IO";
      const hint = "Check the disk that holds the daemon's --state, and try again.";
      throw new ForkdError(code, `cannot write the daemon's records: ${cause.message}`, { hint, cause });
    });
  }

  async #commitAlone(records: SandboxRecord[]): Promise<Refusals> {
    // A power cut ends every VM, so only what outlives its VM has to wait for the disk.
    const flush = records.some(
      ({ state, workspace }) => workspace || state === "pausing" || state === "paused",
    );
    await this.#db.write((tx) => writeRecords(tx, records), { flush });
    return new Map();
  }
}

function byAge(a: SandboxRecord, b: SandboxRecord): number {
  return a.created_at_unix - b.created_at_unix;
}
