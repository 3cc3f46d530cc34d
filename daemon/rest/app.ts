import { readFileSync } from "node:fs";
import { Hono } from "hono";
import { routePath } from "hono/route";
import type { AuditFile } from "../../server/audit-file.js";
import { HttpError, renderErrors } from "../../server/errors.js";
import { observe } from "../../server/messages.js";
import { describeOperations } from "../../server/openapi.js";
import { packagePath } from "../../store/package-root.js";
import { createE2bApp } from "../e2b/app.js";
import { routeInside } from "../fleet/route-inside.js";
import { servePreviews } from "../previews/serve-previews.js";
import type { Services } from "../services.js";
import { admitUser } from "../users/admit-user.js";
import { API_FACTS } from "./api-facts.js";
import { API_ROOT, addEndpoints, type DaemonApp, type DaemonContext } from "./endpoint.js";
import { errorBodyOf, explain } from "./errors.js";
import { fileEndpoints } from "./file-endpoints.js";
import { fleetEndpoints } from "./fleet-endpoints.js";
import { bearerOf, refuseWebPages, requireBearer } from "./guards.js";
import { createMetrics, type Metrics } from "./metrics.js";
import { networkEndpoints } from "./network-endpoints.js";
import { processEndpoints } from "./process-endpoints.js";
import { sandboxEndpoints } from "./sandbox-endpoints.js";
import { snapshotEndpoints } from "./snapshot-endpoints.js";
import { workspaceEndpoints } from "./workspace-endpoints.js";

const HEADERS = { "x-content-type-options": "nosniff", "cache-control": "no-store" };

export function createApp(services: Services, token: string | undefined, audit: AuditFile): DaemonApp {
  const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string };
  const metrics = createMetrics(services, version);
  const app: DaemonApp = new Hono({ strict: false });
  const { fleet } = services;
  app.use((c, next) => {
    record(c, metrics, audit);
    return next();
  });
  app.use(servePreviews(services, token));
  app.use((c, next) => {
    refuseWebPages(c.req, token !== undefined);
    return next();
  });
  app.get("/healthz", (c) => c.json({ ok: true }));
  app.get("/readyz", (c) => {
    const ok = services.sandboxes.isStarted && (fleet?.isReady ?? true);
    return c.json({ ok }, ok ? 200 : 503);
  });
  app.use(async (c, next) => {
    // Or a client would find a sandbox paused that it never paused.
    await services.sandboxes.resuming;
    const [, typed] = /^(?:\/v[12])?\/sandboxes\/([\w.-]{1,129})/.exec(c.req.path) ?? [];
    // In a fleet, the start of an id may also fit a sandbox of another node.
    const found = typed && !fleet ? services.sandboxes.match(typed) : [];
    c.set("sandboxId", found.length === 1 ? found[0]?.id : typed);
    return next();
  });

  if (fleet) app.use(routeInside(fleet));
  app.route("/", createE2bApp(services, token));

  // What is added above this line has to check its own credentials.
  app.use(async (c, next) => {
    if (!(await admitUser(c, services, bearerOf(c.req), token))) requireBearer(c.req, token);
    return next();
  });
  if (fleet) app.use(`${API_ROOT}/*`, (c, next) => fleet.router.route(c, next));
  app.get("/version", (c) => c.json({ version, api: "v1" }));
  app.get("/metrics", async (c) =>
    c.body(await metrics.registry.metrics(), 200, { "content-type": metrics.registry.contentType }),
  );
  const groups = {
    Sandboxes: sandboxEndpoints(services),
    Commands: processEndpoints(services),
    Files: fileEndpoints(services),
    Network: networkEndpoints(services),
    Snapshots: snapshotEndpoints(services),
    Workspaces: workspaceEndpoints(services),
    Fleet: fleetEndpoints(services),
  };
  addEndpoints(app, Object.values(groups).flat());
  app.get(`${API_ROOT}/openapi.json`, async (c) => c.json(await describeOperations(groups, API_FACTS)));

  const onError = renderErrors<DaemonContext>(services.log, {
    explain: (thrown) => explain(thrown),
    render: (error, c) => c.json(errorBodyOf(error), error.status, error.headers),
  });
  const hint = `${API_ROOT}/openapi.json lists its API.`;
  return app
    .onError(onError)
    .notFound((c) => onError(new HttpError(404, "the daemon has no such route", { hint }), c));
}

function record(c: DaemonContext, metrics: Metrics, audit: AuditFile): void {
  const remote = c.env?.incoming.socket.remoteAddress;
  observe(c, HEADERS, metrics.active, (status, ms) => {
    const { method = "", headers, url } = c.env.incoming;
    metrics.requests.observe({ method, route: routePath(c), status }, ms / 1000);
    const ts = `${new Date().toISOString().slice(0, 19)}Z`;
    const [path, ua] = [url?.split("?")[0], headers["user-agent"] ?? ""];
    const [latency_us, sandbox] = [Math.round(ms * 1000), c.var.sandboxId];
    const account = c.var.caller?.owner;
    audit.add(JSON.stringify({ ts, method, path, status, latency_us, ua, remote, sandbox, account }));
  });
}
