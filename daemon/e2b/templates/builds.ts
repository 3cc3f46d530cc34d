import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Logger } from "pino";
import type { BuildRequest } from "../../../schemas/e2b-templates.js";
import { ForkdError } from "../../../schemas/errors.js";
import { HttpError } from "../../../server/errors.js";
import type { Store } from "../../../store/open-store.js";
import { isSameSecret } from "../../rest/guards.js";
import { translateError } from "../errors.js";
import { BuildLog } from "./build-log.js";
import { MAX_UPLOAD_BYTES, Uploads } from "./uploads.js";

export const BUILDS_AT_ONCE = 2;
/** Each of: those that run or queue, those that still upload, and those that have ended. */
export const MAX_BUILDS = 32;
/** As long as the clients give an upload. */
const START_TIMEOUT_MS = 3_600_000;

export interface Build {
  readonly id: string;
  /** The template's, with no version. */
  readonly name: string;
  /** Of the store. All of them name the result. */
  readonly tags: [string, ...string[]];
  readonly request: BuildRequest;
  readonly uploads: Uploads;
  readonly log: BuildLog;
  status: "waiting" | "building" | "ready" | "error";
  failure?: string;
}

/** The builds of templates. A client asks for one, uploads its files, starts it, and polls. None outlives the daemon. */
export class Builds {
  readonly #store: Store;
  readonly #log: Logger;
  readonly #waiting = new Map<Build, NodeJS.Timeout>();
  readonly #started = new Map<Build, Promise<void>>();
  readonly #ended = new LRUCache<string, Build>({ max: MAX_BUILDS });
  readonly #limit = pLimit(BUILDS_AT_ONCE);
  readonly #stop = new AbortController();

  constructor(store: Store, log: Logger) {
    this.#store = store;
    this.#log = log;
  }

  add(fields: Pick<Build, "name" | "tags" | "request">): Build {
    this.#checkRoom();
    const uploads = this.uploadsOf(fields.name) ?? new Uploads(this.#store);
    const build: Build = { ...fields, id: randomUUID(), uploads, log: new BuildLog(), status: "waiting" };
    const giveUp = (given: Build): void => void this.#end(given, "its client did not start it in time");
    this.#waiting.set(build, setTimeout(giveUp, START_TIMEOUT_MS, build).unref());
    // A client that fails before the start never says so, and must not use up the room.
    const [oldest] = this.#waiting.keys();
    if (oldest && this.#waiting.size > MAX_BUILDS) giveUp(oldest);
    return build;
  }

  get(name: string, id: string): Build {
    const build = this.#unfinished.find((each) => each.id === id) ?? this.#ended.get(id);
    if (build?.name === name) return build;
    throw new HttpError(404, "there is no such build. The daemon forgets old ones, and all when it stops");
  }

  uploadsOf(name: string): Uploads | undefined {
    return this.#unfinished.find((build) => build.name === name)?.uploads;
  }

  uploadsFor(token: string): Uploads | undefined {
    return this.#unfinished.find(({ uploads }) => isSameSecret(token, uploads.token))?.uploads;
  }

  get roomForUploads(): number {
    const all = new Set(this.#unfinished.map(({ uploads }) => uploads));
    return [...all].reduce((room, { bytes }) => room - bytes, MAX_UPLOAD_BYTES);
  }

  start(build: Build, work: (signal: AbortSignal) => Promise<void>): void {
    if (build.status !== "waiting")
      throw new HttpError(409, build.failure ?? "the build has been started already");
    this.#checkRoom();
    clearTimeout(this.#waiting.get(build));
    this.#waiting.delete(build);
    build.status = "building";
    if (this.#started.size >= BUILDS_AT_ONCE) build.log.add("info", "Waiting for other builds to end");
    const { signal } = this.#stop;
    const run = async (): Promise<void> => {
      signal.throwIfAborted();
      await work(signal);
    };
    const fail = (err: unknown): Promise<void> => {
      if (!(err instanceof ForkdError || err instanceof HttpError))
        this.#log.error({ err, template: build.name }, "a build failed");
      return this.#end(build, translateError(err).message);
    };
    this.#started.set(
      build,
      this.#limit(run).then(() => this.#end(build), fail),
    );
  }

  async stop(): Promise<void> {
    const reason = "the daemon is stopping";
    this.#stop.abort(new HttpError(503, reason));
    const waiting = [...this.#waiting.keys()].map((build) => this.#end(build, reason));
    await Promise.all([...waiting, ...this.#started.values()]);
  }

  get #unfinished(): Build[] {
    return [...this.#waiting.keys(), ...this.#started.keys()];
  }

  #checkRoom(): void {
    this.#stop.signal.throwIfAborted();
    if (this.#started.size >= MAX_BUILDS)
      throw new HttpError(429, `${MAX_BUILDS} builds have not ended, which is the limit. Try again later`);
  }

  async #end(build: Build, failure?: string): Promise<void> {
    clearTimeout(this.#waiting.get(build));
    this.#waiting.delete(build);
    this.#started.delete(build);
    this.#ended.set(build.id, build);
    build.log.add(failure ? "error" : "info", failure ?? "The template is ready");
    Object.assign(build, failure ? { status: "error", failure } : { status: "ready" });
    if (this.uploadsOf(build.name)) return;
    await build.uploads.close().catch((err) => this.#log.warn({ err }, "cannot remove a build's files"));
  }
}
