import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Kysely } from "kysely";
import type { Logger } from "pino";
import type { ForkdError } from "../../schemas/errors.js";
import { Outage } from "../../server/outage.js";
import type { SandboxRecord } from "../records/record.js";
import type { Member, Refusals } from "../records/records.js";
import { fromRow, writeRecords } from "../records/rows.js";
import type { Tables } from "../records/tables.js";
import { nameInUse } from "../sandboxes/errors.js";
import { databaseUnavailable, unavailable } from "./errors.js";
import { Lease } from "./lease.js";
import type { FleetDatabase, FleetSettings } from "./settings.js";

// These two go past the lock that writes take, so that a node which hangs while it holds that silences no other.
const NOW = "(extract(epoch from clock_timestamp()) * 1000)::bigint";
/** The clock moves only when a node gets through, and then by two beats at most. So an outage does not count. */
const TICK = `
  update fleet set clock = clock + least(greatest(${NOW} - ticked_at_ms, 0), ?), ticked_at_ms = ${NOW}
  where abs(${NOW} - ticked_at_ms) >= ? returning clock`;
const BEAT = `
  update nodes set expires = (select clock from fleet) + ?, room = ?, running = ?, draining = ?
  where id = ? returning id`;

/** What a node tells the others with each heartbeat. */
export interface Status {
  room: number;
  running: number;
  isDraining: boolean;
}

/**
 * This daemon's row among the nodes. Each of its writes checks that the row is still there, and the write that
 * removes a row settles that node's records. So a node that was given up can change nothing, and joins anew.
 */
export class Membership implements Member {
  id = newNodeId();
  url = "";
  isJoined = false;
  /** Whether the last heartbeat got through. */
  isReachable = true;
  /** How long a write waits for the database before the node gives itself up. */
  maxOutageMs = Infinity;
  status: () => Status = () => ({ room: 0, running: 0, isDraining: false });
  /** Is called before any write of the old node fails. */
  onLost: (reason: ForkdError) => void = () => {};
  readonly #db: FleetDatabase;
  readonly #settings: FleetSettings;
  readonly #log: Logger;
  readonly #lease: Lease;
  #waitingWrites = 0;
  #beating: Promise<boolean> | undefined;
  /** When the last heartbeat that has ended was begun. */
  #checkedAtMs = performance.now();

  constructor(db: FleetDatabase, settings: FleetSettings, log: Logger) {
    this.#db = db;
    this.#settings = settings;
    this.#log = log;
    this.#lease = new Lease(settings.timeoutMs);
  }

  get isAvailable(): boolean {
    return this.isJoined && this.isReachable && this.#waitingWrites === 0;
  }

  checkAvailable(): void {
    if (!this.isAvailable) throw databaseUnavailable();
  }

  async join(): Promise<void> {
    const [{ id, url }, startMs] = [this, performance.now()];
    await this.#db.write(async (tx) => {
      const { clock } = await tx.selectFrom("fleet").select("clock").executeTakeFirstOrThrow();
      const expires = clock + this.#settings.timeoutMs;
      await tx
        .insertInto("nodes")
        .values({ id, url, room: 0, running: 0, cpu: "", draining: 0, expires })
        .onConflict((row) => row.column("id").doUpdateSet({ expires }))
        .execute();
    });
    this.isJoined = true;
    this.#lease.renew(startMs);
    this.#log.info({ node: id, url }, "joined the fleet");
  }

  /** Resolves to whether it moved the fleet's clock, which about two nodes do in the time of a beat. */
  beat(): Promise<boolean> {
    this.#beating ??= this.#beat().finally(() => {
      this.#beating = undefined;
    });
    return this.#beating;
  }

  /** A node that has stood still may have been given up meanwhile. It finds out before it serves a sandbox. */
  async confirm(): Promise<void> {
    const isOverdue = (): boolean => performance.now() - this.#checkedAtMs > this.#lease.lengthMs;
    for (let tries = 0; tries < 2 && this.isJoined && isOverdue(); tries++) await this.beat();
  }

  whileLeased<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return this.#lease.during(work, databaseUnavailable);
  }

  async read<T>(query: () => Promise<T>): Promise<T> {
    if (!this.isReachable) throw databaseUnavailable();
    return query().catch((error) => {
      throw error instanceof Outage ? databaseUnavailable(error) : error;
    });
  }

  /** `work` is run again after an outage, even if it was committed. Rejects if `node` has been given up. */
  async write<T>(work: (tx: Kysely<Tables>) => Promise<T>, node = this.id): Promise<T> {
    const fenced = async (tx: Kysely<Tables>): Promise<[T] | undefined> => {
      const { room, running } = this.status();
      const update = tx.updateTable("nodes").set({ room, running }).where("id", "=", node);
      return (await update.executeTakeFirst()).numUpdatedRows > 0 ? [await work(tx)] : undefined;
    };
    const startMs = performance.now();
    let isWaiting = false;
    try {
      while (this.isJoined && node === this.id) {
        const result = await this.#db.write(fenced).catch((error) => {
          if (error instanceof Outage) return error;
          throw error;
        });
        if (Array.isArray(result)) return result[0];
        if (!result || performance.now() - startMs > this.maxOutageMs) this.lose(node);
        else {
          if (!isWaiting) this.#waitingWrites++;
          isWaiting = true;
          await sleep(this.#settings.beatMs / 4);
        }
      }
      throw givenUp();
    } finally {
      if (isWaiting) this.#waitingWrites--;
    }
  }

  async commit(all: SandboxRecord[]): Promise<Refusals> {
    const node = this.id;
    const own = all.filter((record) => record.node === node);
    const save = async (tx: Kysely<Tables>): Promise<[Refusals, Set<string>]> => {
      const taken = await findTakenNames(tx, own);
      const free = own.filter(({ id }) => !taken.has(id));
      return [taken, await writeRecords(tx, free, node)];
    };
    const none: [Refusals, Set<string>] = [new Map(), new Set()];
    const lost = (error: unknown): typeof none => {
      if (this.isJoined && node === this.id) throw error;
      return none;
    };
    const [refusals, written] = own.length > 0 ? await this.write(save, node).catch(lost) : none;
    for (const { id } of all) if (!written.has(id) && !refusals.has(id)) refusals.set(id, givenUp());
    return refusals;
  }

  /** Ends all that was `node`'s, unless that has been done. */
  lose(node = this.id): void {
    if (node !== this.id) return;
    [this.id, this.isJoined] = [newNodeId(), false];
    this.onLost(givenUp());
  }

  async #beat(): Promise<boolean> {
    const { beatMs, timeoutMs } = this.#settings;
    const [node, startMs] = [this.id, performance.now()];
    try {
      const ticks = await this.#db.heartbeat(TICK, [2 * beatMs, Math.floor(beatMs / 2)]);
      if (this.isJoined) {
        const { room, running, isDraining } = this.status();
        const rows = await this.#db.heartbeat(BEAT, [timeoutMs, room, running, Number(isDraining), node]);
        if (rows.length === 0) this.lose(node);
        else this.#lease.renew(startMs);
      }
      if (!this.isReachable) this.#log.info("the fleet's database is available again");
      this.isReachable = true;
      return ticks.length > 0;
    } catch (err) {
      if (this.isReachable) this.#log.error({ err }, "the fleet's database is unavailable");
      this.isReachable = false;
      return false;
    } finally {
      this.#checkedAtMs = startMs;
    }
  }
}

function newNodeId(): string {
  return `node-${randomBytes(6).toString("hex")}`;
}

function givenUp(): ForkdError {
  return unavailable(
    "the sandbox's node lost touch with the fleet",
    "`forkd logs` says what became of the sandbox.",
  );
}

/** Two nodes may start sandboxes of one name at once. The second must not fail the rest of its transaction. */
async function findTakenNames(tx: Kysely<Tables>, records: SandboxRecord[]): Promise<Refusals> {
  const named = records.filter(({ name, state }) => name !== null && state === "running");
  if (named.length === 0) return new Map();
  const names = named.map(({ name }) => name);
  const query = tx.selectFrom("sandboxes").selectAll().where("name", "in", names);
  const ids = new Set(records.map(({ id }) => id));
  const holders = (await query.where("state", "<>", "ended").execute()).filter(({ id }) => !ids.has(id));
  return new Map(
    named.flatMap(({ id, name }) => {
      const holder = holders.find((row) => row.name === name);
      return holder ? [[id, nameInUse(fromRow(holder))] as const] : [];
    }),
  );
}
