import { randomBytes } from "node:crypto";
import { type Digest, digestHex } from "../../schemas/digest.js";
import type { Queries } from "../db/database.js";
import { tryLater } from "../errors.js";
import type { Hub } from "../hub.js";

// A key is written once. It is pending while that lasts, then a blob's or a chunk's, and once the database
// has dropped it, it can never come back. So deleting an object races with nothing: the same blob,
// uploaded again a moment later, has another key.

export const OBJECT_FOLDERS = ["blobs", "uploads"];
const LEASE_MS = 60_000;

export function newBlobKey(digest: Digest): string {
  const hex = digestHex(digest);
  return `blobs/${hex.slice(0, 2)}/${hex}.${randomBytes(8).toString("hex")}`;
}

export function newChunkKey(upload: string): string {
  return `uploads/${upload}.${randomBytes(8).toString("hex")}`;
}

/** Collection leaves alone whatever else someone keeps in the storage. */
export function isObjectKey(key: string): boolean {
  return /^(blobs\/[0-9a-f]{2}\/([0-9a-f]{64}){1,2}|uploads\/[0-9a-f]{32})\.[0-9a-f]{16}$/.test(key);
}

interface NewObject {
  key: string;
  /** The upload that collection must spare meanwhile. */
  upload: string | null;
  body: AsyncIterable<Uint8Array>;
  size: number | undefined;
  /** Runs once the object is durable. Throws to refuse it. */
  check?(): Promise<void>;
  /** Records the key, and returns the keys that the database has dropped, this one perhaps among them. */
  commit(tx: Queries): Promise<string[]>;
}

export async function storeObject(hub: Hub, object: NewObject): Promise<void> {
  const { db, storage, log } = hub;
  const { key, upload } = object;
  await hub.reserve?.refill();
  const lease = () => ({ lease_until: Date.now() + LEASE_MS });
  await db.write((tx) =>
    tx
      .insertInto("pending_objects")
      .values({ key, upload, ...lease() })
      .execute(),
  );
  const renewal = setInterval(() => {
    db.write((tx) => tx.updateTable("pending_objects").set(lease()).where("key", "=", key).execute()).catch(
      (error) => log.warn({ err: error, key }, "cannot renew an upload's lease"),
    );
  }, LEASE_MS / 4);

  let isWritten = false;
  try {
    await storage.write(key, object.body, object.size);
    await object.check?.();
    isWritten = true;
    const dropped = await db.write(async (tx) => {
      if (await endPending(tx, key)) return object.commit(tx);
      throw tryLater("UNAVAILABLE", "gc removed the upload before it ended", 1);
    });
    await discardObjects(hub, dropped);
  } catch (error) {
    // First, since it may be what has filled the database's disk.
    if (!isWritten) await discardObjects(hub, [key]);
    // A commit can succeed and its answer be lost. Only a key that is still pending is surely unused.
    const wasPending = await db.write((tx) => endPending(tx, key)).catch(() => false);
    if (isWritten && wasPending) await discardObjects(hub, [key]);
    throw error;
  } finally {
    clearInterval(renewal);
  }
}

/** Takes keys that the database has dropped. What cannot be deleted now is left to collection. */
export async function discardObjects({ storage, log }: Hub, keys: string[]): Promise<void> {
  await storage.remove(keys).catch((error) => log.warn({ err: error }, "cannot delete unused objects"));
}

async function endPending(tx: Queries, key: string): Promise<boolean> {
  const { numDeletedRows } = await tx.deleteFrom("pending_objects").where("key", "=", key).executeTakeFirst();
  return numDeletedRows > 0;
}
