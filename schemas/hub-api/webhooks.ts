import { z } from "zod";
import { repositoryPatternSchema } from "./accounts.js";
import { apiDigest, apiLine, apiTime, nextCursor } from "./common.js";

export const WEBHOOK_EVENTS = ["push", "delete", "sign"] as const;

const eventsSchema = z.array(z.enum(WEBHOOK_EVENTS)).min(1, "must name at least one").max(10);

const urlSchema = apiLine(2000)
  .refine((text) => /^https?:\/\//i.test(text) && URL.canParse(text), {
    message: "must begin with https:// or http://, and name a host",
    abort: true,
  })
  .refine((text) => !new URL(text).username && !new URL(text).password, "must hold no user or password");

export const webhookSchema = z
  .object({
    id: z.string(),
    repositories: z.string(),
    url: z.string(),
    events: eventsSchema,
    enabled: z.boolean(),
    created_by: z.string(),
    created_at: apiTime,
  })
  .meta({ id: "Webhook" });

export const webhookListSchema = z.object({ webhooks: z.array(webhookSchema) });

export const newWebhookSchema = z.strictObject({
  repositories: z
    .string()
    .trim()
    .refine(
      (text) => text === "*" || repositoryPatternSchema.safeParse(text).success,
      "must be a name such as team/app, or team/*, or * for the whole hub",
    )
    .toLowerCase()
    .describe("A name such as demo/app, a pattern such as demo/*, or * for the whole hub"),
  url: urlSchema,
  events: eventsSchema.default([...WEBHOOK_EVENTS]),
});

export const issuedWebhookSchema = z.object({
  secret: z.string().describe("Signs every delivery. Shown only this once"),
  webhook: webhookSchema,
});

export const webhookChangeSchema = z.strictObject({
  url: urlSchema.optional(),
  events: eventsSchema.optional(),
  enabled: z.boolean().optional(),
});

const webhookPayloadSchema = z
  .object({
    type: z.enum([...WEBHOOK_EVENTS, "ping"]),
    timestamp: apiTime,
    data: z.object({
      actor: z.string().describe("Who did it"),
      repository: z.string().optional(),
      digest: apiDigest.optional().describe("What was pushed, signed or deleted"),
      tags: z.array(z.string()).optional().describe("Empty for a push by digest"),
      kind: z.string().optional().describe("Of a push: snapshot, encrypted, image, index or artifact"),
      signature: apiDigest.optional().describe("The manifest that holds the signature"),
      scope: z.enum(["tag", "manifest", "repository"]).optional().describe("What a deletion removed"),
    }),
  })
  .meta({
    id: "WebhookPayload",
    description:
      "The body of a delivery. A `sign` can come before its `push`, and what a mirror fetches or evicts is no event",
  });

const attemptSchema = z.object({
  time: apiTime,
  duration_ms: z.int(),
  status: z.int().nullable().describe("Null if no answer came"),
  error: z.string().nullable(),
});

export const deliverySchema = z
  .object({
    id: z.string().describe("Sent as webhook-id, the same in every attempt"),
    state: z.enum(["pending", "delivered", "failed"]),
    payload: webhookPayloadSchema,
    attempts: z.array(attemptSchema),
    next_attempt_at: apiTime.nullable(),
  })
  .meta({ id: "Delivery" });

export const deliveryPageSchema = z.object({ deliveries: z.array(deliverySchema), next_cursor: nextCursor });

export type WebhookEvent = (typeof WEBHOOK_EVENTS)[number];
export type Webhook = z.infer<typeof webhookSchema>;
export type WebhookList = z.infer<typeof webhookListSchema>;
export type NewWebhook = z.input<typeof newWebhookSchema>;
export type IssuedWebhook = z.infer<typeof issuedWebhookSchema>;
export type WebhookChange = z.input<typeof webhookChangeSchema>;
export type WebhookPayload = z.infer<typeof webhookPayloadSchema>;
export type DeliveryAttempt = z.infer<typeof attemptSchema>;
export type Delivery = z.infer<typeof deliverySchema>;
export type DeliveryPage = z.infer<typeof deliveryPageSchema>;
