import { type IncomingMessage, type OutgoingHttpHeaders, request, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { finished } from "node:stream/promises";
import { splice } from "../streams.js";
import { isWebSocket } from "./web-sockets.js";

/** By their names in lower case. */
export type Headers = Map<string, string[]>;

/** These are about one connection. Node has answered `Expect` already. */
const NOT_RELAYED = ["connection", "keep-alive", "proxy-connection", "upgrade", "expect", "te", "trailer"];
const TO_WEB_SOCKET = { connection: "Upgrade", upgrade: "websocket" };

export interface RelayOptions {
  headers: Headers;
  /** By default the request's own. */
  path?: string;
  editAnswer?(headers: Headers): void;
}

export function headersOf({ rawHeaders }: IncomingMessage): Headers {
  const headers: Headers = new Map();
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const [name, value] = [(rawHeaders[at] as string).toLowerCase(), rawHeaders[at + 1] as string];
    if (!NOT_RELAYED.includes(name)) headers.set(name, [...(headers.get(name) ?? []), value]);
  }
  return headers;
}

/**
 * Passes one request to `upstream`, and its answer back. Resolves when that has ended, or has become a
 * WebSocket, which lasts until either side closes. `upstream` serves no second request, so that a server
 * which misreads a body cannot take it for one.
 */
export async function relayHttp(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  upstream: Socket,
  { headers, path = incoming.url, editAnswer }: RelayOptions,
): Promise<void> {
  const client = incoming.socket;
  const hangUp = (): void => void upstream.destroy();
  let isJoined = false;
  upstream.on("error", () => {});
  client.on("close", hangUp);
  try {
    if (client.destroyed) return;
    const answer = await send(incoming, upstream, path, headers);
    const isSwitching = answer.statusCode === 101;
    // A proxy in front would take it for the start of a tunnel.
    if (isSwitching && !(isWebSocket(incoming) && answer.headers.upgrade))
      throw new Error("it switched protocols unasked");
    const answered = headersOf(answer);
    answered.delete("transfer-encoding");
    editAnswer?.(answered);
    if (isSwitching) {
      outgoing.writeHead(101, { ...flatten(answered), ...TO_WEB_SOCKET }).flushHeaders();
      splice(client, upstream);
      isJoined = true;
    } else {
      outgoing.writeHead(answer.statusCode as number, flatten(answered)).flushHeaders();
      answer.on("error", (error) => outgoing.destroy(error)).pipe(outgoing);
      await finished(outgoing);
    }
  } finally {
    client.off("close", hangUp);
    if (!isJoined) hangUp();
    incoming.unpipe().resume();
  }
}

function send(
  incoming: IncomingMessage,
  upstream: Socket,
  path: string | undefined,
  headers: Headers,
): Promise<IncomingMessage> {
  const isUpgrade = isWebSocket(incoming);
  const fields = { ...flatten(headers), ...(isUpgrade ? TO_WEB_SOCKET : { connection: "close" }) };
  if (isUpgrade)
    for (const name of ["content-length", "transfer-encoding"]) Reflect.deleteProperty(fields, name);
  return new Promise((resolve, reject) => {
    const { method } = incoming;
    const sent = request({ method, path, headers: fields, createConnection: () => upstream });
    // A socket that was paused stays so when it gets a reader.
    sent.on("socket", () => upstream.resume());
    sent.on("response", resolve).on("error", reject);
    sent.on("close", () => reject(new Error("the connection closed")));
    if (!isUpgrade) return void incoming.pipe(sent);
    sent.on("upgrade", (answer, _socket, head) => {
      upstream.unshift(head);
      resolve(answer);
    });
    sent.end();
  });
}

function flatten(headers: Headers): OutgoingHttpHeaders {
  return Object.fromEntries([...headers].map(([name, all]) => [name, all.length === 1 ? all[0] : all]));
}
