// `/files`: the content of files, streamed both ways.

import { on } from "node:events";
import { Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { Busboy, type BusboyHeaders } from "@fastify/busboy";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { ForkdError } from "../../schemas/errors.js";
import { HttpError } from "../../server/errors.js";
import { contentLength } from "../../server/messages.js";
import { withFiles } from "./account-files.js";
import { nameAndPath } from "./filesystem.js";
import { type Call, MAX_MESSAGE, send, whileConnected } from "./http.js";

const MAX_FILES = 100_000;
/** A guest's file must never run as a page of the daemon's origin. */
export const DOWNLOAD_HEADERS = {
  "Content-Type": "application/octet-stream",
  "X-Content-Type-Options": "nosniff",
};

export function download(c: Call): Promise<Response> {
  const { path, username } = c.req.query();
  if (!path) throw new HttpError(400, "a path is needed");
  return withFiles(c.var.sandbox, username || undefined, async (files) => {
    const { outgoing } = c.env;
    const signal = whileConnected(c);
    for await (const chunk of files.read(path)) {
      if (c.req.method === "HEAD") return c.body(null, 200, DOWNLOAD_HEADERS);
      if (!outgoing.headersSent) outgoing.writeHead(200, DOWNLOAD_HEADERS);
      await send(c, chunk, signal);
      if (signal.aborted) break;
    }
    if (!outgoing.headersSent) return c.body("", 200, { ...DOWNLOAD_HEADERS, "Content-Length": "0" });
    outgoing.end();
    return RESPONSE_ALREADY_SENT;
  });
}

export function upload(c: Call): Promise<Response> {
  const { path, username } = c.req.query();
  return withFiles(c.var.sandbox, username || undefined, async (files) => {
    const written: object[] = [];
    for await (const [name, content] of filesOf(c)) {
      // The query wins, as a signature covers only that.
      const target = path || name;
      if (!target) throw new HttpError(400, "a path is needed");
      if (written.length === MAX_FILES) throw new HttpError(400, `one upload may hold ${MAX_FILES} files`);
      await files.write(target, content.iterator({ destroyOnReturn: false })).catch(explainBody);
      written.push({ ...nameAndPath((await files.stat(target)).name), type: "file" });
    }
    if (written.length === 0) throw new HttpError(400, "the upload holds no file");
    return c.json(written);
  });
}

async function* filesOf(c: Call): AsyncGenerator<[string | undefined, Readable]> {
  const { incoming } = c.env;
  const encoding = c.req.header("content-encoding") ?? "identity";
  if (!["identity", "gzip"].includes(encoding)) throw new HttpError(400, "an upload is plain or gzip");
  const body = encoding === "gzip" ? feed(incoming, createGunzip()) : incoming;
  const type = c.req.header("content-type") ?? "";
  const isShort = encoding === "identity" && (contentLength(c) ?? Infinity) <= MAX_MESSAGE;
  if (isShort && /^application\/x-www-form-urlencoded/i.test(type))
    return yield [undefined, Readable.from([fileOfForm(await buffer(body))])];
  if (!/^multipart\/form-data/i.test(type)) return yield [undefined, body];
  try {
    // A part's file name is the whole path.
    const parser = new Busboy({
      headers: incoming.headers as BusboyHeaders,
      preservePath: true,
      isPartAFile: (field, type, name) =>
        field === "file" || type === "application/octet-stream" || name !== undefined,
    });
    const parts = on(parser, "file", { close: ["finish"] });
    parser.on("file", (_, content) => {
      content.on("error", () => {});
      const fail = (error: Error): void => void content.destroy(error);
      parser.once("error", fail);
      content.once("end", () => parser.off("error", fail));
    });
    feed(body, parser.setMaxListeners(0));
    for await (const [, content, name] of parts)
      yield [name?.replace(/%(22|0A|0D)/g, decodeURIComponent), content];
  } catch (error) {
    explainBody(error);
  }
}

/** curl gives any body a form's type, so all but the lone field `file` is the content as it is. */
function fileOfForm(body: Buffer): Buffer {
  const text = body.toString("latin1");
  if (!text.startsWith("file=") || /[^\w.~*%+-]/.test(text.slice("file=".length))) return body;
  const decode = (_: string, hex?: string): string =>
    hex ? String.fromCharCode(Number.parseInt(hex, 16)) : " ";
  return Buffer.from(text.slice("file=".length).replace(/\+|%([0-9a-f]{2})/gi, decode), "latin1");
}

/** Unlike `pipeline`, this leaves the connection open for the answer when `to` fails. */
function feed<T extends Writable>(from: Readable, to: T): T {
  from.on("error", (error) => to.destroy(error));
  return from.pipe(to.on("error", () => {}));
}

function explainBody(error: unknown): never {
  if (error instanceof ForkdError) throw error;
  throw new HttpError(400, `the upload cannot be read: ${(error as Error).message}`);
}
