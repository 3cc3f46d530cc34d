import { type BigIntStats, constants } from "node:fs";
import * as fs from "node:fs/promises";
import { type Reader, u32 } from "../monitor/wire.js";
import type { Share } from "./budget.js";
import * as fuse from "./fuse.js";
import { checkName, Opcode, type Request, readNumber, readRange, readTexts, refusal } from "./fuse.js";
import { HostTree } from "./host-tree.js";
import { Nodes, type SavedNode } from "./nodes.js";
import { OpenFiles, type SavedFile } from "./open-files.js";
import { OpenFolders } from "./open-folders.js";
import { readData } from "./read-buffers.js";

const CHANGING: number[] = [
  ...[Opcode.setattr, Opcode.symlink, Opcode.mknod, Opcode.mkdir, Opcode.unlink, Opcode.rmdir],
  ...[Opcode.rename, Opcode.link, Opcode.write, Opcode.create],
];

/** What lets another server go on where one left off. It names nothing on the host. */
export interface ServerState {
  next_id: number;
  nodes: SavedNode[];
  files: SavedFile[];
}

export interface ServerOptions {
  isReadOnly: boolean;
  /** The guest's, for all of its volumes. */
  descriptors: Share;
  /** Where other volumes are mounted inside this one. */
  mountPoints?: string[][];
  /** As untrusted as the guest. */
  state?: ServerState | undefined;
}

/** Answers one guest's FUSE requests from a folder of the host. It takes one at a time, and trusts none. */
export class FolderServer {
  readonly #tree: HostTree;
  readonly #nodes: Nodes;
  readonly #files: OpenFiles;
  readonly #folders: OpenFolders;
  readonly #isReadOnly: boolean;
  #nextId: number;
  #toReopen: SavedFile[];

  /** The caller closes `root`, after the server. */
  constructor(root: fs.FileHandle, { isReadOnly, descriptors, mountPoints = [], state }: ServerOptions) {
    this.#isReadOnly = isReadOnly;
    this.#nextId = state?.next_id ?? fuse.ROOT_NODE + 1;
    this.#toReopen = state?.files ?? [];
    this.#tree = new HostTree(root);
    this.#nodes = new Nodes({
      newId: () => this.#nextId++,
      mountPoints,
      openNodes: () => this.#files.save().map(([, node]) => node),
      saved: state?.nodes ?? [],
    });
    this.#files = new OpenFiles(this.#tree, this.#nodes, descriptors, isReadOnly);
    this.#folders = new OpenFolders(this.#tree, this.#nodes, descriptors);
  }

  async answer(message: Reader): Promise<Buffer[]> {
    for (const saved of this.#toReopen) await this.#files.open(...saved).catch(() => {});
    this.#toReopen = [];
    return fuse.answer(message, (request) => this.#serve(request));
  }

  save(): ServerState {
    return {
      next_id: this.#nextId,
      nodes: this.#nodes.save(),
      files: [...this.#toReopen, ...this.#files.save()],
    };
  }

  async close(): Promise<void> {
    this.#nodes.clear();
    await Promise.all([this.#files.close(), this.#folders.close()]);
  }

  async #serve(request: Request): Promise<Buffer[] | undefined> {
    const { node, body } = request;
    if (this.#isReadOnly && CHANGING.includes(request.opcode)) throw refusal("EROFS");
    switch (request.opcode) {
      case Opcode.lookup:
        return this.#entry(request, checkName(readTexts(body)[0]));
      case Opcode.getattr:
        return fuse.attributesAnswer(await this.#stat(node), request);
      case Opcode.setattr:
        await this.#change(node, fuse.readChanges(body));
        return fuse.attributesAnswer(await this.#stat(node), request);
      // The guest's kernel follows it, among the guest's own files.
      case Opcode.readlink:
        return [await this.#tree.withName(this.#nodes.path(node), (path) => fs.readlink(path, "buffer"))];
      case Opcode.statfs:
        return fuse.statfsAnswer(await this.#tree.withFile([], (path) => fs.statfs(path, { bigint: true })));
      case Opcode.opendir:
        return fuse.openAnswer(this.#nextId++, "folder");
      case Opcode.readdir: {
        const [handle, first, size] = readRange(body);
        return this.#folders.list(handle, node, first, size);
      }
      case Opcode.releasedir:
        return void (await this.#folders.release(readNumber(body)));
      case Opcode.fsyncdir:
        return void (await this.#tree.withFolder(this.#nodes.path(node), async (path) => {
          const folder = await fs.open(path, constants.O_DIRECTORY);
          await folder.sync().finally(() => folder.close());
        }));
      default:
        return CHANGING.includes(request.opcode) && request.opcode !== Opcode.write
          ? this.#serveName(request)
          : this.#serveFile(request);
    }
  }

  async #serveFile({ opcode, node, body }: Request): Promise<Buffer[] | undefined> {
    switch (opcode) {
      case Opcode.open: {
        const handle = this.#nextId++;
        await this.#files.open(handle, node, body.u32());
        return fuse.openAnswer(handle, "file");
      }
      case Opcode.read: {
        const [handle, offset, size] = readRange(body);
        return readData(this.#files.get(handle), offset, size);
      }
      case Opcode.write: {
        const { handle, offset, flags, data } = fuse.readWrite(body);
        return [
          u32(await this.#files.write(handle, data, offset, (flags & constants.O_APPEND) !== 0)),
          u32(0),
        ];
      }
      case Opcode.fsync:
        return void (await this.#files.get(readNumber(body)).sync());
      case Opcode.release:
        return void (await this.#files.release(readNumber(body)));
      default:
        throw refusal("ENOSYS");
    }
  }

  /** The requests that add a name to the folder `request.node`, or take one away. */
  async #serveName(request: Request): Promise<Buffer[] | undefined> {
    const { opcode, node, body } = request;
    switch (opcode) {
      case Opcode.create: {
        const [flags, mode] = [body.u32(), body.u32(), body.take(8)] as const;
        const [handle, name] = [this.#nextId++, checkName(readTexts(body)[0])];
        const [made, stats] = await this.#files.create(handle, node, name, { flags, mode });
        return [...fuse.entryAnswer(made, stats, request), ...fuse.openAnswer(handle, "file")];
      }
      case Opcode.mkdir: {
        const [mode] = [body.u32() & 0o1777, body.take(4)] as const;
        const name = checkName(readTexts(body)[0]);
        await this.#withName(node, name, (path) => fs.mkdir(path, mode));
        // Our umask is not to count, and a group that the folder has inherited is to stay.
        await this.#tree.withFile([...this.#nodes.path(node), name], async (path) => {
          const made = await fs.stat(path);
          if (made.isDirectory()) await fs.chmod(path, mode | (made.mode & 0o2000)).catch(() => {});
        });
        return this.#newEntry(request, name);
      }
      case Opcode.symlink: {
        const [name, target] = readTexts(body);
        await this.#withName(node, name, (path) => fs.symlink(Buffer.from(target, "latin1"), path));
        return this.#newEntry(request, name);
      }
      case Opcode.link: {
        const [old, [name]] = [readNumber(body), readTexts(body)];
        await this.#tree.withName(this.#nodes.path(old), (from) =>
          this.#withName(node, name, (to) => fs.link(from, to)),
        );
        return this.#newEntry(request, name);
      }
      case Opcode.unlink:
      case Opcode.rmdir: {
        const [name] = readTexts(body);
        await this.#withName(node, name, (path) =>
          opcode === Opcode.rmdir ? fs.rmdir(path) : fs.unlink(path),
        );
        return void this.#nodes.remove(node, name);
      }
      case Opcode.rename: {
        const [parent, [old, name]] = [readNumber(body), readTexts(body)];
        await this.#withName(node, old, (from) => this.#withName(parent, name, (to) => fs.rename(from, to)));
        return void this.#nodes.move({ parent: node, name: old }, { parent, name });
      }
      // No device, FIFO or socket is made on the host.
      default:
        throw refusal("EPERM");
    }
  }

  async #entry(request: Request, name: string): Promise<Buffer[]> {
    const stats = await this.#tree.stat([...this.#nodes.path(request.node), name]);
    return fuse.entryAnswer(this.#nodes.idOf(request.node, name, stats), stats, request);
  }

  /** The host may have given it the inode number of what had that name before. */
  #newEntry(request: Request, name: string): Promise<Buffer[]> {
    this.#nodes.remove(request.node, name);
    return this.#entry(request, name);
  }

  #stat(node: number): Promise<BigIntStats> {
    const open = this.#files.pathOf(node);
    return open ? fs.stat(open, { bigint: true }) : this.#tree.stat(this.#nodes.path(node));
  }

  /** A new owner is accepted and ignored, so that `cp -a` and `tar` work. */
  async #change(node: number, { handle, size, mode, atime, mtime }: fuse.Changes): Promise<void> {
    const change = async (path: string): Promise<void> => {
      const stats = await fs.stat(path, { bigint: true });
      if (size !== undefined && handle !== undefined) {
        await this.#files.get(handle).truncate(size);
      } else if (size !== undefined) {
        const file = await this.#files.openRegular(path, stats, constants.O_WRONLY);
        await file.truncate(size).finally(() => file.close());
      }
      if (mode !== undefined) {
        if (!stats.isFile() && !stats.isDirectory()) throw refusal("EPERM");
        await fs.chmod(path, mode & (stats.isFile() ? 0o777 : 0o3777));
      }
      if (atime === undefined && mtime === undefined) return;
      // As text, because Node.js takes a negative number for the present.
      const time = (given: number | undefined, ns: bigint): string => String(given ?? Number(ns) / 1e9);
      await fs.utimes(path, time(atime, stats.atimeNs), time(mtime, stats.mtimeNs));
    };
    const open = this.#files.pathOf(node);
    await (open ? change(open) : this.#tree.withFile(this.#nodes.path(node), change));
  }

  #withName<T>(parent: number, name: string, use: (path: Buffer) => Promise<T>): Promise<T> {
    return this.#tree.withName([...this.#nodes.path(parent), name], use);
  }
}
