import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context, Hono } from "hono";
import type { Caller } from "../accounts/access.js";
import { HubError } from "../errors.js";

export interface HubEnv {
  Bindings: HttpBindings;
  Variables: {
    /** From the Authorization header. */
    caller: Caller;
  };
}

export type HubApp = Hono<HubEnv>;
export type HubContext = Context<HubEnv>;

export interface HttpSettings {
  publicUrl: string | undefined;
  proxies: number;
  redirectDownloads: boolean;
  rateLimit: number;
  anonymousRateLimit: number;
  /** See `LocalHubRecord`. */
  proofKey: string;
  isStopping(): boolean;
}

/** Writes to Node's own response. Making a web `Response` would cost more than all else in a small request. */
export function send(
  c: HubContext,
  status: number,
  headers: OutgoingHttpHeaders = {},
  body?: Uint8Array | string,
): Response {
  if (status !== 204) headers["content-length"] ??= body === undefined ? 0 : Buffer.byteLength(body);
  c.env.outgoing.writeHead(status, headers).end(body);
  return RESPONSE_ALREADY_SENT;
}

export function sendJson(
  c: HubContext,
  status: number,
  value: unknown,
  headers: OutgoingHttpHeaders = {},
): Response {
  return send(c, status, { "content-type": "application/json", ...headers }, JSON.stringify(value));
}

export function contentLength({ headers }: IncomingMessage): number | undefined {
  if (headers["transfer-encoding"]) return undefined;
  return Number(headers["content-length"] ?? 0);
}

/** Leaves the connection open if its reader stops early, so that the reason can still be sent. */
export async function* bodyOf(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  const chunks = incoming.iterator({ destroyOnReturn: false });
  const next = () =>
    chunks.next().catch((cause) => {
      throw new HubError("BAD_REQUEST", "the connection closed before the request's body ended", { cause });
    });
  try {
    for (let step = await next(); !step.done; step = await next()) yield step.value;
  } finally {
    await chunks.return?.();
  }
}

/** Refuses more than `limit` bytes as soon as it can tell. `what` names the body in that message. */
export async function readBody(c: HubContext, limit: number, what: string): Promise<Buffer> {
  const check = (size: number): void => {
    if (size > limit)
      throw new HubError("SIZE_INVALID", `${what} has at least ${size} bytes; the limit is ${limit}`);
  };
  check(contentLength(c.env.incoming) ?? 0);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bodyOf(c.env.incoming)) {
    size += chunk.length;
    check(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
