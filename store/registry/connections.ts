import type { Readable } from "node:stream";
import { createSecureContext, type SecureContext } from "node:tls";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { proxyFor } from "./proxy-for.js";
import { networkError } from "./registry-error.js";
import { Reply } from "./reply.js";
import type { Environment } from "./settings.js";
import { trustedCertificates } from "./trusted-certificates.js";

/** A body that can be sent again, after a challenge or a redirect. */
export type Body = Uint8Array | { size: number; open(): Readable };

export interface Exchange {
  method: "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE";
  url: URL;
  headers?: Record<string, string>;
  body?: Body;
  signal?: AbortSignal | undefined;
}

/** After an upload's last byte, socket buffers still drain and the registry hashes and stores. */
const UPLOAD_PATIENCE = 4;

/** Sends single HTTP requests, through the proxy and with the authorities that the environment names. */
export class Connections {
  readonly #env: Environment;
  readonly #stallMs: number;
  readonly #agents = new Map<string, Dispatcher>();
  #secureContext: SecureContext | undefined;
  #directOrigin: string | undefined;

  constructor(env: Environment, stallMs: number) {
    this.#env = env;
    this.#stallMs = stallMs;
  }

  async send({ method, url, headers, body, signal }: Exchange): Promise<Reply> {
    const proxy = url.origin === this.#directOrigin ? undefined : proxyFor(url, this.#env);
    const agent = this.#agentFor(url, proxy);
    const isStream = body !== undefined && !(body instanceof Uint8Array);
    const payload = isStream ? body.open() : body;
    try {
      const response = await agent.request({
        origin: url.origin,
        path: url.pathname + url.search,
        method,
        headers: { "user-agent": "forkd", ...headers, ...(isStream && { "content-length": `${body.size}` }) },
        body: payload,
        signal,
        headersTimeout: this.#stallMs * (method === "GET" || method === "HEAD" ? 1 : UPLOAD_PATIENCE),
        bodyTimeout: this.#stallMs,
        highWaterMark: 1 << 20,
      });
      return new Reply(method, url, proxy, response);
    } catch (error) {
      signal?.throwIfAborted();
      // A file that cannot be read is no fault of the network.
      if (error instanceof Error && "path" in error) throw error;
      throw networkError(error, url, proxy);
    }
  }

  /** For a hub on this machine whose token the user never handed out, and so no proxy should see. */
  bypassProxy(url: URL): void {
    this.#directOrigin = url.origin;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#agents.values()].map((agent) => agent.destroy()));
  }

  #agentFor(url: URL, proxy: URL | undefined): Dispatcher {
    const key = `${url.protocol}${proxy ?? ""}`;
    let agent = this.#agents.get(key);
    if (!agent) {
      // Parsing the authorities takes tens of milliseconds, which plain HTTP is spared.
      if (url.protocol === "https:" || proxy?.protocol === "https:") {
        this.#secureContext ??= createSecureContext({ ca: trustedCertificates(this.#env) });
      }
      const connect = { secureContext: this.#secureContext, timeout: Math.min(this.#stallMs, 10_000) };
      agent = proxy
        ? new ProxyAgent({ uri: proxy.href, proxyTunnel: false, proxyTls: connect, requestTls: connect })
        : new Agent({ connect });
      this.#agents.set(key, agent);
    }
    return agent;
  }
}
