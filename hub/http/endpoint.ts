import type { z } from "zod";
import { type EndpointOf, isSentAsJson, parseJsonBody, routeOf } from "../../server/endpoint.js";
import { clientGone } from "../../server/messages.js";
import type { Caller } from "../accounts/access.js";
import type { Download } from "../catalogue/pack.js";
import { hubError } from "../errors.js";
import { REPOSITORY_IN_PATH } from "../names.js";
import { type HubApp, type HubContext, readBody } from "./context.js";
import { sendDownload } from "./send-download.js";

export const API_ROOT = "/api/v1";
export const MAX_BODY_BYTES = 1 << 20;

/**
 * `query` and `body` are as the client sent them: the service checks them, after the caller's access.
 * With `bytes: "answer"`, `handle` returns a `Download`.
 */
export type Endpoint<
  Path extends string = string,
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodType = z.ZodType,
  Answer extends z.ZodType = z.ZodType,
> = EndpointOf<
  Path,
  Query,
  Body,
  Answer,
  { caller: Caller; signal: AbortSignal; query: z.input<Query>; body: z.input<Body> }
>;

export function endpoint<
  Path extends string,
  Query extends z.ZodObject,
  Body extends z.ZodType,
  Answer extends z.ZodType,
>(definition: Endpoint<Path, Query, Body, Answer>): Endpoint {
  return definition as unknown as Endpoint;
}

export function addEndpoints(app: HubApp, endpoints: Endpoint[]): void {
  for (const { method, path, body, answer, bytes, status = 200, handle } of endpoints) {
    app.on(method, API_ROOT + routeOf(path, { repository: REPOSITORY_IN_PATH }), async (c) => {
      const request = {
        caller: c.var.caller,
        params: c.req.param(),
        query: c.req.query(),
        signal: clientGone(c),
      };
      const result = await handle({ ...request, body: body && (await readJson(c)) });
      if (bytes) return sendDownload(c, result as Download);
      return answer ? c.json(result, status as 200, { "cache-control": "no-store" }) : c.body(null, 204);
    });
  }
}

/** A page of another site can post a form, with a Basic password that the browser remembers. It cannot hide that. */
async function readJson(c: HubContext): Promise<unknown> {
  if (c.req.header("origin") !== undefined && !isSentAsJson(c)) {
    throw hubError("BAD_REQUEST", "a browser must send the body as application/json", { status: 415 });
  }
  return parseJsonBody(await readBody(c, MAX_BODY_BYTES, "the body"));
}
