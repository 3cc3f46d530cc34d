import * as api from "../../schemas/hub-api.js";
import { localHubProof } from "../../schemas/local-hub.js";
import { MAX_LINKS, MAX_MANIFEST_BYTES } from "../../schemas/manifest.js";
import { MAX_REPOSITORY_LENGTH } from "../../schemas/reference.js";
import { describeOperations, type OpenApiDocument } from "../../server/openapi.js";
import { checked } from "../errors.js";
import type { Hub } from "../hub.js";
import { listAuditEvents } from "../operations/audit-events.js";
import { getStorageFigures } from "../operations/figures.js";
import { accountEndpoints, tokenEndpoints } from "./account-endpoints.js";
import { repositoryEndpoints, snapshotEndpoints } from "./catalogue-endpoints.js";
import type { HttpSettings, HubApp } from "./context.js";
import { API_ROOT, addEndpoints, type Endpoint, endpoint } from "./endpoint.js";
import { insideEndpoints } from "./inside-endpoints.js";
import { signOnEndpoints } from "./sign-on-endpoints.js";
import { webhookEndpoints } from "./webhook-endpoints.js";

/** Adds /api/v1. Returns a function that gives its OpenAPI document. */
export function addApi(app: HubApp, hub: Hub, settings: HttpSettings): () => Promise<OpenApiDocument> {
  const groups = {
    Repositories: repositoryEndpoints(hub),
    Snapshots: snapshotEndpoints(hub),
    Disks: insideEndpoints(hub),
    Tokens: tokenEndpoints(hub),
    "Sign-on and CI": signOnEndpoints(hub),
    Accounts: accountEndpoints(hub),
    Webhooks: webhookEndpoints(hub),
    Hub: hubEndpoints(hub, settings),
  };
  addEndpoints(app, Object.values(groups).flat());
  let document: Promise<OpenApiDocument> | undefined;
  const openApi = () => {
    document ??= describeApi(groups);
    return document;
  };
  app.get(`${API_ROOT}/openapi.json`, async (c) => c.json(await openApi()));
  return openApi;
}

function hubEndpoints(hub: Hub, settings: HttpSettings): Endpoint[] {
  return [
    endpoint({
      id: "getHubInfo",
      method: "get",
      path: "/hub",
      summary: "This hub's limits and ways to log in",
      query: api.hubInfoQuerySchema,
      answer: api.hubInfoSchema,
      handle: ({ query }): api.HubInfo => {
        const { challenge } = checked(api.hubInfoQuerySchema, query);
        const limits = {
          manifest_bytes: MAX_MANIFEST_BYTES,
          blob_bytes: hub.maxBlobBytes,
          chain_links: MAX_LINKS,
          name_length: MAX_REPOSITORY_LENGTH,
          requests_per_second: settings.rateLimit,
          anonymous_requests_per_second: settings.anonymousRateLimit,
        };
        return {
          product: "forkd",
          limits,
          proof: challenge && localHubProof(settings.proofKey, challenge),
          sign_on: hub.provider !== undefined,
          ci_issuers: hub.ciIssuers?.names ?? [],
        };
      },
    }),
    endpoint({
      id: "getStorageFigures",
      method: "get",
      path: "/storage",
      summary: "How much is stored, what sharing saves, and the largest owners (admins only)",
      answer: api.storageFiguresSchema,
      handle: ({ caller }) => getStorageFigures(hub, caller),
    }),
    endpoint({
      id: "listAuditEvents",
      method: "get",
      path: "/audit",
      summary: "Who changed what, newest first (admins only)",
      query: api.auditQuerySchema,
      answer: api.auditPageSchema,
      handle: ({ caller, query }) => listAuditEvents(hub, caller, query),
    }),
  ];
}

function describeApi(groups: Record<string, Endpoint[]>): Promise<OpenApiDocument> {
  return describeOperations(groups, {
    root: API_ROOT,
    errorBody: api.errorBodySchema,
    title: "forkd hub",
    description: [
      "Search, lineage and accounts. Snapshots are pushed and pulled by the OCI Distribution API, under `/v2/`.",
      "Bodies are JSON. Send a token as `Authorization: Bearer TOKEN`; public repositories need none. `/api/v1/openapi.json` describes every route.",
      "In a path, write `{repository}` with its slashes. `{version}` is a tag or a digest. A list that has more entries gives a `next_cursor`: pass it as `cursor` to get them.",
    ],
  });
}
