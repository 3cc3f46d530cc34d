import http, { type IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { type Command, Option } from "commander";
import type { ErrorBody, StreamEvent } from "../../schemas/daemon-api.js";
import { BYTES_TYPE, DAEMON_DEFAULTS, EVENTS_TYPE } from "../../schemas/daemon-defaults.js";
import { type ErrorCode, ForkdError } from "../../schemas/errors.js";
import { isLoopbackHost } from "../../schemas/hub-url.js";
import { jsonOption } from "../options.js";
import { showProgress } from "../progress.js";

export interface DaemonFlags {
  daemonUrl: string;
  daemonToken?: string;
  json?: boolean;
}

export interface Call {
  body?: unknown;
  bytes?: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
  query?: Record<string, string | number | boolean | undefined>;
  signal?: AbortSignal;
  /** Asks for a stream, and is waited for before the next event is read. */
  onEvent?: (event: StreamEvent) => unknown;
}

export class DaemonRefusal extends ForkdError {
  readonly errno: string | undefined;

  constructor({ code, error, hint, errno }: ErrorBody) {
    super(code as ErrorCode, error, { hint });
    this.errno = errno;
  }
}

/** The flags of every command that talks to the daemon. */
export function addDaemonOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--daemon-url <url>", "the daemon")
        .default(`http://${DAEMON_DEFAULTS.bind}`)
        .env("FORKD_URL"),
    )
    .addOption(new Option("--daemon-token <token>", "its bearer token").env("FORKD_TOKEN"))
    .addOption(jsonOption());
}

export function sandboxPath(id: string): string {
  if (/^[\w-]+$/.test(id.trim())) return `/sandboxes/${id.trim()}`;
  throw new ForkdError("FORKD_USAGE", `${JSON.stringify(id)} is not a sandbox's id`, {
    hint: "`forkd ls` lists them.",
  });
}

/** Shows what a fetch reports. */
export function showEvents(): (event: StreamEvent) => void {
  const show = showProgress();
  return (event) => {
    if (event.type === "notice") show({ kind: "notice", message: event.message });
    if (event.type === "progress") show({ kind: "bytes", ...event });
  };
}

export class DaemonClient {
  readonly #base: string;
  readonly #token: string | undefined;

  constructor({ daemonUrl, daemonToken }: DaemonFlags) {
    const typed = daemonUrl.trim().replace(/\/+$/, "") || DAEMON_DEFAULTS.bind;
    this.#base = typed.includes("://") ? typed : `${isLoopbackHost(typed) ? "http" : "https"}://${typed}`;
    this.#token = daemonToken?.trim() || undefined;
    if (!/^https?:/.test(this.#base) || !URL.canParse(this.#base) || /[^!-~]/.test(this.#token ?? "")) {
      throw new ForkdError(
        "FORKD_USAGE",
        "the daemon's address is not an HTTP URL, or its token is not one word of ASCII",
        {
          hint: "Check FORKD_URL and FORKD_TOKEN.",
        },
      );
    }
  }

  /** `path` is under /v1. */
  async call<T = void>(method: string, path: string, call: Call = {}): Promise<T> {
    const response = await this.open(method, path, call);
    if (response.statusCode === 204) return void response.resume() as T;
    if (!call.onEvent) return (await json(response).catch((cause) => Promise.reject(this.lost(cause)))) as T;
    for await (const event of this.#eventsOf(response)) {
      if (event.type === "result") return event.value as T;
      if (event.type === "error") throw new DaemonRefusal(event);
      await call.onEvent(event);
    }
    throw this.lost(new Error("its answer ended early"));
  }

  /** Resolves to a successful answer, whose body the caller has to read. */
  async open(
    method: string,
    path: string,
    { body, bytes, query = {}, signal, onEvent }: Call = {},
  ): Promise<IncomingMessage> {
    const url = new URL(`${this.#base}/v1${path}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const headers = {
      "user-agent": "forkd",
      "content-type": bytes ? BYTES_TYPE : "application/json",
      ...(onEvent && { accept: EVENTS_TYPE }),
      ...(this.#token && { authorization: `Bearer ${this.#token}` }),
    };
    const isSecure = url.protocol === "https:";
    const client = isSecure ? await import("node:https") : http;
    const trust = isSecure && {
      secureContext: (await import("../../store/registry/trust.js")).trustedContext(process.env),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = client.request(url, { method, headers, signal, ...trust }, resolve);
      request.on("error", (cause) => reject(this.lost(cause)));
      if (!bytes) return void request.end(JSON.stringify(body));
      const source = Readable.from(bytes).on("error", (error) => {
        reject(error);
        request.destroy();
      });
      // An early refusal makes the rest pointless.
      request.on("response", (answer) => answer.on("end", () => request.writableEnded || request.destroy()));
      source.pipe(request.on("close", () => source.destroy()));
    });
    if ((response.statusCode ?? 0) < 300) return response;
    const refusal = (await json(response).catch(() => {})) as Partial<ErrorBody> | undefined;
    throw new DaemonRefusal({
      code: "FORKD_DAEMON_REFUSED",
      error: `${url.origin} answered ${response.statusCode}`,
      ...refusal,
    });
  }

  lost(cause: Error): ForkdError {
    return new ForkdError(
      "FORKD_DAEMON_UNREACHABLE",
      `no answer from the daemon at ${new URL(this.#base).origin}: ${cause.message}`,
      {
        hint: "Start it with `forkd serve`, or set FORKD_URL. FORKD_CA_FILE names a private authority.",
        cause,
      },
    );
  }

  async *#eventsOf(response: IncomingMessage): AsyncGenerator<StreamEvent> {
    let rest = "";
    try {
      for await (const text of response.setEncoding("utf8")) {
        const lines = text.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop();
        for (const line of lines) yield JSON.parse(line);
      }
    } catch (cause) {
      throw this.lost(cause as Error);
    }
  }
}
