import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { ForkdError } from "../../schemas/errors.js";
import type { Database } from "../db/database.js";
import type { Storage } from "./storage.js";

export const CLAIM_KEY = "hub-id";

/**
 * Ties a storage to one database. Collection removes what the database does not know, so running it with
 * the wrong one, such as by leaving out --database, would otherwise empty the bucket.
 */
export async function claimStorage(db: Database, storage: Storage): Promise<void> {
  const { id, has_storage } = await db.read.selectFrom("hub").selectAll().executeTakeFirstOrThrow();
  const object = await storage.read(CLAIM_KEY);
  const owner = object ? (await text(object.body)).trim() : "";
  if (owner !== id && (owner !== "" || has_storage)) {
    const fault = owner ? "belongs to another hub's database" : "is not where this hub keeps its blobs";
    throw new ForkdError("FORKD_HUB_CONFIG", `${storage.location} ${fault}`, {
      hint: "Give the same --data, --storage and --database as when the hub first ran.",
    });
  }
  if (has_storage) return;
  await storage.write(CLAIM_KEY, Readable.from([Buffer.from(`${id}\n`)]), undefined);
  await db.write((tx) => tx.updateTable("hub").set({ has_storage: 1 }).execute());
}
