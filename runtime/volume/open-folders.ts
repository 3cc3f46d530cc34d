import type { Dir, Dirent } from "node:fs";
import { type FileHandle, open, opendir } from "node:fs/promises";
import type { Share } from "./budget.js";
import { type Listed, listedOf, listingAnswer, listingSize, refusal } from "./fuse.js";
import { type HostTree, O_PATH, pathOfDescriptor } from "./host-tree.js";
import type { Nodes } from "./nodes.js";

/** A folder has buffers as well as descriptors, so it counts as this many open files. */
const WEIGHT = 16;
const MAX_ANSWER = 16 << 10;

interface Cursor {
  /** Node.js goes by its path where the file system gives no types. */
  folder: FileHandle;
  dir: Dir;
  /** The entries from `position` on that have been read. A guest may take only some of an answer. */
  entries: Listed[];
  position: number;
}

/** The folders that one guest is listing in a volume. Each is read as far as it is asked for, and never held whole. */
export class OpenFolders {
  readonly #cursors = new Map<number, Cursor>();
  readonly #tree: HostTree;
  readonly #nodes: Nodes;
  readonly #descriptors: Share;

  constructor(tree: HostTree, nodes: Nodes, descriptors: Share) {
    this.#tree = tree;
    this.#nodes = nodes;
    this.#descriptors = descriptors;
  }

  /** After a seek backwards, or a resume, it reads the folder anew up to `first`. */
  async list(handle: number, node: number, first: number, size: number): Promise<Buffer[]> {
    let cursor = this.#cursors.get(handle);
    if (!cursor || first === 0 || first < cursor.position) {
      await this.release(handle);
      cursor = await this.#open(handle, node);
    }
    const { dir, entries } = cursor;
    const readOne = async (): Promise<Listed | undefined> => {
      const entry = (await dir.read()) as Dirent<Buffer> | null;
      return entry ? listedOf(entry) : undefined;
    };
    for (; cursor.position < first; cursor.position++) if (!(entries.shift() ?? (await readOne()))) return [];
    let room = entries.reduce((left, entry) => left - listingSize(entry), Math.min(size, MAX_ANSWER));
    while (room > 0) {
      const entry = await readOne();
      if (!entry) break;
      entries.push(entry);
      room -= listingSize(entry);
    }
    return listingAnswer(entries, first, size);
  }

  async release(handle: number): Promise<void> {
    const cursor = this.#cursors.get(handle);
    if (!cursor) return;
    this.#cursors.delete(handle);
    this.#descriptors.add(-WEIGHT);
    await Promise.allSettled([cursor.dir.close(), cursor.folder.close()]);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#cursors.keys()].map((handle) => this.release(handle)));
  }

  async #open(handle: number, node: number): Promise<Cursor> {
    if (this.#descriptors.isFull()) throw refusal("ENFILE");
    const folder = await this.#tree.withFolder(this.#nodes.path(node), (path) => open(path, O_PATH));
    try {
      const dir = await opendir(pathOfDescriptor(folder), { encoding: "buffer" as BufferEncoding });
      const cursor = { folder, dir, entries: [".", ".."].map((name) => ({ name, type: 4 })), position: 0 };
      this.#cursors.set(handle, cursor);
      this.#descriptors.add(WEIGHT);
      return cursor;
    } catch (error) {
      await folder.close();
      throw error;
    }
  }
}
