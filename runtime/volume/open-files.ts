import { type BigIntStats, constants } from "node:fs";
import { chmod, type FileHandle, open, stat } from "node:fs/promises";
import { hasErrno } from "../../schemas/errors.js";
import type { Share } from "./budget.js";
import { refusal } from "./fuse.js";
import { type HostTree, pathOfDescriptor } from "./host-tree.js";
import type { Nodes } from "./nodes.js";

const { O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY } = constants;

/** All of a guest's flags that reach the host. */
const KEPT_FLAGS = O_WRONLY | O_RDWR | O_APPEND;

interface OpenFile {
  node: number;
  flags: number;
  file: FileHandle;
}

export type SavedFile = [handle: number, node: number, flags: number];

/** The files of a volume that one guest has open. */
export class OpenFiles {
  readonly #files = new Map<number, OpenFile>();
  readonly #tree: HostTree;
  readonly #nodes: Nodes;
  readonly #descriptors: Share;
  readonly #isReadOnly: boolean;

  constructor(tree: HostTree, nodes: Nodes, descriptors: Share, isReadOnly: boolean) {
    this.#tree = tree;
    this.#nodes = nodes;
    this.#descriptors = descriptors;
    this.#isReadOnly = isReadOnly;
  }

  get(handle: number): FileHandle {
    return this.#find(handle).file;
  }

  /** A path to the node, if it is open. That works after the file has lost its name. */
  pathOf(node: number): string | undefined {
    for (const each of this.#files.values()) if (each.node === node) return pathOfDescriptor(each.file);
    return undefined;
  }

  async open(handle: number, node: number, flags: number): Promise<void> {
    this.#checkRoom(handle);
    const file = await this.#tree.withFile(this.#nodes.path(node), async (path) => {
      const stats = await stat(path, { bigint: true });
      if (!this.#nodes.isSame(node, stats.ino)) throw refusal("ESTALE");
      return this.openRegular(path, stats, flags & KEPT_FLAGS);
    });
    this.#add(handle, { node, flags: flags & KEPT_FLAGS, file });
  }

  /** `path` has to stay the same file, which `stats` describes. */
  async openRegular(path: string, stats: BigIntStats, flags: number): Promise<FileHandle> {
    if (!stats.isFile()) throw refusal(stats.isDirectory() ? "EISDIR" : "EACCES");
    if (flags & (O_WRONLY | O_RDWR | O_TRUNC)) {
      if (this.#isReadOnly) throw refusal("EROFS");
      // Linux would leave these bits if forkd runs as root.
      if (stats.mode & 0o6000n) await chmod(path, Number(stats.mode) & 0o777);
    }
    return open(path, flags);
  }

  async create(
    handle: number,
    parent: number,
    name: string,
    { flags, mode }: { flags: number; mode: number },
  ): Promise<[node: number, BigIntStats]> {
    this.#checkRoom(handle);
    const names = [...this.#nodes.path(parent), name];
    const kept = flags & KEPT_FLAGS;
    let file: FileHandle | undefined;
    try {
      try {
        file = await this.#tree.withName(names, (path) => open(path, kept | O_CREAT | O_EXCL, mode & 0o777));
        // The guest has applied its umask, and ours is not to count. Some file systems have no modes.
        await file.chmod(mode & 0o777).catch(() => {});
      } catch (error) {
        // A sibling made it since the guest looked.
        if (!hasErrno(error, "EEXIST") || flags & O_EXCL) throw error;
        file = await this.#tree.withFile(names, async (path) =>
          this.openRegular(path, await stat(path, { bigint: true }), kept | (flags & O_TRUNC)),
        );
      }
      const stats = await file.stat({ bigint: true });
      const node = this.#nodes.idOf(parent, name, stats);
      this.#add(handle, { node, flags: kept, file });
      return [node, stats];
    } catch (error) {
      await file?.close();
      throw error;
    }
  }

  /** An append lands at the host's end of the file, so that siblings lose none of each other's. */
  async write(handle: number, data: Buffer, offset: number, isAppend: boolean): Promise<number> {
    const { file, flags } = this.#find(handle);
    const write = async (to: FileHandle): Promise<number> =>
      (await to.write(data, 0, data.length, offset)).bytesWritten;
    if (!(flags & (O_WRONLY | O_RDWR))) throw refusal("EBADF");
    if (isAppend === Boolean(flags & O_APPEND)) return write(file);
    // The guest has changed the flag with fcntl(2), or writes back a mapped page.
    const other = await open(pathOfDescriptor(file), flags ^ O_APPEND);
    return write(other).finally(() => other.close());
  }

  async release(handle: number): Promise<void> {
    const { file } = this.#find(handle);
    this.#files.delete(handle);
    this.#descriptors.add(-1);
    await file.close();
  }

  save(): SavedFile[] {
    return [...this.#files].map(([handle, { node, flags }]) => [handle, node, flags]);
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#files.keys()].map((handle) => this.release(handle)));
  }

  #find(handle: number): OpenFile {
    const found = this.#files.get(handle);
    // After a resume: it had no name then, or has none now.
    if (!found) throw refusal("ESTALE");
    return found;
  }

  #add(handle: number, file: OpenFile): void {
    this.#files.set(handle, file);
    this.#descriptors.add(1);
  }

  #checkRoom(handle: number): void {
    if (this.#files.has(handle)) throw refusal("EBADF");
    if (this.#descriptors.isFull()) throw refusal("ENFILE");
  }
}
