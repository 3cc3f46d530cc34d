import type { Kysely } from "kysely";
import type { Logger } from "pino";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { blobsOf } from "../../schemas/manifest.js";
import type { Database } from "../../server/db/database.js";
import type { Snapshot } from "../../store/snapshot.js";
import { totalSize } from "../../store/transfer/tally.js";
import { OPERATOR, type SandboxRecord } from "../records/record.js";
import type { Records } from "../records/records.js";
import { fromRow } from "../records/rows.js";
import type { Tables } from "../records/tables.js";

/** For each account, across a fleet. By default there is no limit. */
export interface QuotaLimits {
  /** Of those that run. */
  quotaSandboxes?: number | undefined;
  /** What the running ones' guests were baked with. */
  quotaMemoryBytes?: number | undefined;
  /** What the paused ones add to the snapshots that they came from, as stored. */
  quotaPausedBytes?: number | undefined;
}

/** A reservation is renewed while its VM starts, so this is how long one outlives a dead daemon. */
const RESERVATION_MS = 60_000;
const MIB = 2 ** 20;

type Queries = Kysely<Tables>;

export class Quotas {
  readonly #db: Database<Tables>;
  readonly #records: Records;
  readonly #log: Logger;
  readonly #limits: QuotaLimits;

  constructor(db: Database<Tables>, records: Records, log: Logger, limits: QuotaLimits) {
    this.#records = records;
    this.#db = db;
    this.#log = log;
    this.#limits = limits;
  }

  /**
   * Runs `start` if there is room for all these sandboxes, which have one owner. The check and the reservation
   * are one write, so requests that arrive at once, on any node, cannot pass a limit together. `start` has to
   * commit the records as running.
   */
  async within<T>(sandboxes: { record: SandboxRecord }[], start: () => Promise<T>): Promise<T> {
    const records = sandboxes.map(({ record }) => record);
    const [{ owner }] = records as [SandboxRecord];
    const { quotaSandboxes, quotaMemoryBytes, quotaPausedBytes } = this.#limits;
    if (owner === OPERATOR || (quotaSandboxes ?? quotaMemoryBytes ?? quotaPausedBytes) === undefined)
      return start();
    const ids = records.map(({ id }) => id);
    await this.#records.ask(() =>
      this.#db.write((tx) => this.#reserve(tx, owner, records), { flush: false }),
    );
    const renew = (tx: Queries): Promise<unknown> =>
      tx
        .updateTable("reservations")
        .set({ expires_at: Date.now() + RESERVATION_MS })
        .where("id", "in", ids)
        .execute();
    const timer = setInterval(() => this.#tryWrite(renew), RESERVATION_MS / 3);
    try {
      return await start();
    } finally {
      clearInterval(timer);
      await this.#tryWrite((tx) => tx.deleteFrom("reservations").where("id", "in", ids).execute());
    }
  }

  /**
   * Resolves to what this snapshot of a sandbox counts as. Only a pause that `isAsked` for may be refused: to
   * refuse one at a deadline or a stop would lose work.
   */
  async chargePause(
    record: SandboxRecord,
    snapshot: Snapshot,
    isAsked: boolean,
  ): Promise<number | undefined> {
    const { id, owner, source_bytes = 0 } = record;
    if (owner === OPERATOR) return undefined;
    const bytes = Math.max(totalSize(blobsOf(snapshot)) - source_bytes, 0);
    const limit = this.#limits.quotaPausedBytes;
    if (!isAsked || limit === undefined) return bytes;
    const live = await this.#records.listEverywhere(owner);
    const others = pausedBytes(live.filter((each) => each.id !== id));
    if (others + bytes <= limit) return bytes;
    const message = `${owner} has ${formatBytes(others)} paused, and ${formatBytes(bytes)} more`;
    throw overQuota(
      `${message} would pass the quota of ${formatBytes(limit)}`,
      "It runs on. Kill paused ones.",
    );
  }

  async #reserve(tx: Queries, owner: string, records: SandboxRecord[]): Promise<void> {
    const {
      quotaSandboxes = Infinity,
      quotaMemoryBytes = Infinity,
      quotaPausedBytes = Infinity,
    } = this.#limits;
    const wanted = records.map(({ id, machine }) => ({ id, memory_mib: machine.memory_mib }));
    await tx.deleteFrom("reservations").where("expires_at", "<", Date.now()).execute();
    const reserved = await tx.selectFrom("reservations").selectAll().where("owner", "=", owner).execute();
    const owned = tx.selectFrom("sandboxes").selectAll().where("owner", "=", owner);
    const live = (await owned.where("state", "<>", "ended").execute()).map(fromRow);
    // By id, because one that has just started has both a record and a reservation.
    const running = new Map([
      ...reserved.map(({ id, memory_mib }) => [id, memory_mib] as const),
      ...live.filter(runs).map(({ id, machine }) => [id, machine.memory_mib] as const),
    ]);
    for (const { id } of wanted) running.delete(id);

    const hint = "Kill or pause some, or ask the operator for more.";
    if (running.size + wanted.length > quotaSandboxes) {
      const message = `${owner} runs ${running.size} sandboxes, and ${wanted.length} more`;
      throw overQuota(`${message} would pass the quota of ${quotaSandboxes}`, hint);
    }
    const [used, more] = [sum([...running.values()]) * MIB, sum(wanted.map((each) => each.memory_mib)) * MIB];
    if (used + more > quotaMemoryBytes) {
      const message = `${owner}'s sandboxes have ${formatBytes(used)} of memory, and ${formatBytes(more)} more`;
      throw overQuota(`${message} would pass the quota of ${formatBytes(quotaMemoryBytes)}`, hint);
    }
    // A resume frees paused bytes, so only new sandboxes are held to this.
    if (records[0]?.state === "starting" && pausedBytes(live) > quotaPausedBytes) {
      const message = `${owner} has ${formatBytes(pausedBytes(live))} paused`;
      throw overQuota(`${message}, over the quota of ${formatBytes(quotaPausedBytes)}`, "Kill paused ones.");
    }
    const expires_at = Date.now() + RESERVATION_MS;
    await tx
      .insertInto("reservations")
      .values(wanted.map((each) => ({ ...each, owner, expires_at })))
      .onConflict((old) => old.column("id").doUpdateSet({ expires_at }))
      .execute();
  }

  #tryWrite(work: (tx: Queries) => Promise<unknown>): Promise<unknown> {
    return this.#db
      .write(work, { flush: false })
      .catch((err) => this.#log.warn({ err }, "cannot change a reservation, which will expire"));
  }
}

/** One that a stop or a drain has paused keeps its place, since nobody asks before it resumes. */
function runs({ state, remaining_ms }: SandboxRecord): boolean {
  return state !== "paused" || remaining_ms !== undefined;
}

function pausedBytes(records: SandboxRecord[]): number {
  return sum(records.map(({ snapshot, paused_bytes = 0 }) => (snapshot ? paused_bytes : 0)));
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

function overQuota(message: string, hint: string): ForkdError {
  return new ForkdError("FORKD_QUOTA", message, { hint });
}
