import type { Kysely } from "kysely";
import type { Tables } from "./tables.js";

/** Either the database as last committed, or a write in progress. */
export type Queries = Kysely<Tables>;

export interface Database {
  readonly dialect: "sqlite" | "postgres";
  readonly read: Queries;
  /** Skips the query builder, which would cost a manifest request half its speed. Parameters are `?`. */
  readPrepared<Row>(text: string, parameters: unknown[]): Promise<Row[]>;
  /**
   * Runs `work` as one durable transaction while no other write runs, in any process or replica. So what
   * it reads stays true until it commits, and no rule of the hub needs a lock of its own. `work` must be
   * brief: it waits for nothing but `tx`.
   */
  write<T>(work: (tx: Queries) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}
