import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Digest } from "../../schemas/digest.js";
import { hasErrno } from "../../schemas/errors.js";
import { HubError, quoted } from "../errors.js";
import type { Hub } from "../hub.js";
import { deleteBlob, findBlob, mountBlob, openBlob, vouchForBlob } from "../registry/blobs.js";
import {
  appendChunk,
  beginUpload,
  cancelUpload,
  finishUpload,
  type Piece,
  type UploadName,
  uploadBlob,
  uploadedBytes,
  uploadHeaders,
} from "../registry/uploads.js";
import type { ByteRange } from "../storage/storage.js";
import { publicOrigin } from "./client-view.js";
import { bodyOf, contentLength, type HttpSettings, type HubApp, type HubContext, send } from "./context.js";
import type { Metrics } from "./metrics.js";

const BLOB = "/v2/:name{.+}/blobs/:digest";
const UPLOADS = "/v2/:name{.+}/blobs/uploads";
const UPLOAD = "/v2/:name{.+}/blobs/uploads/:id";

export function addDownloadRoutes(app: HubApp, hub: Hub, settings: HttpSettings, metrics: Metrics): void {
  const sent = metrics.blobBytes.labels("sent");

  app.get(BLOB, async (c) => {
    const { name, digest } = c.req.param();
    const { incoming, outgoing } = c.env;
    const isHead = incoming.method === "HEAD";
    const blob = await (isHead ? vouchForBlob : findBlob)(hub, c.var.caller, name, digest);
    const etag = `"${blob.digest}"`;
    const headers = {
      "content-type": "application/octet-stream",
      "content-length": blob.size,
      "docker-content-digest": blob.digest,
      "accept-ranges": "bytes",
      etag,
    };
    if (isHead) return send(c, 200, headers);

    const isCurrent = (incoming.headers["if-range"] ?? etag) === etag;
    const range = isCurrent ? parseRange(incoming.headers.range, blob.size) : undefined;
    hub.audit.note(c.var.caller, "blob.pull", name, { digest });
    const location = settings.redirectDownloads ? await hub.storage.presign?.(blob.key) : undefined;
    if (location && !wouldForwardToken(incoming, publicOrigin(incoming, settings), location)) {
      return send(c, 307, { location, "docker-content-digest": blob.digest, "cache-control": "no-store" });
    }
    const body = await openBlob(hub, blob, range);
    if (range) {
      outgoing.writeHead(206, {
        ...headers,
        "content-length": range.end - range.start + 1,
        "content-range": `bytes ${range.start}-${range.end}/${blob.size}`,
      });
    } else outgoing.writeHead(200, headers);
    const copying = pipeline(body, outgoing);
    body.on("data", (chunk: Buffer) => sent.inc(chunk.length));
    await copying.catch((error) => {
      // The status has been sent. The client sees a short body, and asks for the rest.
      if (!hasErrno(error, "ERR_STREAM_PREMATURE_CLOSE"))
        hub.log.warn({ err: error, digest }, "a download broke");
    });
    return RESPONSE_ALREADY_SENT;
  });

  app.delete(BLOB, async (c) => {
    await deleteBlob(hub, c.var.caller, c.req.param("name"), c.req.param("digest"));
    return send(c, 202);
  });
}

export function addUploadRoutes(app: HubApp, hub: Hub, metrics: Metrics): void {
  const received = metrics.blobBytes.labels("received");

  function pieceOf({ env: { incoming } }: HubContext): Piece {
    async function* counted(): AsyncGenerator<Buffer> {
      for await (const chunk of bodyOf(incoming)) {
        received.inc(chunk.length);
        yield chunk;
      }
    }
    const size = contentLength(incoming);
    return { body: counted(), size, start: parseChunkStart(incoming.headers["content-range"], size) };
  }

  app.post(UPLOADS, async (c) => {
    const { caller } = c.var;
    const name = c.req.param("name");
    const { mount, from, digest } = c.req.query();
    if (mount && (await mountBlob(hub, caller, name, mount, from || undefined))) {
      return created(c, name, mount as Digest);
    }
    if (digest !== undefined)
      return created(c, name, await uploadBlob(hub, caller, name, digest, pieceOf(c)));
    return send(c, 202, uploadHeaders(await beginUpload(hub, caller, name), 0));
  });

  app.get(UPLOAD, async (c) => {
    const upload = uploadOf(c);
    return send(c, 204, uploadHeaders(upload, await uploadedBytes(hub, c.var.caller, upload)));
  });

  app.patch(UPLOAD, async (c) => {
    const upload = uploadOf(c);
    return send(c, 202, uploadHeaders(upload, await appendChunk(hub, c.var.caller, upload, pieceOf(c))));
  });

  app.put(UPLOAD, async (c) => {
    const upload = uploadOf(c);
    const piece = pieceOf(c);
    // Joining many gigabytes of chunks takes a while, during which the connection is rightly silent.
    if (piece.size === 0) c.env.incoming.socket.setTimeout(0);
    return created(
      c,
      upload.repository,
      await finishUpload(hub, c.var.caller, upload, c.req.query("digest"), piece),
    );
  });

  app.delete(UPLOAD, async (c) => {
    await cancelUpload(hub, c.var.caller, uploadOf(c));
    return send(c, 204);
  });
}

/**
 * Go's HTTP client keeps its Authorization header on a redirect to another port or a subdomain, and S3 then
 * refuses the request. The hub serves such a client itself.
 */
function wouldForwardToken({ headers }: IncomingMessage, origin: string, location: string): boolean {
  const isGo = /^(oras|skopeo|containers|docker|containerd|go-http-client)\b/i.test(
    headers["user-agent"] ?? "",
  );
  if (!isGo || !headers.authorization || !URL.canParse(origin)) return false;
  return `.${new URL(location).hostname}`.endsWith(`.${new URL(origin).hostname}`);
}

function uploadOf(c: HubContext): UploadName {
  return { repository: c.req.param("name") ?? "", id: c.req.param("id") ?? "" };
}

function created(c: HubContext, repository: string, digest: Digest): Response {
  return send(c, 201, { location: `/v2/${repository}/blobs/${digest}`, "docker-content-digest": digest });
}

/** As HTTP allows, what is not one well-formed range of bytes asks for the whole. */
function parseRange(header: string | undefined, size: number): ByteRange | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(header ?? "") ?? [];
  if (!first && !last) return undefined;
  const start = first ? Number(first) : Math.max(0, size - Number(last));
  const end = first && last ? Math.min(Number(last), size - 1) : size - 1;
  if (start <= end) return { start, end };
  throw new HubError("RANGE_INVALID", `the blob has ${size} bytes, and none in ${quoted(header ?? "")}`, {
    headers: { "content-range": `bytes */${size}` },
  });
}

function parseChunkStart(header: string | undefined, size: number | undefined): number | undefined {
  if (header === undefined) return undefined;
  const [, first, last] = /^(?:bytes[ =])?(\d{1,15})-(-1|\d{1,15})(?:\/(?:\d+|\*))?$/.exec(header) ?? [];
  const length = Number(last) - Number(first) + 1;
  if (length >= 0 && length === (size ?? length)) return Number(first);
  throw new HubError("BLOB_UPLOAD_INVALID", `Content-Range ${quoted(header)} does not fit the chunk`, {
    hint: "Write FIRST-LAST, counting both ends, for exactly the bytes of Content-Length.",
  });
}
