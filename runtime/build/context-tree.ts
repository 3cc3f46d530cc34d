import { lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { basename, join, relative } from "node:path";
import { hasErrno } from "../../schemas/errors.js";
import { walk } from "../image/walk.js";
import type { FileTree } from "./file-tree.js";
import { PathFilter } from "./path-filter.js";

/** As in Linux. */
const MAX_SYMLINKS = 40;

/** A folder of this host, without what the patterns of a .dockerignore hide. All its files are root's. */
export function contextTree(folder: string, ignore: string[]): FileTree {
  const root = realpathSync(folder);
  const isVisible = visibility(root, ignore);
  const find = (path: string): string | undefined => {
    const found = resolveInside(root, path);
    return found && isVisible(join(root, path)) && isVisible(found) ? found : undefined;
  };
  return {
    label: `the context ${folder}`,
    async names(path) {
      const found = find(path);
      return found && isFolder(found) ? readdirSync(found).sort() : [];
    },
    async open(path, filter) {
      const found = find(path);
      if (!found) return undefined;
      const includes = (child: string): boolean =>
        isVisible(child) && (filter?.admits(relative(found, child), isFolder(child)) ?? true);
      return {
        name: basename(path),
        *entries() {
          for (const entry of walk(found, ".", (child) => includes(child.toString())))
            yield { ...entry, uid: 0, gid: 0 };
        },
      };
    },
  };
}

/** An ignored folder still shows if an exception, which begins with `!`, shows something in it. */
function visibility(root: string, patterns: string[]): (hostPath: string) => boolean {
  if (patterns.length === 0) return () => true;
  const filter = new PathFilter(patterns);
  const isVisible = (hostPath: string): boolean => {
    const path = relative(root, hostPath);
    if (filter.shows(path)) return true;
    if (!filter.mayShowInside(path) || !isFolder(hostPath)) return false;
    return readdirSync(hostPath).some((name) => isVisible(join(hostPath, name)));
  };
  return isVisible;
}

/** As after chroot. */
function resolveInside(root: string, path: string): string | undefined {
  const ahead = path.split("/").reverse();
  let [trail, symlinks] = [[] as string[], 0];
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (name === "..") trail.pop();
    if (name === "" || name === "." || name === "..") continue;
    const stats = statOf(join(root, ...trail, name));
    if (!stats || symlinks > MAX_SYMLINKS) return undefined;
    if (!stats.isSymbolicLink()) {
      trail.push(name);
      continue;
    }
    const target = readlinkSync(join(root, ...trail, name));
    if (target.startsWith("/")) trail = [];
    ahead.push(...target.split("/").reverse());
    symlinks++;
  }
  return join(root, ...trail);
}

function isFolder(path: string): boolean {
  return statOf(path)?.isDirectory() === true;
}

function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR", "ENAMETOOLONG")) return undefined;
    throw error;
  }
}
