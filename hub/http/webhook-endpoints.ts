import * as api from "../../schemas/hub-api.js";
import type { Hub } from "../hub.js";
import { listDeliveries, pingWebhook, redeliver } from "../webhooks/deliveries.js";
import {
  changeWebhook,
  createWebhook,
  deleteWebhook,
  getWebhook,
  listWebhooks,
} from "../webhooks/webhooks.js";
import { type Endpoint, endpoint } from "./endpoint.js";

export function webhookEndpoints(hub: Hub): Endpoint[] {
  return [
    endpoint({
      id: "listWebhooks",
      method: "get",
      path: "/webhooks",
      summary: "The webhooks that you manage, without their secrets",
      answer: api.webhookListSchema,
      handle: ({ caller }) => listWebhooks(hub, caller),
    }),
    endpoint({
      id: "createWebhook",
      method: "post",
      path: "/webhooks",
      summary: "Have the hub notify an address of pushes, deletions and signatures",
      body: api.newWebhookSchema,
      answer: api.issuedWebhookSchema,
      status: 201,
      handle: ({ caller, body }) => createWebhook(hub, caller, body),
    }),
    endpoint({
      id: "getWebhook",
      method: "get",
      path: "/webhooks/{id}",
      summary: "One webhook",
      answer: api.webhookSchema,
      handle: ({ caller, params }) => getWebhook(hub, caller, params.id),
    }),
    endpoint({
      id: "changeWebhook",
      method: "patch",
      path: "/webhooks/{id}",
      summary: "Change a webhook's address or events, or disable or enable it",
      body: api.webhookChangeSchema,
      answer: api.webhookSchema,
      handle: ({ caller, params, body }) => changeWebhook(hub, caller, params.id, body),
    }),
    endpoint({
      id: "deleteWebhook",
      method: "delete",
      path: "/webhooks/{id}",
      summary: "Delete a webhook and its deliveries",
      handle: ({ caller, params }) => deleteWebhook(hub, caller, params.id),
    }),
    endpoint({
      id: "pingWebhook",
      method: "post",
      path: "/webhooks/{id}/ping",
      summary: "Send a test event",
      answer: api.deliverySchema,
      status: 201,
      handle: ({ caller, params }) => pingWebhook(hub, caller, params.id),
    }),
    endpoint({
      id: "listDeliveries",
      method: "get",
      path: "/webhooks/{id}/deliveries",
      summary: "A webhook's deliveries of the last 30 days, newest first, with their attempts",
      query: api.pageQuerySchema,
      answer: api.deliveryPageSchema,
      handle: ({ caller, params, query }) => listDeliveries(hub, caller, params.id, query),
    }),
    endpoint({
      id: "redeliver",
      method: "post",
      path: "/webhooks/{id}/deliveries/{delivery}/retry",
      summary: "Send a delivery again now",
      answer: api.deliverySchema,
      handle: ({ caller, params }) => redeliver(hub, caller, params.id, params.delivery),
    }),
  ];
}
