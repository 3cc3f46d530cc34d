import { randomBytes } from "node:crypto";
import {
  type IssuedWebhook,
  type NewWebhook,
  newWebhookSchema,
  WEBHOOK_EVENTS,
  type Webhook,
  type WebhookChange,
  type WebhookEvent,
  type WebhookList,
  webhookChangeSchema,
} from "../../schemas/hub-api.js";
import {
  actorOf,
  type Caller,
  hasFullScope,
  requireAccountAdmin,
  requireHubAdmin,
  requireUser,
} from "../accounts/access.js";
import type { Queries } from "../db/database.js";
import { flag, isoTime, type Tables } from "../db/tables.js";
import { checked, hubError, quoted } from "../errors.js";
import type { Hub } from "../hub.js";
import { namespaceOf } from "../names.js";

export const MAX_WEBHOOKS = 50;

type WebhookRow = Tables["webhooks"];

/** A webhook belongs to its namespace, whose admins manage it. The hub's admins manage those for `*`. */
export async function createWebhook(hub: Hub, caller: Caller, input: NewWebhook): Promise<IssuedWebhook> {
  requireUser(caller);
  const { repositories, url, events } = checked(newWebhookSchema, input);
  const namespace = namespaceOf(repositories);
  if (namespace === "*") requireHubAdmin(caller);
  else requireAccountAdmin(caller, namespace);
  if (repositories === namespace && namespace !== "*" && !(await isRepository(hub, namespace))) {
    throw hubError("BAD_REQUEST", `there is no repository ${namespace}`, {
      hint: `For all the repositories of that owner, write \`${namespace}/*\`.`,
    });
  }
  const row: WebhookRow = {
    id: randomBytes(8).toString("hex"),
    namespace,
    repositories,
    url: allowedUrl(hub, url),
    events: eventsColumn(events),
    secret: `whsec_${randomBytes(32).toString("base64")}`,
    is_enabled: 1,
    created_by: actorOf(caller),
    created_at: Date.now(),
  };
  await hub.audit.change(caller, async ({ tx, record }) => {
    const others = await tx.selectFrom("webhooks").select("id").where("namespace", "=", namespace).execute();
    if (others.length >= MAX_WEBHOOKS)
      throw hubError("CONFLICT", `${namespace} has ${MAX_WEBHOOKS} webhooks, which is the limit`, {
        hint: "Remove one first.",
      });
    await tx.insertInto("webhooks").values(row).execute();
    record("webhook.create", undefined, auditDetail(row));
  });
  return { secret: row.secret, webhook: describeWebhook(row) };
}

/** Those that the caller manages. */
export async function listWebhooks(hub: Hub, caller: Caller): Promise<WebhookList> {
  const rows = await managedBy(hub.db.read, caller).orderBy("repositories").orderBy("created_at").execute();
  return { webhooks: rows.map(describeWebhook) };
}

export async function getWebhook(hub: Hub, caller: Caller, id: string): Promise<Webhook> {
  return describeWebhook(await findWebhook(hub.db.read, caller, id));
}

export async function changeWebhook(
  hub: Hub,
  caller: Caller,
  id: string,
  input: WebhookChange,
): Promise<Webhook> {
  await findWebhook(hub.db.read, caller, id);
  const { url, events, enabled } = checked(webhookChangeSchema, input);
  return hub.audit.change(caller, async ({ tx, record }) => {
    const old = await findWebhook(tx, caller, id);
    const changes = {
      url: url === undefined || url === old.url ? old.url : allowedUrl(hub, url),
      events: events ? eventsColumn(events) : old.events,
      is_enabled: enabled === undefined ? old.is_enabled : flag(enabled),
    };
    await tx.updateTable("webhooks").set(changes).where("id", "=", id).execute();
    if (enabled === false) await disableWebhook(tx, id);
    record("webhook.change", undefined, auditDetail({ ...old, ...changes }));
    return describeWebhook({ ...old, ...changes });
  });
}

export async function deleteWebhook(hub: Hub, caller: Caller, id: string): Promise<void> {
  await findWebhook(hub.db.read, caller, id);
  await hub.audit.change(caller, async ({ tx, record }) => {
    const row = await findWebhook(tx, caller, id);
    await tx.deleteFrom("webhooks").where("id", "=", id).execute();
    record("webhook.delete", undefined, auditDetail(row));
  });
}

/** What was still to be sent counts as failed, and can be sent again by hand. */
export async function disableWebhook(tx: Queries, id: string): Promise<void> {
  await tx.updateTable("webhooks").set({ is_enabled: 0 }).where("id", "=", id).execute();
  await tx
    .updateTable("webhook_deliveries")
    .set({ state: "failed", due_at: null })
    .where((eb) => eb.and({ webhook: id, state: "pending" }))
    .execute();
}

/** Another's webhook looks like none. */
export async function findWebhook(db: Queries, caller: Caller, id: string): Promise<WebhookRow> {
  const managed = managedBy(db, caller);
  const row = /^[0-9a-f]{16}$/.test(id) && (await managed.where("id", "=", id).executeTakeFirst());
  if (row) return row;
  throw hubError("NOT_FOUND", `there is no webhook ${quoted(id)}`, {
    hint: "`forkd hub webhook list` shows them.",
  });
}

function managedBy(db: Queries, caller: Caller) {
  requireUser(caller);
  if (!hasFullScope(caller)) {
    throw hubError("DENIED", "this token may not manage webhooks", {
      hint: "Use one that has the scope admin, and is not confined to repositories.",
    });
  }
  const namespaces = [...caller.roles].filter(([, role]) => role === "admin").map(([name]) => name);
  const all = db.selectFrom("webhooks").selectAll();
  return caller.isAdmin
    ? all
    : all.where((eb) => eb.or(namespaces.map((name) => eb("namespace", "=", name))));
}

/** Tells the user early. What counts is the same check before each attempt. */
function allowedUrl({ webhookTargets }: Hub, typed: string): string {
  const url = new URL(typed);
  if (webhookTargets?.allows(url) ?? true) return url.href;
  throw hubError("BAD_REQUEST", `this hub sends no webhooks to ${url.host}`, {
    hint: `Ask its operator to serve it with \`--webhook-allow ${url.host}\`.`,
  });
}

async function isRepository({ db }: Hub, name: string): Promise<boolean> {
  return Boolean(
    await db.read.selectFrom("repositories").select("name").where("name", "=", name).executeTakeFirst(),
  );
}

function eventsColumn(events: WebhookEvent[]): string {
  return JSON.stringify(WEBHOOK_EVENTS.filter((event) => events.includes(event)));
}

/** A URL's path may be a secret. */
function auditDetail(row: WebhookRow) {
  const { id, repositories, events, enabled, url } = describeWebhook(row);
  return { id, repositories, events, enabled, origin: new URL(url).origin };
}

function describeWebhook({
  id,
  repositories,
  url,
  events,
  is_enabled,
  created_by,
  created_at,
}: WebhookRow): Webhook {
  return {
    id,
    repositories,
    url,
    events: JSON.parse(events),
    enabled: is_enabled === 1,
    created_by,
    created_at: isoTime(created_at),
  };
}
