import { type Kysely, sql } from "kysely";
import { ANY_NODE, advance, endOf, NO_NODE, type SandboxRecord } from "../records/record.js";
import { fromRow, writeRecords } from "../records/rows.js";
import type { Tables } from "../records/tables.js";
import { endedBecause } from "../sandboxes/errors.js";

export const hasExpired = sql<boolean>`expires < (select clock from fleet)`;

/** Where a paused sandbox belongs when no request is about it. */
export function restingNodeOf({ remaining_ms }: SandboxRecord): string {
  return remaining_ms === undefined ? NO_NODE : ANY_NODE;
}

/**
 * Removes a node and settles its records. One that is not leaving stays if a heartbeat came in time after all.
 * Resolves to the ids of the sandboxes that have ended, or to undefined if the node was not removed.
 */
export async function removeNode(
  tx: Kysely<Tables>,
  id: string,
  { isLeaving = false, keepEndedMs }: { isLeaving?: boolean; keepEndedMs: number },
): Promise<string[] | undefined> {
  const remove = tx.deleteFrom("nodes").where("id", "=", id);
  if (!(await (isLeaving ? remove : remove.where(hasExpired)).returning("id").executeTakeFirst()))
    return undefined;
  const reason = endedBecause(isLeaving ? "the daemon stopped" : `its node ${id} died, or stopped answering`);
  const settle = (record: SandboxRecord): SandboxRecord[] => {
    if (record.state === "paused") return [record];
    // No request has reached the VM that it may have started, and its node can never commit that.
    if (record.state === "resuming")
      return [advance(record, { state: "paused" }, `not resumed: ${reason.message}`)];
    // A workspace whose drain was cut short has only an older pause, which its owner has to ask for.
    return endOf({ ...record, remaining_ms: undefined }, reason, { keepEndedMs });
  };
  const held = tx.selectFrom("sandboxes").selectAll().where("node", "=", id).where("state", "<>", "ended");
  const settled = (await held.execute()).map(fromRow).flatMap(settle);
  await writeRecords(
    tx,
    settled.map((record) => (record.ending ? record : { ...record, node: restingNodeOf(record) })),
  );
  return settled.flatMap((record) => (record.ending ? [record.id] : []));
}
