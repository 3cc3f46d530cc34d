import { closeSync, existsSync, openSync, readSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import { MAX_DEPTH } from "../../schemas/manifest.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { isBareTag } from "../../schemas/reference.js";
import { groupOf } from "../format/link-index.js";
import { type Holder, keysOf } from "../local/holds.js";
import { getTag } from "../local/tags.js";
import { quoted } from "../pack/errors.js";
import { hashFile } from "../pack/stage-file.js";
import { loadChain } from "../read/chain.js";
import { restore } from "../read/restore.js";
import type { Snapshot } from "../snapshot.js";
import type { FileSource } from "../write/open-source.js";
import { DISK, MEMORY, METADATA, type Metadata, readMetadata } from "./metadata.js";

const EXT4_MAGIC_AT = 1080;
const PARENT_HINT = "Name its parent with --parent, or add --no-parent if its files are full images.";

export interface ChainOptions extends WorkOptions {
  /** By default the `parent_tag` in the folder's `snapshot.json` is followed. Null follows nothing. */
  parent?: Snapshot | null | undefined;
}

export interface Folder {
  path: string;
  /** What its child calls it. The head has none. */
  tag: string | undefined;
  metadata: Metadata | undefined;
}

/**
 * The folders to import, root first, and the stored snapshot under the first. Follows `parent_tag` to the
 * folder of that name beside this one, and else to the local tag.
 */
export async function findChain(
  holder: Holder,
  head: string,
  options: ChainOptions,
): Promise<{ folders: Folder[]; base: Snapshot | undefined }> {
  const folders = [describeFolder(resolve(head), undefined, options)];
  if (options.parent !== undefined) return { folders, base: options.parent ?? undefined };
  for (;;) {
    const { path, metadata } = folders[0] as Folder;
    if (!metadata?.parentTag) return { folders, base: undefined };
    const { parentTag: tag, parentHash } = metadata;
    const refuse = (reason: string): ForkdError =>
      new ForkdError(
        "FORKD_BAD_INPUT",
        `${join(path, METADATA)} names the parent ${quoted(tag)}, ${reason}`,
        {
          hint: PARENT_HINT,
        },
      );
    const checkHash = async (memory: () => Promise<string | undefined>): Promise<void> => {
      if (!parentHash) return;
      const file = await memory();
      if (file && (await hashFile(file, options.signal)) === parentHash) return;
      throw refuse(
        `whose ${MEMORY} does not match parent_content_hash: it is not the one that this link was made from`,
      );
    };
    if (!isBareTag(tag)) throw refuse("which is not a valid tag");

    const sibling = join(dirname(path), tag);
    if (!existsSync(join(sibling, MEMORY))) {
      const base = await getTag(holder.layout, tag);
      if (!base) throw refuse("which is neither a folder beside it nor a local tag");
      await holder.hold(keysOf(base.links));
      await checkHash(async () => {
        if (!(await loadChain(holder.layout, base)).files.some(({ name }) => name === MEMORY))
          return undefined;
        return (await restore(holder, base, { ...options, files: [MEMORY], flat: true }))[MEMORY]?.path;
      });
      return { folders, base };
    }
    if (folders.some((folder) => realpathSync(folder.path) === realpathSync(sibling)))
      throw refuse("which makes a cycle");
    if (folders.length > MAX_DEPTH) throw refuse(`which makes the chain deeper than ${MAX_DEPTH}`);
    await checkHash(async () => join(sibling, MEMORY));
    folders.unshift(describeFolder(sibling, tag, options));
  }
}

function describeFolder(path: string, tag: string | undefined, { onProgress }: WorkOptions): Folder {
  const metadata = readMetadata(join(path, METADATA));
  if (metadata === null) {
    const message = `${join(path, METADATA)} is not a JSON object, so no parent or disk that it names is followed.`;
    onProgress?.({ kind: "notice", message });
  }
  return { path, tag, metadata: metadata ?? undefined };
}

/** forkd 0.5's daemon names no disk in the links and branches that it makes: they open their parent's. */
export async function inheritedDisk(
  { layout }: Holder,
  { metadata }: Folder,
  parent: Snapshot | undefined,
): Promise<Record<string, FileSource>> {
  if (!parent || !metadata || metadata.rootfs) return {};
  const { files } = await loadChain(layout, parent);
  return files.some(({ name }) => name === DISK) ? { [DISK]: { kind: "inherit" } } : {};
}

/** forkd 0.5 keeps a snapshot's disk outside its folder. */
export function outsideDisk(
  { path, metadata }: Folder,
  { onProgress }: WorkOptions,
): Record<string, FileSource> {
  if (!metadata?.rootfs || existsSync(join(path, DISK))) return {};
  const disk = resolve(path, metadata.rootfs);
  const isUsable = isDiskImage(disk);
  const message = isUsable
    ? `Storing ${quoted(disk)}, which ${METADATA} names, as ${DISK}.`
    : `${METADATA} names the disk ${quoted(disk)}, which is not a readable disk image. ${path} is stored without it.`;
  onProgress?.({ kind: "notice", message });
  return isUsable ? { [DISK]: { kind: "full", path: disk } } : {};
}

/** A stranger's folder must not pull just any file of this host into a snapshot that may then be pushed. */
function isDiskImage(path: string): boolean {
  const magic = Buffer.alloc(2);
  try {
    if (!statSync(path).isFile()) return false;
    const fd = openSync(path, "r");
    readSync(fd, magic, 0, 2, EXT4_MAGIC_AT);
    closeSync(fd);
  } catch {
    return false;
  }
  return /\.(ext4|squashfs)$/.test(path) || magic.readUInt16LE() === 0xef53;
}

/** Reads a folder's memory as Firecracker's diff over `parent`. A diff has no disk, so the parent's stays. */
export async function asSparseDiff(
  holder: Holder,
  { path: folder }: Folder,
  files: Record<string, FileSource>,
  parent: Snapshot,
): Promise<Record<string, FileSource>> {
  const path = join(folder, MEMORY);
  const parentFiles = (await loadChain(holder.layout, parent)).files;
  const expected = parentFiles.find(({ name }) => name === MEMORY)?.size;
  const size = statSync(path, { throwIfNoEntry: false })?.size;
  if (size === undefined || size !== expected) {
    const fault =
      size === undefined ? "is missing" : `has ${size} bytes, and its parent's ${expected ?? "is missing"}`;
    throw new ForkdError("FORKD_BAD_INPUT", `${path} ${fault}`, {
      hint: `With --sparse-diff, the diff is called ${MEMORY} and is as long as its parent's.`,
    });
  }
  const disks = parentFiles.filter(({ name }) => groupOf(name) === "disk");
  const inherited = Object.fromEntries(
    disks.map(({ name }): [string, FileSource] => [name, { kind: "inherit" }]),
  );
  return { ...inherited, ...files, [MEMORY]: { kind: "sparse-diff", path } };
}

export function hasHoles(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats !== undefined && stats.blocks * 512 < stats.size;
}
