import type { BigIntStats } from "node:fs";
import { LRUCache } from "lru-cache";
import { nameBudget, type Share } from "./budget.js";
import { ROOT_NODE, refusal } from "./fuse.js";

const BYTES_A_NODE = 300;
const MAX_DEPTH = 256;
/** However little of the budget is left. */
const MIN_NODES = 2 * MAX_DEPTH;

interface Name {
  parent: number;
  name: string;
}

interface Node extends Name {
  isFolder: boolean;
  /** On the host. Not known after a resume, which may be over a copy of the folder. */
  inode?: bigint | undefined;
}

export type SavedNode = [id: number, parent: number, name: string, isFolder: boolean];

interface NodesOptions {
  newId(): number;
  /** They keep their numbers, because a new one would make the guest drop what is mounted there. */
  mountPoints: string[][];
  /** They keep theirs too, to be opened again after a resume. */
  openNodes(): number[];
  saved: SavedNode[];
  memory?: Share;
}

/**
 * The numbers by which one guest's kernel knows a volume's files. Each stands for a name in a folder. A guest that
 * uses one which has been dropped gets ESTALE, and looks the name up again.
 */
export class Nodes {
  readonly #ids = new Map<string, number>();
  /** Apart, so that a scan of many files does not take a program's working folder from it. */
  readonly #folders = this.#newCache();
  readonly #files = this.#newCache();
  readonly #options: NodesOptions;
  readonly #memory: Share;
  #added = 0;

  constructor(options: NodesOptions) {
    this.#options = options;
    this.#memory = options.memory ?? nameBudget.share();
    for (const [id, parent, name, isFolder] of options.saved) this.#set(id, { parent, name, isFolder });
  }

  /** From the root. */
  path(id: number): string[] {
    const names: string[] = [];
    for (let at = id; at !== ROOT_NODE; ) {
      const node = this.#use(at);
      if (!node) throw refusal("ESTALE");
      if (names.unshift(node.name) > MAX_DEPTH) throw refusal("ENAMETOOLONG");
      at = node.parent;
    }
    return names;
  }

  /** The number of a name that has just been seen. It is new if the name has passed to another file. */
  idOf(parent: number, name: string, stats: Pick<BigIntStats, "ino" | "isDirectory">): number {
    const known = this.#find(parent, name);
    if (known !== undefined && this.isSame(known, stats.ino)) return known;
    if (this.#added++ % MAX_DEPTH === 0) this.#renewKept();
    const id = this.#options.newId();
    this.#set(id, { parent, name, isFolder: stats.isDirectory(), inode: stats.ino });
    return id;
  }

  isSame(id: number, inode: bigint): boolean {
    const node = this.#use(id);
    if (node) node.inode ??= inode;
    return id === ROOT_NODE || node?.inode === inode;
  }

  remove(parent: number, name: string): void {
    const id = this.#ids.get(keyOf({ parent, name }));
    if (id !== undefined) this.#delete(id);
  }

  move(from: Name, to: Name): void {
    const id = this.#find(from.parent, from.name);
    if (id === undefined) this.remove(to.parent, to.name);
    else this.#set(id, { ...(this.#use(id) as Node), ...to });
  }

  /** The least recently used first. */
  save(): SavedNode[] {
    return [...this.#folders.entries(), ...this.#files.entries()]
      .reverse()
      .map(([id, { parent, name, isFolder }]) => [id, parent, name, isFolder]);
  }

  clear(): void {
    this.#folders.clear();
    this.#files.clear();
  }

  #newCache(): LRUCache<number, Node> {
    return new LRUCache<number, Node>({
      // The budget is the bound.
      maxSize: Number.MAX_SAFE_INTEGER,
      sizeCalculation: sizeOf,
      dispose: (node) => {
        this.#ids.delete(keyOf(node));
        this.#memory.add(-sizeOf(node));
      },
    });
  }

  #use(id: number): Node | undefined {
    return this.#folders.get(id) ?? this.#files.get(id);
  }

  #find(parent: number, name: string): number | undefined {
    const id = this.#ids.get(keyOf({ parent, name }));
    return id !== undefined && this.#use(id) ? id : undefined;
  }

  #renewKept(): void {
    for (const path of this.#options.mountPoints)
      path.reduce<number | undefined>((at, step) => at && this.#find(at, step), ROOT_NODE);
    // Each once, since a forged list can hold a circle. The set grows while it is walked.
    const kept = new Set(this.#options.openNodes());
    for (const id of kept) kept.add(this.#use(id)?.parent ?? id);
  }

  #delete(id: number): void {
    this.#folders.delete(id);
    this.#files.delete(id);
  }

  #set(id: number, node: Node): void {
    this.remove(node.parent, node.name);
    this.#delete(id);
    while (this.#memory.isFull()) {
      const larger = this.#folders.size > this.#files.size ? this.#folders : this.#files;
      if (larger.size <= MIN_NODES) break;
      larger.pop();
    }
    (node.isFolder ? this.#folders : this.#files).set(id, node);
    this.#memory.add(sizeOf(node));
    this.#ids.set(keyOf(node), id);
  }
}

function keyOf({ parent, name }: Name): string {
  return `${parent}/${name}`;
}

/** The name is in its key too. */
function sizeOf({ name }: Name): number {
  return BYTES_A_NODE + 2 * name.length;
}
