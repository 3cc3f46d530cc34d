import { createReadStream } from "node:fs";
import { posix } from "node:path";
import type { Item } from "../../../runtime/build/file-tree.js";
import type { Entry, Piece } from "../../../runtime/image/entry.js";
import { Budget } from "../../../runtime/image/limits.js";
import type { Spool } from "../../../runtime/image/spool.js";
import { type Node, Tree } from "../../../runtime/image/tree.js";
import { ForkdError } from "../../../schemas/errors.js";
import { decompress } from "../../../store/archive/decompress.js";
import type { ArchiveErrors } from "../../../store/archive/entry.js";
import { readTar } from "../../../store/archive/read-tar.js";

const MAX_UNPACKED_GIB = 16;
const FROM_FIRST_WILDCARD = /[^/]*[*?[{].*$/s;

const refuse = (message: string): ForkdError => new ForkdError("FORKD_BAD_INPUT", message);
const ERRORS: ArchiveErrors = { damaged: refuse, foreign: refuse, overLimit: refuse };

/** Reads the uploads of one build. Their names and symbolic links never reach the host's file system. */
export class ArchiveReader {
  readonly #spool: Spool;
  readonly #signal: AbortSignal | undefined;
  readonly #budget = new Budget(
    MAX_UNPACKED_GIB * 2 ** 30,
    `a build's files may unpack to ${MAX_UNPACKED_GIB} GiB`,
  );

  constructor(spool: Spool, signal?: AbortSignal) {
    this.#spool = spool;
    this.#signal = signal;
  }

  /**
   * The client has packed what `pattern` matches, with paths from the top of its context. So a pattern with a
   * wildcard stands for all that lies in the folder before the wildcard.
   */
  async read(path: string, pattern: string): Promise<Item> {
    const tree = new Tree(this.#spool, this.#signal);
    const naming = { label: `the upload of ${pattern}`, errors: ERRORS };
    const budgets = { overhead: this.#budget, content: this.#budget };
    await tree.apply(readTar(decompress(createReadStream(path), naming), { ...naming, ...budgets }));
    const top = nodeAt(tree, pattern) ?? nodeAt(tree, pattern.replace(FROM_FIRST_WILDCARD, ""));
    if (!top) throw refuse(`${naming.label} does not hold it`);
    return { name: posix.basename(pattern), entries: () => this.#entriesOf(top, ".") };
  }

  /** `path` is Latin-1, as the tree's names are. */
  *#entriesOf(node: Node, path: string): Generator<Entry> {
    const common = { path: Buffer.from(path, "latin1"), mode: node.mode, uid: 0, gid: 0, mtime: node.mtime };
    if (node.type === "file")
      yield { ...common, type: "file", size: node.size, content: this.#piecesOf(node) };
    if (node.type === "symlink")
      yield { ...common, type: "symlink", target: Buffer.from(node.target, "latin1") };
    if (node.type !== "directory") return;
    yield { ...common, type: "directory" };
    for (const [name, child] of [...node.children].sort(([a], [b]) => (a < b ? -1 : 1)))
      yield* this.#entriesOf(child.node, `${path}/${name}`);
  }

  async *#piecesOf(file: Extract<Node, { type: "file" }>): AsyncGenerator<Piece> {
    let offset = 0;
    for await (const data of this.#spool.content(file.data, file.size)) {
      yield { offset, data };
      offset += data.length;
    }
  }
}

/** A symbolic link at the end is not followed, since its target was not packed. */
function nodeAt(tree: Tree, typed: string): Node | undefined {
  const { dir, base } = posix.parse(posix.resolve("/", typed));
  const parent = tree.find(dir);
  if (!base || parent?.type !== "directory") return base ? undefined : parent;
  return parent.children.get(Buffer.from(base).toString("latin1"))?.node;
}
