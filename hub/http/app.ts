import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { routePath } from "hono/route";
import { PatternRouter } from "hono/router/pattern-router";
import { sendJson } from "../../server/messages.js";
import { HubError, toHubError } from "../errors.js";
import type { Hub } from "../hub.js";
import { addSite, type SendErrorPage } from "../web/site.js";
import { addApi } from "./api.js";
import { answerTokenRequest, callerOf, challenge, TOKEN_PATH } from "./authorization.js";
import { addBlobRoutes } from "./blob-routes.js";
import { clientAddress } from "./client-view.js";
import type { HttpSettings, HubApp, HubContext, HubEnv } from "./context.js";
import { addDiscoveryRoutes } from "./discovery-routes.js";
import { addManifestRoutes } from "./manifest-routes.js";
import { createMetrics, type Metrics } from "./metrics.js";
import { addProbes } from "./probes.js";
import { RateLimiter } from "./rate-limiter.js";
import { addUploadRoutes } from "./upload-routes.js";

export function createApp(hub: Hub, settings: HttpSettings): HubApp {
  // The one router of Hono's that matches a name of any depth, whatever its parts are called.
  const app = new Hono<HubEnv>({ router: new PatternRouter() });
  const metrics = createMetrics();
  const byAccount = new RateLimiter(settings.rateLimit);
  const byAddress = new RateLimiter(settings.anonymousRateLimit);

  app.use((c, next) => {
    observe(c, hub, metrics);
    return next();
  });
  addProbes(app, hub, settings, metrics);
  app.get(TOKEN_PATH, (c) => {
    const address = clientAddress(c.env.incoming, settings);
    byAddress.admit(address ?? "");
    return answerTokenRequest(hub, c, address);
  });

  app.use(async (c, next) => {
    const address = clientAddress(c.env.incoming, settings);
    try {
      c.set("caller", await callerOf(hub, c.env.incoming.headers.authorization, address));
    } finally {
      const user = c.get("caller")?.user;
      if (user === undefined) byAddress.admit(address ?? "");
      else byAccount.admit(user);
    }
    await next();
  });
  addManifestRoutes(app, hub);
  addUploadRoutes(app, hub, metrics);
  addBlobRoutes(app, hub, settings, metrics);
  addDiscoveryRoutes(app, hub);
  const sendErrorPage = addSite(app, hub, settings, addApi(app, hub, settings));

  app.notFound((c) => sendError(c, hub, settings, noRoute(app, c), sendErrorPage));
  app.onError((error, c) => sendError(c, hub, settings, toHubError(error), sendErrorPage));
  return app;
}

function observe(c: HubContext, { log }: Hub, metrics: Metrics): void {
  const { incoming, outgoing } = c.env;
  const startedAt = performance.now();
  outgoing.setHeader("forkd-hub", "1");
  outgoing.setHeader("docker-distribution-api-version", "registry/2.0");
  outgoing.setHeader("x-content-type-options", "nosniff");
  metrics.active.inc();
  outgoing.on("close", () => {
    const ms = performance.now() - startedAt;
    const method = incoming.method ?? "";
    // nginx's status for a client that left before its answer began.
    const status = outgoing.headersSent ? outgoing.statusCode : 499;
    metrics.active.dec();
    metrics.requests.observe({ method, route: routePath(c).replace(/{[^}]*}/g, ""), status }, ms / 1000);
    // Reads are most of the traffic, and the audit log has those that matter.
    const level = method === "GET" || method === "HEAD" ? "debug" : "info";
    if (!log.isLevelEnabled(level)) return;
    const { user, address } = c.get("caller") ?? {};
    log[level]({ method, path: c.req.path, status, ms: Math.round(ms), user, address }, "request");
  });
}

function noRoute(app: HubApp, c: HubContext): HubError {
  const allowed = ["GET", "POST", "PUT", "PATCH", "DELETE"].filter((method) =>
    app.router.match(method, c.req.path)[0].some(([[, route]]) => route.method === method),
  );
  if (allowed.length === 0) {
    return new HubError("NOT_FOUND", "the hub has no such route", {
      hint: "/api/v1/openapi.json lists its API.",
    });
  }
  const allow = allowed.join(", ");
  return new HubError("UNSUPPORTED", `this route takes ${allow}`, { headers: { allow } });
}

function sendError(
  c: HubContext,
  hub: Hub,
  settings: HttpSettings,
  error: HubError,
  sendPage: SendErrorPage,
): Response | Promise<Response> {
  const { method, path } = c.req;
  const { status, reason } = error;
  if (status >= 500) hub.log.error({ err: error.cause ?? error, method, path }, error.message);
  const caller = c.get("caller");
  if (caller && status === 403) hub.audit.note(caller, "request.deny", undefined, { method, path, reason });
  if (c.env.outgoing.headersSent) {
    c.env.outgoing.destroy();
    return RESPONSE_ALREADY_SENT;
  }
  const headers = status === 401 ? { "www-authenticate": challenge(c, settings) } : error.headers;
  return sendPage(c, error) ?? sendJson(c, status, error.toBody(), headers);
}
