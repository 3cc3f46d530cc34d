import { hasErrno } from "../../schemas/errors.js";
import type { ByteSource } from "./byte-source.js";
import { noSuchFile, overDiskLimit, unreadableDisk } from "./errors.js";
import { type FileSystem, MAX_PATH_BYTES } from "./ext4/file-system.js";
import type { Inode } from "./ext4/inode.js";
import { bytesOfText, joinPath, parseName, showName } from "./names.js";

/** As in Linux. */
const MAX_SYMLINKS = 40;

/** An inode, and a path to it through directories only. */
export interface Found {
  path: string;
  inode: Inode;
}

/**
 * Finds a path that a user gave: as a listing shows it, or else letter for letter. Symbolic links are followed
 * within the disk, the last one only with `follow`.
 */
export async function resolvePath(fs: FileSystem, typed: string, follow = true): Promise<Found> {
  const trail: Found[] = [{ path: "/", inode: await fs.root() }];
  const missing = (reason: string) => noSuchFile(`the disk has no ${showName(parseName(typed))}${reason}`);
  // The next name comes last, as each of its possible spellings.
  const ahead = typed.split("/").map((name) => [parseName(name), bytesOfText(name)]);
  ahead.reverse();
  let symlinks = 0;
  for (let names = ahead.pop(); names; names = ahead.pop()) {
    const here = trail.at(-1) as Found;
    if (here.inode.facts.type !== "directory") throw missing(`: ${here.path} is not a directory`);
    if (names[0] === ".." && trail.length > 1) trail.pop();
    if (names[0] === "" || names[0] === "." || names[0] === "..") continue;

    const entries = await fs.list(here.inode);
    const name = names.find((spelling) => entries.has(spelling)) ?? "";
    const entry = entries.get(name);
    if (!entry) throw missing(symlinks > 0 ? `: it leads to ${joinPath(here.path, names[0] ?? "")}` : "");
    const inode = await fs.inode(entry.inode);
    if (inode.facts.type === "symlink" && (follow || ahead.length > 0)) {
      if (++symlinks > MAX_SYMLINKS) throw missing(": its symbolic links form a loop");
      const target = await fs.target(inode);
      if (target.startsWith("/")) trail.length = 1;
      for (const part of target.split("/").reverse()) ahead.push([part]);
    } else trail.push({ path: checkPath(joinPath(here.path, name)), inode });
  }
  return trail.at(-1) as Found;
}

/** A symbolic link stands for its target only if that is a directory. */
export async function resolveForListing(fs: FileSystem, path: string): Promise<Found> {
  const itself = await resolvePath(fs, path, false);
  if (itself.inode.facts.type !== "symlink") return itself;
  const target = await resolvePath(fs, path).catch((error) => {
    if (!hasErrno(error, "FORKD_NO_SUCH_FILE")) throw error;
    return undefined;
  });
  return target?.inode.facts.type === "directory" ? target : itself;
}

export function checkPath(path: string): string {
  if (path.length > MAX_PATH_BYTES) throw overDiskLimit(`a path has more than ${MAX_PATH_BYTES} characters`);
  return path;
}

/** The content of a regular file. */
export function openFile(fs: FileSystem, { path, inode }: Found): Promise<ByteSource> {
  const { type } = inode.facts;
  if (type !== "file") throw noSuchFile(`${path} is not a regular file: its type is ${type}`);
  if (inode.isEncrypted) throw unreadableDisk(`the guest encrypted ${path}`);
  return fs.content(inode);
}
