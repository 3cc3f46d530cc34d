import { randomUUID } from "node:crypto";
import type { Digest } from "../../schemas/digest.js";
import type { Queries } from "../db/database.js";
import type { Hub } from "../hub.js";

const LEASE_MS = 15_000;
/** A lease only saves traffic, so none needs to outlast a power cut. */
const UNFLUSHED = { flush: false };

/** Makes this replica the one that fetches a blob. Returns what ends the lease, or undefined if another has it. */
export async function takeFillLease(
  { db, log }: Hub,
  mirror: string,
  digest: Digest,
): Promise<(() => Promise<void>) | undefined> {
  const isTaken = async (queries: Queries): Promise<boolean> =>
    Boolean(
      await queries
        .selectFrom("mirror_fills")
        .select("owner")
        .where((eb) => eb.and({ mirror, digest }))
        .where("lease_until", ">=", Date.now())
        .executeTakeFirst(),
    );
  if (await isTaken(db.read)) return undefined;

  const row = { mirror, digest, owner: randomUUID() };
  const lease = () => ({ lease_until: Date.now() + LEASE_MS });
  const isWon = await db.write(async (tx) => {
    await tx.deleteFrom("mirror_fills").where("lease_until", "<", Date.now()).execute();
    const { numInsertedOrUpdatedRows } = await tx
      .insertInto("mirror_fills")
      .values({ ...row, ...lease() })
      .onConflict((conflict) => conflict.doNothing())
      .executeTakeFirst();
    return numInsertedOrUpdatedRows === 1n;
  }, UNFLUSHED);
  if (!isWon) return undefined;

  const write = async (change: (tx: Queries) => Promise<unknown>): Promise<void> => {
    await db
      .write(change, UNFLUSHED)
      .catch((err) => log.warn({ err, digest }, "cannot record a mirror's download"));
  };
  const renew = (tx: Queries) =>
    tx
      .updateTable("mirror_fills")
      .set(lease())
      .where((eb) => eb.and(row))
      .execute();
  const renewal = setInterval(() => write(renew), LEASE_MS / 3);
  return () => {
    clearInterval(renewal);
    return write((tx) =>
      tx
        .deleteFrom("mirror_fills")
        .where((eb) => eb.and(row))
        .execute(),
    );
  };
}
