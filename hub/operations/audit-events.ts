import { type AuditPage, type AuditQuery, auditQuerySchema } from "../../schemas/hub-api.js";
import { type Caller, requireHubAdmin } from "../accounts/access.js";
import { pageOf, readCursor } from "../catalogue/paging.js";
import { checked } from "../errors.js";
import type { Hub } from "../hub.js";

/** Changes made through any replica, newest first. Pulls and refusals are only in each replica's file. */
export async function listAuditEvents(hub: Hub, caller: Caller, query: AuditQuery = {}): Promise<AuditPage> {
  requireHubAdmin(caller);
  const { actor, repository, limit, cursor } = checked(auditQuerySchema, query);
  const [before = Number.MAX_SAFE_INTEGER] = readCursor(cursor, ["number"]) ?? [];
  let rows = hub.db.read
    .selectFrom("audit_events")
    .select(["id", "event"])
    .where("id", "<", Number(before))
    .orderBy("id", "desc")
    .limit(limit + 1);
  if (actor) rows = rows.where("actor", "=", actor);
  if (repository) rows = rows.where("repository", "=", repository);
  const { items, next_cursor } = pageOf(await rows.execute(), limit, (row) => [row.id]);
  return { events: items.map((row) => JSON.parse(row.event)), next_cursor };
}
