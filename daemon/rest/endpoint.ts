import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context, Hono } from "hono";
import type { z } from "zod";
import { EVENTS_TYPE } from "../../schemas/daemon-defaults.js";
import { type EndpointOf, isSentAsJson, parseJsonBody, routeOf } from "../../server/endpoint.js";
import { HttpError } from "../../server/errors.js";
import { allowSilence, chunksOfBody, readWholeBody } from "../../server/messages.js";
import { previewBaseOf } from "../previews/addresses.js";
import type { CallerVariables, User } from "../users/user.js";
import { explain, type Statuses } from "./errors.js";
import { Reply } from "./reply.js";

export const API_ROOT = "/v1";
export const MAX_BODY_BYTES = 32 << 20;

/** `sandboxId` is the sandbox that the request is about, for the audit log. */
type Env = { Bindings: HttpBindings; Variables: CallerVariables & { sandboxId?: string | undefined } };
export type DaemonApp = Hono<Env>;
export type DaemonContext = Context<Env>;

interface Request<Query, Body> {
  query: z.output<Query>;
  body: z.output<Body>;
  /** The request's body, if that is plain bytes. */
  bytes: AsyncIterable<Buffer>;
  /** The origin below which this client reaches previews. */
  previewBase(): URL;
  reply: Reply;
  /** Undefined for the operator. `users/rules.ts` says who gets this far. */
  caller: User | undefined;
}

export interface Endpoint<
  Path extends string = string,
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodType = z.ZodType,
  Answer extends z.ZodType = z.ZodType,
> extends EndpointOf<Path, Query, Body, Answer, Request<Query, Body>> {
  /** Where this route's differ from the usual ones. */
  statuses?: Statuses;
}

export function endpoint<
  Path extends string,
  Query extends z.ZodObject,
  Body extends z.ZodType,
  Answer extends z.ZodType,
>(definition: Endpoint<Path, Query, Body, Answer>): Endpoint {
  return definition as unknown as Endpoint;
}

export function addEndpoints(app: DaemonApp, endpoints: Endpoint[]): void {
  for (const each of endpoints) app.on(each.method, API_ROOT + routeOf(each.path), (c) => answer(c, each));
}

async function answer(c: DaemonContext, each: Endpoint): Promise<Response> {
  const wantsEvents = Boolean(each.events && c.req.header("accept")?.includes(EVENTS_TYPE));
  const reply = new Reply(c, each.status ?? 200, wantsEvents);
  try {
    const query = each.query ? checked(each.query, c.req.query()) : {};
    const body = each.body && checked(each.body, await readJson(c));
    allowSilence(c);
    const previewBase = (): URL => previewBaseOf(c);
    const [params, caller] = [{ ...c.req.param(), ...c.var.ownParams }, c.var.caller];
    const value = await each.handle({
      params,
      query,
      body,
      bytes: chunksOfBody(c),
      reply,
      caller,
      previewBase,
    });
    if (wantsEvents) reply.emit({ type: "result", value });
    else if (each.bytes !== "answer")
      return each.answer ? c.json(value, reply.status as 200) : c.body(null, 204);
    c.env.outgoing.end();
  } catch (error) {
    if (!reply.signal.aborted) throw explain(error, each.statuses);
  } finally {
    reply.close();
    c.env?.incoming.resume();
  }
  return RESPONSE_ALREADY_SENT;
}

/** No body counts as `{}`, and a field that is null as absent. */
async function readJson(c: DaemonContext): Promise<unknown> {
  const hint = "Copy large input in as a file.";
  const bytes = await readWholeBody(
    c,
    MAX_BODY_BYTES,
    (sizes) => new HttpError(413, `the body ${sizes}`, { hint }),
  );
  if (bytes.length === 0) return {};
  if (!isSentAsJson(c))
    throw new HttpError(415, "the body has to be sent with Content-Type: application/json");
  const json = parseJsonBody(bytes);
  if (typeof json !== "object" || json === null || Array.isArray(json)) return json;
  return Object.fromEntries(Object.entries(json).filter(([, value]) => value !== null));
}

/** As in forkd 0.5, a missing or mistyped field is 422, and a value out of range 400. */
function checked<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [{ code, path, message }] = result.error.issues as [z.core.$ZodIssue];
  const status = code === "invalid_type" || code === "invalid_value" ? 422 : 400;
  throw new HttpError(status, `${path.join(".").slice(0, 200) || "the body"}: ${message}`, {
    hint: `${API_ROOT}/openapi.json describes the API.`,
  });
}
