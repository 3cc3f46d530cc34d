// Whole answers are Hono's responses. Long bodies go through Node's own streams, in `c.env`: web streams copy
// every chunk, and moved 395 MB/s where these moved 1,070. A test that calls `app.request` has no `c.env`.
import type { Context } from "hono";
import type { StatusCode } from "hono/utils/http-status";
import { HttpError } from "./errors.js";

declare module "hono" {
  interface ContextVariableMap {
    /** Set by `readWholeBody`, which gives a second reader the same bytes. */
    wholeBody?: Buffer;
  }
}

/** Node would send an empty body in chunks, where OCI clients expect its length. */
export function sendEmpty(c: Context, status: StatusCode, headers: Record<string, string> = {}): Response {
  return c.body(null, status, { "content-length": "0", ...headers });
}

export function contentLength({ req }: Context): number | undefined {
  return req.header("transfer-encoding") ? undefined : Number(req.header("content-length") ?? 0);
}

/** Leaves the connection open if its reader stops early, so that the reason can still be sent. */
export async function* chunksOfBody(c: Context): AsyncGenerator<Buffer> {
  const body = c.env?.incoming.iterator({ destroyOnReturn: false }) ?? c.req.raw.body ?? [];
  try {
    // `yield*` would pass a reader's own failure on to the connection, and so close it.
    for await (const chunk of body) yield chunk;
  } catch (cause) {
    throw new HttpError(400, "the connection closed before the request's body ended", { cause });
  }
}

/** Refuses more than `limit` bytes as soon as it can tell, with what `tooLarge` makes of the sizes. */
export async function readWholeBody(
  c: Context,
  limit: number,
  tooLarge: (sizes: string) => Error,
): Promise<Buffer> {
  const check = (size: number): void => {
    if (size > limit) throw tooLarge(`has at least ${size} bytes; the limit is ${limit}`);
  };
  const earlier = c.get("wholeBody");
  check(earlier?.length ?? contentLength(c) ?? 0);
  if (earlier) return earlier;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunksOfBody(c)) {
    size += chunk.length;
    check(size);
    chunks.push(chunk);
  }
  const body = Buffer.concat(chunks);
  c.set("wholeBody", body);
  return body;
}

/** Aborts when the connection closes before the answer has ended. */
export function clientGone(c: Context): AbortSignal {
  const controller = new AbortController();
  const outgoing = c.env?.outgoing;
  const abort = (): void => {
    if (!outgoing.writableEnded) controller.abort(new HttpError(400, "the client disconnected"));
  };
  if (outgoing?.closed) abort();
  outgoing?.once("close", abort);
  return controller.signal;
}

/** The work may be silent for hours. TCP's own probes find a client that is gone. */
export function allowSilence(c: Context): void {
  c.env?.incoming.socket.setTimeout(0).setKeepAlive(true, 60_000);
}

/** Gives every answer on a connection `headers`, and calls `onEnd` when its last byte has gone, or its client. */
export function observe(
  c: Context,
  headers: Record<string, string>,
  active: { inc(): void; dec(): void },
  onEnd: (status: number, ms: number) => void,
): void {
  const [outgoing, startedAt] = [c.env?.outgoing, performance.now()];
  if (!outgoing) return;
  for (const name in headers) outgoing.setHeader(name, headers[name]);
  active.inc();
  outgoing.on("close", () => {
    active.dec();
    // nginx's status for a client that left before its answer began.
    onEnd(outgoing.headersSent ? outgoing.statusCode : 499, performance.now() - startedAt);
  });
}
