import type { OutgoingHttpHeaders } from "node:http";
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { hasErrno } from "../../schemas/errors.js";
import type { Download } from "../catalogue/pack.js";
import type { HubContext } from "./context.js";

/** Its length is not known beforehand. A failure breaks the connection, so no client takes a part for the whole. */
export async function sendDownload(
  { env: { incoming, outgoing } }: HubContext,
  { fileName, open }: Download,
  headers: OutgoingHttpHeaders = {},
): Promise<Response> {
  outgoing.writeHead(200, {
    "cache-control": "no-store",
    ...headers,
    "content-type": "application/octet-stream",
    "content-disposition": `attachment; filename="${fileName}"`,
  });
  if (incoming.method === "HEAD") outgoing.end();
  else {
    await pipeline(open(), outgoing).catch((error) => {
      if (!hasErrno(error, "ERR_STREAM_PREMATURE_CLOSE")) throw error;
    });
  }
  return RESPONSE_ALREADY_SENT;
}
