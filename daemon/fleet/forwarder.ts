import http, {
  type ClientRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type ServerResponse,
} from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import { pipeline } from "node:stream";
import type { HttpBindings } from "@hono/node-server";
import { isWebSocket } from "../../runtime/network/http/web-sockets.js";
import { HttpError } from "../../server/errors.js";
import { LACKS_HEADER, type Lack } from "./errors.js";

/** The node that a forwarded request is meant for. It proves nothing: each node checks the client's own credentials. */
export const NODE_HEADER = "forkd-node";
/** How often the request has been forwarded. */
export const HOPS_HEADER = "forkd-hops";
/** The node has been chosen for a spawn or a resume, and is not to choose again. */
export const PLACED_HEADER = "forkd-placed";

const HOP_BY_HOP = ["connection", "keep-alive", "upgrade", "expect", "te", "trailer", PLACED_HEADER];
/** Shorter than a daemon keeps an idle connection, so that it never closes one that is about to be used. */
const POOL = { keepAlive: true, timeout: 60_000 };
const CONNECT_TIMEOUT_MS = 3000;

export interface Node {
  id: string;
  url: string;
}

interface Options {
  /** In place of the request's own stream, which has been read. */
  body?: Buffer | undefined;
  /** Marks the request as placed, and hears what the node lacks for it. */
  onLack?: ((lack: Lack) => void) | undefined;
}

/** Passes requests to other nodes, and their answers back, as streams. */
export class Forwarder {
  /** How many requests it has passed on. */
  count = 0;
  readonly #agents = { http: new http.Agent(POOL), https: new https.Agent(POOL) };
  readonly #open = new Map<ClientRequest | Socket, string>();

  /** The nodes that it is waiting for. */
  get nodes(): string[] {
    return [...new Set(this.#open.values())];
  }

  /** Resolves once the answer has been relayed. False means that the node ran nothing, and the client has no answer. */
  async relay({ incoming, outgoing }: HttpBindings, node: Node, options: Options = {}): Promise<boolean> {
    const sent = this.#send(incoming, node, options);
    outgoing.once("close", () => outgoing.writableFinished || sent.destroy());
    sent.once("upgrade", (answer, socket, head) => {
      writeHead(outgoing, 101, answer.headers).flushHeaders();
      socket.unshift(head);
      this.#track(socket, node);
      pipeline(incoming.socket, socket, incoming.socket, () => socket.destroy());
    });
    const answer = await answerOf(sent).catch((error) => {
      incoming.unpipe(sent).resume();
      throw error;
    });
    if (answer?.statusCode === 101) return true;
    const lack = options.onLack && (answer?.headers[LACKS_HEADER] as Lack | undefined);
    if (lack) options.onLack?.(lack);
    if (!answer || lack) {
      answer?.resume();
      incoming.unpipe(sent).resume();
      return false;
    }
    writeHead(outgoing, answer.statusCode as number, endToEnd(answer.headers));
    if (!answer.headers["content-length"]) outgoing.flushHeaders();
    // Only a broken connection keeps half an answer from passing for the whole.
    answer.on("error", () => outgoing.destroy()).pipe(outgoing);
    if (!outgoing.closed) await new Promise((resolve) => outgoing.once("close", resolve));
    return true;
  }

  /** Repeats a request that has no body. Undefined unless the node answers it with 200. */
  async ask(incoming: IncomingMessage, node: Node): Promise<IncomingMessage | undefined> {
    const answer = await answerOf(this.#send(incoming, node, { body: Buffer.alloc(0) })).catch(() => {});
    if (answer?.statusCode === 200) return answer;
    answer?.resume();
    return undefined;
  }

  /** A node that has hung closes no connection, so its death has to. */
  breakOff(node: string): void {
    for (const [connection, id] of this.#open) if (id === node) connection.destroy(new Error("it has died"));
  }

  close(): void {
    for (const node of this.nodes) this.breakOff(node);
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  #send(incoming: IncomingMessage, node: Node, { body, onLack }: Options): ClientRequest {
    const { method, url: path, headers: given } = incoming;
    const headers: IncomingHttpHeaders = {
      ...endToEnd(given),
      ...(isWebSocket(incoming) && { connection: "upgrade", upgrade: "websocket" }),
      ...(onLack && { [PLACED_HEADER]: "1" }),
      [NODE_HEADER]: node.id,
      [HOPS_HEADER]: String(hopsOf(incoming) + 1),
    };
    if (body) {
      delete headers["transfer-encoding"];
      headers["content-length"] = String(body.length);
    }
    const url = new URL(node.url);
    // `Host` stays the client's, and must not be what the node's certificate is checked against.
    const servername = isIP(url.hostname.replace(/^\[|\]$/g, "")) ? "" : url.hostname;
    const sent =
      url.protocol === "https:"
        ? https.request(url, { method, path, headers, servername, agent: this.#agents.https })
        : http.request(url, { method, path, headers, agent: this.#agents.http });
    // Before anything can throw: a request that fails with no listener ends the process.
    sent.on("error", () => {});
    this.count++;
    this.#track(sent, node);
    if (body || !(given["transfer-encoding"] || Number(given["content-length"]))) sent.end(body);
    else incoming.pipe(sent).flushHeaders();
    return sent;
  }

  #track(connection: ClientRequest | Socket, { id }: Node): void {
    this.#open.set(connection, id);
    (connection as Socket).once("close", () => this.#open.delete(connection));
  }
}

export function hopsOf({ headers }: IncomingMessage): number {
  return Math.max(0, Number(headers[HOPS_HEADER]) || 0);
}

/** Undefined if there was no connection, and so the node has seen nothing. */
function answerOf(sent: ClientRequest): Promise<IncomingMessage | undefined> {
  return new Promise((resolve, reject) => {
    let isConnected = false;
    sent.once("socket", (socket) => {
      isConnected = !socket.connecting;
      if (isConnected) return;
      const timer = setTimeout(() => sent.destroy(new Error("no connection")), CONNECT_TIMEOUT_MS);
      socket.once("close", () => clearTimeout(timer));
      socket.once("encrypted" in socket ? "secureConnect" : "connect", () => {
        isConnected = true;
        clearTimeout(timer);
      });
    });
    sent.once("response", resolve).once("upgrade", resolve);
    sent.on("error", (cause) => (isConnected ? reject(brokenOff(cause)) : resolve(undefined)));
  });
}

function brokenOff(cause: unknown): HttpError {
  return new HttpError(502, "the connection to the sandbox's node broke before its answer", {
    code: "FORKD_INTERRUPTED",
    hint: "The request may have run. `forkd logs` says what became of the sandbox.",
    cause,
  });
}

/** With none of this node's own headers, since the answer may be a guest's page. */
function writeHead(outgoing: ServerResponse, status: number, headers: IncomingHttpHeaders): ServerResponse {
  for (const name of outgoing.getHeaderNames()) outgoing.removeHeader(name);
  return outgoing.writeHead(status, headers);
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.includes(name)));
}
