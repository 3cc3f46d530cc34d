import { open, rm } from "node:fs/promises";
import { sql } from "kysely";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { Hub } from "../hub.js";

/** Copies the SQLite database as of one instant, while the hub may go on serving. Returns its size. */
export async function backUpDatabase({ db }: Hub, path: string): Promise<number> {
  if (db.dialect !== "sqlite") {
    throw new ForkdError("FORKD_USAGE", "this hub's metadata is in PostgreSQL", {
      hint: "Back it up with pg_dump.",
    });
  }
  // Made here for its mode: it will hold the hashes of passwords.
  const file = await open(path, "wx", 0o600).catch((error) => {
    if (!hasErrno(error, "EEXIST")) throw error;
    throw new ForkdError("FORKD_BAD_INPUT", `${path} exists already`, { hint: "Name a new file." });
  });
  try {
    await sql`vacuum into ${path}`.execute(db.read);
    await file.sync();
    return (await file.stat()).size;
  } catch (cause) {
    await rm(path, { force: true });
    throw new ForkdError("FORKD_IO", `cannot write ${path}: ${(cause as Error).message}`, { cause });
  } finally {
    await file.close();
  }
}
