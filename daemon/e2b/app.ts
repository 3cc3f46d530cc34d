import { Hono } from "hono";
import { HttpError, renderErrors } from "../../server/errors.js";
import { allowSilence } from "../../server/messages.js";
import { isSameSecret } from "../rest/guards.js";
import type { Services } from "../services.js";
import { admitUser } from "../users/admit-user.js";
import { admit } from "./access.js";
import type { Handler } from "./connect.js";
import { addControl } from "./control.js";
import { connectBodyOf, hasCode, notRunning, translateError } from "./errors.js";
import { filesystemMethods } from "./filesystem.js";
import type { Call, Env } from "./http.js";
import { interpreterRoutes } from "./interpreter.js";
import { processMethods } from "./processes.js";
import { addBuilds } from "./templates/routes.js";
import { addTags } from "./templates/tags.js";
import { download, upload } from "./transfer.js";
import { addVolumeContent } from "./volumes/content.js";
import { NamedVolumes } from "./volumes/named-volumes.js";
import { addVolumes } from "./volumes/routes.js";
import { watchMethods } from "./watch.js";

const CONTROL_ROOTS = ["sandboxes", "snapshots", "templates", "volumes", "secrets", "v2", "v3"];
const SERVICES = {
  "process.Process": processMethods,
  "filesystem.Filesystem": { ...filesystemMethods, ...watchMethods },
};

/**
 * The face for E2B's clients. It checks its own credentials: the daemon's or a user's token as the API key
 * for the control API, and a sandbox's own token for all that happens inside it.
 */
export function createE2bApp(services: Services, token: string | undefined): Hono<Env> {
  const app = new Hono<Env>();
  const enter = (c: Call, options?: Parameters<typeof admit>[2]): void => {
    c.set("sandbox", admit(c, services.sandboxes, options));
    allowSilence(c);
  };
  const addInside = (method: string, path: string, handler: Handler): void =>
    void app.on(method, path, (c) => {
      enter(c, { maySign: path === "/files" });
      return handler(c);
    });

  addInside("GET", "/health", async (c) => c.body(null, 204));
  addInside("GET", "/files", download);
  addInside("POST", "/files", upload);
  for (const route of interpreterRoutes) addInside(...route);
  for (const [service, methods] of Object.entries(SERVICES)) {
    for (const [name, handler] of Object.entries(methods)) addInside("POST", `/${service}/${name}`, handler);
    addInside("POST", `/${service}/*`, unsupported);
  }

  for (const root of CONTROL_ROOTS) {
    app.use(`/${root}/*`, async (c, next) => {
      const key = c.req.header("x-api-key") ?? "";
      if (token !== undefined && !(await admitUser(c, services, key, token)) && !isSameSecret(key, token))
        throw new HttpError(401, "the API key is missing or wrong. Set E2B_API_KEY to the daemon's token");
      allowSilence(c);
      return next();
    });
  }
  const { fleet } = services;
  if (fleet)
    for (const root of CONTROL_ROOTS) app.use(`/${root}/*`, (c, next) => fleet.router.route(c, next));
  addControl(app, services);
  addTags(app, services);
  addBuilds(app, services);
  const volumes = new NamedVolumes(services, token);
  addVolumes(app, volumes);
  addVolumeContent(app, volumes);
  for (const root of CONTROL_ROOTS) app.all(`/${root}/*`, unsupported);

  const render = (error: HttpError, c: Call): Response => {
    const isRpc = (c.req.path.split("/")[1] ?? "") in SERVICES;
    return c.json(
      isRpc ? connectBodyOf(error) : { code: error.status, message: error.message },
      error.status,
      error.headers,
    );
  };
  return app.onError(renderErrors(services.log, { explain, render }));
}

function explain(error: unknown, c: Call): HttpError {
  const sandbox: Call["var"]["sandbox"] | undefined = c.var.sandbox;
  if (sandbox && hasCode(error, "FORKD_INTERRUPTED"))
    return new HttpError(502, `${notRunning(sandbox.id).message}: ${translateError(error).message}`);
  const isGone = sandbox && (!sandbox.isRunning || hasCode(error, "FORKD_NO_SUCH_SANDBOX"));
  return isGone ? notRunning(sandbox.id) : translateError(error);
}

function unsupported(c: Call): never {
  throw new HttpError(
    501,
    `forkd does not support ${c.req.method} ${c.req.path}. docs/guides/e2b.md lists what works`,
  );
}
