import type { z } from "zod";
import type { ParamsOf } from "../../server/openapi.js";
import type { Caller } from "../accounts/access.js";
import type { Download } from "../catalogue/pack.js";
import { HubError } from "../errors.js";
import { type HubApp, type HubContext, readBody, send, sendJson } from "./context.js";
import { sendDownload } from "./download.js";

export const API_ROOT = "/api/v1";
const MAX_BODY_BYTES = 1 << 20;

/** One operation of /api/v1. The router and the OpenAPI document are both made from these. */
export interface Endpoint<
  Path extends string = string,
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodType = z.ZodType,
  Answer extends z.ZodType = z.ZodType,
> {
  id: string;
  method: "get" | "post" | "put" | "patch" | "delete";
  /** `{repository}` takes a name with its slashes, so what follows it starts with `/-/`, which no name has. */
  path: Path;
  summary: string;
  query?: Query;
  body?: Body;
  /** Without one, the status is 204. */
  answer?: Answer;
  /** Instead of `answer`: `handle` returns a `Download`. */
  bytes?: "answer";
  status?: 201;
  /** `query` and `body` are as the client sent them: the service checks them, after the caller's access. */
  handle(request: {
    caller: Caller;
    params: Record<ParamsOf<Path>, string>;
    query: z.input<Query>;
    body: z.input<Body>;
  }): z.output<Answer> | Promise<z.output<Answer>>;
}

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
    const pattern = path.replace(/{(\w+)}/g, (_, name) =>
      name === "repository" ? `:${name}{(?:(?!/-/).)+}` : `:${name}`,
    );
    app.on(method, API_ROOT + pattern, async (c) => {
      const request = { caller: c.var.caller, params: c.req.param(), query: c.req.query() };
      const result = await handle({ ...request, body: body && (await readJson(c)) });
      if (bytes) return sendDownload(c, result as Download);
      return answer ? sendJson(c, status, result, { "cache-control": "no-store" }) : send(c, 204);
    });
  }
}

/** A page of another site can post a form, with a Basic password that the browser remembers. It cannot hide that. */
async function readJson(c: HubContext): Promise<unknown> {
  const { origin, "content-type": type = "" } = c.env.incoming.headers;
  if (origin !== undefined && !/^application\/json\b/i.test(type)) {
    throw new HubError("BAD_REQUEST", "a browser must send the body as application/json", { status: 415 });
  }
  const bytes = await readBody(c, MAX_BODY_BYTES, "the body");
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new HubError("BAD_REQUEST", "the body is not JSON in UTF-8");
  }
}
