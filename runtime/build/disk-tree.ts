import { posix } from "node:path";
import { hasErrno } from "../../schemas/errors.js";
import { chunksOf } from "../../store/disk/byte-source.js";
import { damagedDisk } from "../../store/disk/errors.js";
import type { FileSystem } from "../../store/disk/ext4/file-system.js";
import type { Inode } from "../../store/disk/ext4/inode.js";
import { checkPath, resolvePath } from "../../store/disk/resolve-path.js";
import { fileSystemOf } from "../../store/operations/look-inside.js";
import type { OpenDisk } from "../../store/operations/open-disk.js";
import type { Entry, Piece } from "../image/entry.js";
import type { FileTree } from "./file-tree.js";
import type { PathFilter } from "./path-filter.js";

/** A stored disk, which is read with no guest. */
export async function diskTree(disk: OpenDisk, label: string): Promise<FileTree> {
  const fs = await fileSystemOf(disk);
  const find = async (path: string): Promise<Inode | undefined> => {
    try {
      return (await resolvePath(fs, path)).inode;
    } catch (error) {
      if (hasErrno(error, "FORKD_NO_SUCH_FILE")) return undefined;
      throw error;
    }
  };
  return {
    label,
    async names(path) {
      const inode = await find(path);
      if (inode?.facts.type !== "directory") return [];
      return [...(await fs.list(inode)).keys()].sort().map((name) => bytesOf(name).toString());
    },
    async open(path, filter) {
      const inode = await find(path);
      return (
        inode && { name: posix.basename(path), entries: () => entriesOf(fs, inode, ".", new Map(), filter) }
      );
    },
  };
}

/** `path` and the values of `firstNames` are Latin-1, with one character for each byte. */
async function* entriesOf(
  fs: FileSystem,
  inode: Inode,
  path: string,
  firstNames: Map<number, string>,
  filter: PathFilter | undefined,
): AsyncGenerator<Entry> {
  const { type, mode, uid, gid, mtime, size, device = "0:0" } = inode.facts;
  if (type === "socket" || type === "unknown") return;
  if (filter?.admits(bytesOf(path).toString().slice("./".length), type === "directory") === false) return;
  const xattrs = await fs.attributes(inode);
  const common = {
    path: bytesOf(checkPath(path)),
    mode,
    uid,
    gid,
    mtime,
    ...(xattrs.size > 0 && { xattrs }),
  };
  const firstName = firstNames.get(inode.number);
  if (firstName && type === "directory") throw damagedDisk("a directory has two names");
  if (firstName) return yield { ...common, type: "hardlink", target: bytesOf(firstName) };
  fs.budget.hold(firstNames.set(inode.number, path).size, "files to copy");

  if (type === "file") yield { ...common, type, size, content: piecesOf(fs, inode) };
  else if (type === "symlink") yield { ...common, type, target: bytesOf(await fs.target(inode)) };
  else if (type === "fifo") yield { ...common, type };
  else if (type !== "directory") {
    const [major = 0, minor = 0] = device.split(":").map(Number);
    yield { ...common, type, major, minor };
  } else {
    yield { ...common, type };
    const children = [...(await fs.list(inode))].sort(([a], [b]) => (a < b ? -1 : 1));
    for (const [name, child] of children) {
      if (name.includes("/")) throw damagedDisk("a name holds a slash");
      yield* entriesOf(fs, await fs.inode(child.inode), `${path}/${name}`, firstNames, filter);
    }
  }
}

async function* piecesOf(fs: FileSystem, inode: Inode): AsyncGenerator<Piece> {
  let offset = 0;
  for await (const data of chunksOf(await fs.content(inode))) {
    yield { offset, data };
    offset += data.length;
  }
}

function bytesOf(latin1: string): Buffer {
  return Buffer.from(latin1, "latin1");
}
