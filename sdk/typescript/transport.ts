import type { StreamEvent } from "../../schemas/daemon-api.js";
import { withScheme } from "../../schemas/loopback.js";
import { ControllerError } from "./errors.js";
import type { CallOptions, ControllerOptions } from "./types.js";

const EVENTS_TYPE = "application/x-ndjson";
/** The daemon sends keepalives well within this, so a stream of events is given at least as long. */
const MIN_EVENT_TIMEOUT_MS = 60_000;
/** Node's fetch gives up on an answer that takes 300 s to begin. Events keep a longer call alive. */
export const MAX_SILENT_WORK_MS = 200_000;
const MAX_TIMER_MS = 2 ** 31 - 1;

export interface Call extends CallOptions {
  query?: Record<string, string | number | boolean | undefined>;
  json?: object;
  bytes?: Uint8Array | AsyncIterable<Uint8Array>;
  /** How long the work itself may take. */
  workMs?: number;
  /** Asks for events, with which work may last as long as it needs. The next is read once this has settled. */
  onEvent?: (event: StreamEvent) => unknown;
}

/** A template tag for routes, in which every value stays one segment. */
export function route(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  for (const value of values) {
    if (/^\.{0,2}$/.test(String(value ?? ""))) throw new TypeError(`"${value}" names no sandbox or snapshot`);
  }
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** HTTP to one daemon. */
export class Transport {
  readonly baseUrl: string;
  readonly token: string | undefined;
  readonly timeoutMs: number;
  readonly #fetch: typeof fetch;

  constructor({ baseUrl, token, timeoutMs = 60_000, fetch: custom }: ControllerOptions) {
    const env = globalThis.process?.env ?? {};
    const typed = (baseUrl || env.FORKD_URL || "http://127.0.0.1:8889").trim().replace(/\/+$/, "");
    this.baseUrl = withScheme(typed);
    this.token = (token ?? env.FORKD_TOKEN)?.trim() || undefined;
    // The error of fetch would quote it.
    if (/[^!-~]/.test(this.token ?? "")) throw new TypeError("the daemon's token is not one word of ASCII");
    this.timeoutMs = timeoutMs;
    this.#fetch = custom ?? ((url, init) => fetch(url, init));
  }

  /** Resolves to the route's JSON answer. */
  async call<T>(method: string, path: string, call: Call = {}): Promise<T> {
    const url = this.#url(path, call);
    let isEvents = false;
    const body = this.#exchange(method, url, call, (response) => {
      isEvents = hasEvents(response);
    });
    const decoder = new TextDecoder();
    let text = "";
    for await (const chunk of body) {
      const piece = decoder.decode(chunk, { stream: true });
      text += piece;
      if (!isEvents || !piece.includes("\n")) continue;
      const lines = text.split("\n");
      text = lines.pop() ?? "";
      for (const line of lines) {
        const event = parseAnswer<StreamEvent>(line, url);
        if (event.type === "result") return event.value as T;
        if (event.type === "error") throw new ControllerError(event.status, event, url);
        await call.onEvent?.(event);
      }
    }
    if (isEvents) throw this.#unreachable(url, "its answer broke off");
    return text === "" ? (undefined as T) : parseAnswer(text, url);
  }

  download(path: string, call: Call): AsyncGenerator<Uint8Array> {
    return this.#exchange("GET", this.#url(path, call), call);
  }

  #url(path: string, { query = {} }: Call): string {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
    );
    return `${this.baseUrl}${path}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`;
  }

  /** Yields the body of a successful answer. The time limit is on silence, so slow is not stalled. */
  async *#exchange(
    method: string,
    url: string,
    call: Call,
    onHead?: (response: Response) => void,
  ): AsyncGenerator<Uint8Array> {
    call.signal?.throwIfAborted();
    const ending = new AbortController();
    const abort = (): void => ending.abort(call.signal?.reason);
    call.signal?.addEventListener("abort", abort);
    const limitMs = Math.max(this.timeoutMs + (call.workMs ?? 0), call.onEvent ? MIN_EVENT_TIMEOUT_MS : 0);
    let timer: ReturnType<typeof setTimeout> | undefined;
    const rest = (): void => clearTimeout(timer);
    const wait = (): void => {
      rest();
      if (this.timeoutMs === 0 || limitMs > MAX_TIMER_MS || ending.signal.aborted) return;
      timer = setTimeout(
        () => ending.abort(this.#unreachable(url, `it sent nothing for ${limitMs} ms`)),
        limitMs,
      );
    };
    async function* upload(source: Iterable<Uint8Array> | AsyncIterable<Uint8Array>) {
      try {
        for await (const chunk of source) {
          wait();
          yield chunk;
        }
      } catch (error) {
        ending.abort(error);
        throw error;
      }
    }
    try {
      wait();
      const { json, bytes } = call;
      const response = await this.#fetch(url, {
        method,
        headers: this.#headers(call),
        body: bytes
          ? upload(bytes instanceof Uint8Array ? slices(bytes) : bytes)
          : json && JSON.stringify(json),
        duplex: "half",
        // Otherwise fetch keeps a copy of all that was uploaded, for a redirect.
        redirect: "error",
        signal: ending.signal,
      });
      if (!response.ok) throw new ControllerError(response.status, parseOrKeep(await response.text()), url);
      onHead?.(response);
      for await (const chunk of response.body ?? []) {
        rest();
        yield chunk;
        wait();
      }
    } catch (error) {
      ending.signal.throwIfAborted();
      if (error instanceof ControllerError) throw error;
      const { message, code } = Object(Object(error).cause ?? error);
      throw this.#unreachable(url, message || code, error);
    } finally {
      call.signal?.removeEventListener("abort", abort);
      ending.abort();
      rest();
    }
  }

  #headers({ json, bytes, onEvent }: Call): Record<string, string> {
    return {
      ...(this.token && { authorization: `Bearer ${this.token}` }),
      ...(json && { "content-type": "application/json" }),
      ...(bytes && { "content-type": "application/octet-stream" }),
      ...(onEvent && { accept: EVENTS_TYPE }),
    };
  }

  #unreachable(url: string, why: string, cause?: unknown): ControllerError {
    const body = {
      error: `cannot reach the daemon at ${this.baseUrl}: ${why}`,
      code: "FORKD_DAEMON_UNREACHABLE",
      hint: "Start it with `forkd serve`, or set FORKD_URL.",
    };
    return new ControllerError(0, body, url, { cause });
  }
}

function hasEvents(response: Response): boolean {
  return response.headers.get("content-type")?.startsWith(EVENTS_TYPE) === true;
}

function* slices(bytes: Uint8Array): Generator<Uint8Array> {
  const size = 1 << 20;
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size);
}

function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function parseAnswer<T>(text: string, url: string): T {
  const value = parseOrKeep(text);
  if (typeof value === "object" && value !== null) return value as T;
  const body = {
    error: `${url} did not answer as a forkd daemon does`,
    code: "FORKD_DAEMON_UNREACHABLE",
    hint: "Check FORKD_URL.",
  };
  throw new ControllerError(0, body, url);
}
