import { z } from "zod";
import { apiCount, apiLine, apiTime, nextCursor, pageQuerySchema } from "./common.js";

export const hubInfoQuerySchema = z.object({
  challenge: z.string().min(16).max(128).optional().describe("For clients on the hub's own machine"),
});

export const hubInfoSchema = z.object({
  product: z.literal("forkd"),
  limits: z.object({
    manifest_bytes: apiCount,
    blob_bytes: apiCount,
    chain_links: apiCount,
    name_length: apiCount,
    requests_per_second: apiCount,
    anonymous_requests_per_second: apiCount,
  }),
  proof: z.string().optional(),
  sign_on: z
    .boolean()
    .optional()
    .describe("Whether people can sign on at an OpenID provider. Missing in 1.0.0"),
  ci_issuers: z.array(z.string()).optional().describe("Whose tokens CI jobs may use"),
});

export const storageFiguresSchema = z.object({
  repositories: apiCount,
  tags: apiCount,
  blobs: apiCount,
  damaged_blobs: apiCount,
  logical_bytes: apiCount.describe("What all manifests would take if they shared no blob"),
  stored_bytes: apiCount,
  saved_bytes: apiCount.describe("What keeping each blob once saves"),
  unused_bytes: apiCount.describe(
    "Stored, but in no manifest: left for `forkd hub gc`, or part of a push under way",
  ),
  upload_bytes: apiCount.describe("Staged by uploads that have not ended"),
  namespaces: z
    .array(z.object({ name: z.string(), used_bytes: apiCount, quota_bytes: apiCount.nullable() }))
    .describe("The 100 largest"),
});

const auditEventSchema = z
  .object({
    time: apiTime,
    action: z.string().describe("Such as manifest.push or token.create"),
    actor: z.string(),
    token: z.string().optional().describe("The id of the actor's token"),
    token_name: z.string().optional(),
    address: z.string().optional(),
    repository: z.string().optional(),
    detail: z.record(z.string(), z.unknown()).optional(),
  })
  .meta({ id: "AuditEvent" });

const auditTime = z.iso.datetime({ offset: true, error: "must be a time such as 2026-03-02T09:00:00Z" });

export const auditQuerySchema = pageQuerySchema.extend({
  actor: apiLine(255).optional(),
  repository: apiLine(255).optional(),
  actor_contains: apiLine(255).optional(),
  repository_contains: apiLine(255).optional(),
  action: apiLine(64).optional().describe("The action, or a part of it"),
  since: auditTime.optional(),
  until: auditTime.optional().describe("Inclusive"),
});

export const auditPageSchema = z.object({ events: z.array(auditEventSchema), next_cursor: nextCursor });

export type HubInfo = z.infer<typeof hubInfoSchema>;
export type StorageFigures = z.infer<typeof storageFiguresSchema>;
export type AuditEvent = z.infer<typeof auditEventSchema>;
export type AuditQuery = z.input<typeof auditQuerySchema>;
export type AuditPage = z.infer<typeof auditPageSchema>;
