import { isUtf8 } from "node:buffer";
import { constants } from "node:os";
import { Readable } from "node:stream";
import type { GuestPath } from "../../runtime/agent/files.js";
import type { CopyTarget } from "../../runtime/bake/copy.js";
import type { FileInfo } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { type Call, type DaemonClient, DaemonRefusal } from "./client.js";

/** A sandbox's files through the daemon. `base` is its path there. */
export class RemoteFiles implements CopyTarget {
  readonly #client: DaemonClient;
  readonly #base: string;
  readonly #user: string | undefined;
  /** Requests may overtake each other, and a folder has to come before what is in it. */
  #lastFolder: Promise<unknown> = Promise.resolve();

  constructor(client: DaemonClient, base: string, user: string | undefined) {
    this.#client = client;
    this.#base = `${base}/files`;
    this.#user = user;
  }

  async write(...[path, bytes, attributes]: Parameters<CopyTarget["write"]>): Promise<void> {
    await this.#lastFolder;
    await this.#call("PUT", "", {
      bytes: Readable.from(bytes),
      query: { ...this.#at(path), mode: attributes?.mode, mtime_ms: attributes?.mtimeMs },
    });
  }

  async *read(path: GuestPath): AsyncGenerator<Buffer> {
    yield* this.#client.download(this.#base, { query: this.#at(path) }) as AsyncGenerator<Buffer>;
  }

  makeDirectory(path: GuestPath, mode?: number): Promise<unknown> {
    this.#lastFolder = this.#lastFolder.then(() =>
      this.#call("POST", "/mkdir", { json: { ...this.#at(path), mode } }),
    );
    return this.#lastFolder;
  }

  async makeSymlink(path: GuestPath, target: GuestPath): Promise<void> {
    await this.#lastFolder;
    await this.#call("POST", "/symlink", { json: { ...this.#at(path), target: textOf(target) } });
  }

  stat(path: GuestPath): Promise<FileInfo> {
    return this.#call("GET", "/stat", { query: this.#at(path) });
  }

  list(path: string): Promise<FileInfo[]> {
    return this.#call("GET", "/list", { query: this.#at(path) });
  }

  #at(path: GuestPath): { path: string; user: string | undefined } {
    return { path: textOf(path), user: this.#user };
  }

  async #call<T>(method: string, route: string, call: Call): Promise<T> {
    return this.#client.call<T>(method, this.#base + route, call).catch(async (error) => {
      if (!(error instanceof DaemonRefusal && error.errno)) throw error;
      const { GuestRefusal } = await import("../../runtime/agent/agent.js");
      throw new GuestRefusal(constants.errno[error.errno as "EIO"], error.message);
    });
  }
}

function textOf(path: GuestPath): string {
  if (typeof path === "string" || isUtf8(path)) return path.toString();
  throw new ForkdError("FORKD_BAD_INPUT", `the name ${path} is not UTF-8`, {
    hint: "Pipe a tar archive through `forkd exec`.",
  });
}
