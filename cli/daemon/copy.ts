import { isUtf8 } from "node:buffer";
import { randomBytes } from "node:crypto";
import { createWriteStream } from "node:fs";
import { chmod, lstat, mkdir, rename, rm, stat, symlink, utimes } from "node:fs/promises";
import { constants } from "node:os";
import { dirname, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import type { GuestPath } from "../../runtime/agent/files.js";
import type { CopyTarget } from "../../runtime/bake/copy.js";
import type { FileInfo } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { printable } from "../output.js";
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
      bytes,
      query: { ...this.#at(path), mode: attributes?.mode, mtime_ms: attributes?.mtimeMs },
    });
  }

  async *read(path: GuestPath): AsyncGenerator<Buffer> {
    const response = await this.#client.open("GET", this.#base, { query: this.#at(path) });
    try {
      yield* response;
    } catch (cause) {
      throw this.#client.lost(cause as Error);
    }
  }

  makeDirectory(path: GuestPath, mode?: number): Promise<unknown> {
    this.#lastFolder = this.#lastFolder.then(() =>
      this.#call("POST", "/mkdir", { body: { ...this.#at(path), mode } }),
    );
    return this.#lastFolder;
  }

  async makeSymlink(path: GuestPath, target: GuestPath): Promise<void> {
    await this.#lastFolder;
    await this.#call("POST", "/symlink", { body: { ...this.#at(path), target: textOf(target) } });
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

/** A folder's contents become `destination`. A file goes into `destination` if that is a folder. */
export async function copyOut(files: RemoteFiles, source: string, destination: string): Promise<void> {
  const entry = await files.stat(source);
  const isFolder = destination.endsWith("/") || (await stat(destination).catch(() => {}))?.isDirectory();
  const name = entry.type === "directory" ? "" : posix.basename(source);
  // The slash follows a link that the user named.
  const target = isFolder ? `${destination}/${name}` : destination;
  await mkdir(dirname(target), { recursive: true });
  await copyEntry(files, source, entry, target);
}

/** The guest is not trusted: nothing is written through a link, and no file gets a special bit. */
async function copyEntry(files: RemoteFiles, source: string, entry: FileInfo, target: string): Promise<void> {
  const [mode, time] = [entry.mode & 0o777, new Date(entry.mtime_ms)];
  if (entry.type === "other")
    return void process.stderr.write(printable(`Skipped ${source}: it is a device, socket or FIFO\n`));
  if (entry.type === "directory") {
    const isNew = !(await lstat(target).catch(() => {}))?.isDirectory();
    if (isNew) await mkdir(target);
    for (const child of await files.list(source)) {
      if (/^\.{0,2}$|\//.test(child.name))
        throw new ForkdError("FORKD_GUEST_FAILED", `${source} lists a file with no proper name`);
      await copyEntry(files, posix.join(source, child.name), child, join(target, child.name));
    }
    if (isNew) await chmod(target, mode);
    return;
  }
  const draft = join(dirname(target), `.forkd-${randomBytes(8).toString("hex")}`);
  try {
    if (entry.type === "symlink") await symlink(entry.target ?? "", draft);
    else {
      await pipeline(files.read(source), createWriteStream(draft, { flags: "wx", mode }));
      await utimes(draft, time, time);
    }
    await rename(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}

function textOf(path: GuestPath): string {
  if (typeof path === "string" || isUtf8(path)) return path.toString();
  throw new ForkdError("FORKD_BAD_INPUT", `the name ${path} is not UTF-8`, {
    hint: "Pipe a tar archive through `forkd exec`.",
  });
}
