import { posix } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import type { Entry } from "../image/entry.js";
import { hasWildcard, matcherOf } from "./glob.js";
import { PathFilter } from "./path-filter.js";

/** A file or folder to copy. Its first entry is itself, as `.`, and the others begin with `./`. */
export interface Item {
  name: string;
  entries(): AsyncIterable<Entry> | Iterable<Entry>;
}

/** A build's context, or the disk of a stage. Paths are absolute, and no symbolic link leads out. */
export interface FileTree {
  /** For messages. */
  label: string;
  /** What a folder holds, in order. Empty for anything else. */
  names(path: string): Promise<string[]>;
  /** Follows symbolic links, but none inside a folder that it finds. Its entries are those that `filter` admits. */
  open(path: string, filter?: PathFilter): Promise<Item | undefined>;
}

/** What `COPY` asks of a tree. */
export interface Selection {
  pattern: string;
  /** Whether the folders above what matches are copied too, from the top or from a `/./` on. */
  keepsParents?: boolean | undefined;
  /** Patterns as in a .dockerignore, which start at each folder that is copied. */
  exclude?: string[] | undefined;
}

export async function selectItems(
  tree: FileTree,
  { pattern, keepsParents, exclude = [] }: Selection,
): Promise<Item[]> {
  if (keepsParents) {
    // To refuse one that is missing.
    if (!hasWildcard(pattern)) await findItems(tree, pattern);
    const [, top = "/", rest = pattern] = /^(.*?)\/\.\/(.*)$/s.exec(pattern) ?? [];
    const only = posix.resolve("/", rest) === "/" ? [] : ["**", `!${rest}`];
    return findItems(tree, top, new PathFilter([...only, ...exclude]));
  }
  if (exclude.length === 0) return findItems(tree, pattern);
  const filter = new PathFilter(exclude);
  const items: Item[] = [];
  for (const item of await findItems(tree, pattern, filter))
    if (filter.shows(item.name) || (await topOf(item))?.type === "directory") items.push(item);
  return items;
}

export async function topOf(item: Item): Promise<Entry | undefined> {
  for await (const entry of item.entries()) return entry;
  return undefined;
}

/** As in Docker, a pattern with a wildcard may match nothing. */
async function findItems(tree: FileTree, pattern: string, filter?: PathFilter): Promise<Item[]> {
  let paths = ["/"];
  for (const part of posix.resolve("/", pattern).split("/").filter(Boolean)) {
    const matcher = hasWildcard(part) && matcherOf(part);
    const found: string[] = [];
    for (const path of paths) {
      // A name such as [id].js is more often meant as it is.
      const matches = (name: string): boolean => name === part || (matcher as RegExp).test(name);
      const names = matcher ? (await tree.names(path)).filter(matches) : [part.replace(/\\([*?[])/g, "$1")];
      for (const name of names) found.push(posix.join(path, name));
    }
    paths = found;
  }
  const items: Item[] = [];
  for (const path of paths) {
    const item = await tree.open(path, filter);
    if (item)
      items.push(filter ? { ...item, entries: () => filter.withoutBareFolders(item.entries()) } : item);
  }
  if (items.length > 0 || hasWildcard(pattern)) return items;
  throw new ForkdError("FORKD_BAD_INPUT", `there is no ${JSON.stringify(pattern)} in ${tree.label}`, {
    hint: "Paths start at the top of the context or the stage, and cannot leave it. A .dockerignore hides what it lists.",
  });
}
