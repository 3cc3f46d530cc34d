import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";

interface NodeContext {
  env: HttpBindings;
}

/** Each server has its own kind of error. */
export interface BodyRefusals {
  malformed(message: string, cause: unknown): Error;
  tooLarge(message: string): Error;
}

/** Writes to Node's own response. Making a web `Response` would cost more than all else in a small request. */
export function send(
  c: NodeContext,
  status: number,
  headers: OutgoingHttpHeaders = {},
  body?: Uint8Array | string,
): Response {
  if (status !== 204) headers["content-length"] ??= body === undefined ? 0 : Buffer.byteLength(body);
  c.env.outgoing.writeHead(status, headers).end(body);
  return RESPONSE_ALREADY_SENT;
}

export function sendJson(
  c: NodeContext,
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
export async function* chunksOfBody(
  incoming: IncomingMessage,
  refusals: BodyRefusals,
): AsyncGenerator<Buffer> {
  const chunks = incoming.iterator({ destroyOnReturn: false });
  const next = () =>
    chunks.next().catch((cause) => {
      throw refusals.malformed("the connection closed before the request's body ended", cause);
    });
  try {
    for (let step = await next(); !step.done; step = await next()) yield step.value;
  } finally {
    await chunks.return?.();
  }
}

/** Refuses more than `limit` bytes as soon as it can tell. `what` names the body in that message. */
export async function readWholeBody(
  incoming: IncomingMessage,
  limit: number,
  what: string,
  refusals: BodyRefusals,
): Promise<Buffer> {
  const check = (size: number): void => {
    if (size > limit) throw refusals.tooLarge(`${what} has at least ${size} bytes; the limit is ${limit}`);
  };
  check(contentLength(incoming) ?? 0);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunksOfBody(incoming, refusals)) {
    size += chunk.length;
    check(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
