// The calls of `Template.build`. Templates are tags of the daemon's store, so only the operator reaches these.

import type { Hono } from "hono";
import * as e2b from "../../../schemas/e2b-templates.js";
import { HttpError } from "../../../server/errors.js";
import { chunksOfBody, contentLength } from "../../../server/messages.js";
import type { Services } from "../../services.js";
import { type Call, check, type Env, readJson } from "../http.js";
import type { Build } from "./builds.js";
import { DEFAULT_VERSION, splitName, tagOf } from "./names.js";
import { checkRoom } from "./uploads.js";

const UPLOAD_PATH = "/template-files";
const ENTRIES_AT_ONCE = 1000;

/** The builder is large, and most daemons never build. */
const loadBuilder = () => import("./build-template.js");

export function addBuilds(app: Hono<Env>, services: Services): void {
  const { builds } = services;
  const buildOf = (c: Call): Build => builds.get(c.req.param("name") ?? "", c.req.param("build") ?? "");

  app.post("/v3/templates", async (c) => {
    if (services.fleet)
      throw new HttpError(
        501,
        "a fleet builds no templates, since each node has its own store. Use `forkd build` and `forkd push`, or a daemon on its own",
      );
    const request = await readJson(c, e2b.requestBuildSchema);
    (await loadBuilder()).checkRequest(request);
    const { name, version } = splitName(request.name);
    const [first = DEFAULT_VERSION, ...others] = new Set([version ?? [], request.tags].flat());
    const { id } = builds.add({
      name,
      request,
      tags: [tagOf(name, first), ...others.map((each) => tagOf(name, each))],
    });
    return c.json(
      {
        templateID: name,
        buildID: id,
        public: false,
        names: [name],
        aliases: [name],
        tags: [first, ...others],
      },
      202,
    );
  });

  app.get("/templates/:name/files/:hash", (c) => {
    const hash = check(e2b.filesHashSchema, c.req.param("hash"));
    const uploads = builds.uploadsOf(c.req.param("name"));
    if (!uploads) throw new HttpError(404, "no build of this template waits for files");
    const url = new URL(`${UPLOAD_PATH}?hash=${hash}&token=${uploads.token}`, c.req.url);
    if (c.req.header("x-forwarded-proto")?.startsWith("https")) url.protocol = "https:";
    return c.json({ present: uploads.pathOf(hash) !== undefined, url }, 201);
  });

  app.put(UPLOAD_PATH, async (c) => {
    const uploads = builds.uploadsFor(c.req.query("token") ?? "");
    if (!uploads) throw new HttpError(401, "the upload's token is missing or wrong, or its build has ended");
    const hash = check(e2b.filesHashSchema, c.req.query("hash"));
    checkRoom(contentLength(c) ?? 0, builds.roomForUploads);
    await uploads.add(hash, chunksOfBody(c), () => builds.roomForUploads);
    return c.body(null, 200);
  });

  app.post("/v2/templates/:name/builds/:build", async (c) => {
    const template = await readJson(c, e2b.templateSchema);
    const { buildTemplate } = await loadBuilder();
    const build = buildOf(c);
    builds.start(build, (signal) => buildTemplate(services, build, template, signal));
    return c.body(null, 202);
  });

  app.get("/templates/:name/builds/:build/status", (c) => {
    const { logsOffset } = check(e2b.buildStatusSchema, c.req.query());
    const { id, name, status, failure, log } = buildOf(c);
    const logEntries = log.entries.slice(logsOffset, logsOffset + ENTRIES_AT_ONCE);
    // By its number the clients find the line of the user's program.
    const reason = failure && { message: failure, step: /^instruction (\d+):/.exec(failure)?.[1] };
    const logs = logEntries.map(({ message }) => message);
    return c.json({ templateID: name, buildID: id, status, logs, logEntries, reason });
  });
}
