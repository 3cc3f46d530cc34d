import type { Logger } from "pino";
import type { Database } from "../db/database.js";

const FLUSH_MS = 1000;

/** Counts pulls in memory and stores them each second, so that a pull costs no write. */
export class PullCounter {
  readonly #db: Database;
  readonly #log: Logger;
  #counts = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;

  constructor(db: Database, log: Logger) {
    this.#db = db;
    this.#log = log;
  }

  count(repository: string): void {
    this.#counts.set(repository, this.unstored(repository) + 1);
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref();
  }

  unstored(repository: string): number {
    return this.#counts.get(repository) ?? 0;
  }

  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const counts = this.#counts;
    if (counts.size === 0) return;
    this.#counts = new Map();
    try {
      await this.#db.write(async (tx) => {
        for (const [name, count] of counts) {
          await tx
            .updateTable("repositories")
            .set((eb) => ({ pulls: eb("pulls", "+", count) }))
            .where("name", "=", name)
            .execute();
        }
      });
    } catch (error) {
      this.#log.warn({ err: error }, "lost a second of pull counts");
    }
  }
}
