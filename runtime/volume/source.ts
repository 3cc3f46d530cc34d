import type { BigIntStats } from "node:fs";
import { type FileHandle, open, readlink } from "node:fs/promises";
import { resolve } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { plainIssue } from "../../schemas/plain-issues.js";
import { plainGuestPath, type Volume, volumesSchema } from "../../schemas/volume.js";
import { addon } from "../../store/addon.js";
import { O_PATH, pathOfDescriptor } from "./host-tree.js";

const SUPERBLOCK = 1024;
const EXT_MAGIC = 0xef53;
const NEEDS_RECOVERY = 4;

export interface VolumeOptions {
  /** Folders or ext4 images of this host, for each child to mount. A relative `host_path` starts here. */
  volumes?: Volume[] | undefined;
  /** @internal Throws to refuse a volume, whose `host_path` is where the open file really lies. */
  admitVolume?: ((volume: Volume) => void) | undefined;
}

/** A volume's folder or image, held open for the children of one fork. A later change of its path does not reach that. */
export interface Source {
  volume: Required<Volume>;
  root: FileHandle;
  /** Only of an image. It changes whenever the image does. */
  stamp?: () => Promise<string>;
}

/** For a fork of `n` children. Every volume comes after those that it is mounted in. */
export async function openSources(options: VolumeOptions, n: number): Promise<Source[]> {
  const { volumes = [], admitVolume } = options;
  const checked = checkVolumes(volumes).sort((a, b) => a.guest_path.length - b.guest_path.length);
  const sources: Source[] = [];
  try {
    for (const volume of checked) sources.push(await openSource(volume, n, admitVolume));
    return sources;
  } catch (error) {
    await closeSources(sources);
    throw error;
  }
}

export async function closeSources(sources: Source[]): Promise<void> {
  await Promise.allSettled(sources.map(({ root }) => root.close()));
}

/** Throws what a fork of `n` children would throw for these volumes. */
export async function trySources(options: VolumeOptions, n: number): Promise<void> {
  await closeSources(await openSources(options, n));
}

function checkVolumes(volumes: Volume[]): Required<Volume>[] {
  const absolute = (volume: Volume): Volume =>
    typeof volume?.host_path === "string" && volume.host_path !== ""
      ? { ...volume, host_path: resolve(volume.host_path) }
      : volume;
  const given = Array.isArray(volumes) ? volumes.map(absolute) : volumes;
  const { data, error } = volumesSchema.safeParse(given, { error: plainIssue });
  if (!data) {
    const [{ path, message }] = error.issues as [(typeof error.issues)[number]];
    const [index, field] = path.map(String);
    const what = index === undefined ? "the volumes" : `${field ?? "all"} of volume ${Number(index) + 1}`;
    throw new ForkdError("FORKD_BAD_INPUT", `${what} ${message}`, {
      hint: "A volume is a folder or an ext4 image, and a path in the guest, as in ./data:/data:ro.",
    });
  }
  return data.map(({ host_path, guest_path, read_only = false }) => ({
    host_path,
    guest_path: plainGuestPath(guest_path),
    read_only,
  }));
}

async function openSource(
  volume: Required<Volume>,
  n: number,
  admit: VolumeOptions["admitVolume"],
): Promise<Source> {
  const named = await open(volume.host_path, O_PATH).catch((error) => {
    if (hasErrno(error, "EACCES", "ELOOP", "ENAMETOOLONG"))
      throw badSource(
        volume,
        `cannot be reached (${error.code})`,
        "Check the folders and links on its path.",
      );
    if (!hasErrno(error, "ENOENT", "ENOTDIR")) throw error;
    throw badSource(volume, "does not exist", "Make the folder first, or correct the path.");
  });
  let isKept = false;
  try {
    const path = pathOfDescriptor(named);
    admit?.({ ...volume, host_path: await readlink(path) });
    const stats = await named.stat();
    isKept = stats.isDirectory();
    if (isKept) return { volume, root: named };
    if (!stats.isFile()) throw notAnImage(volume);
    return await openImage(volume, path, n);
  } finally {
    if (!isKept) await named.close();
  }
}

/** Two kernels that mount one ext4 ruin it unless both only read, so it is locked against other processes too. */
async function openImage(volume: Required<Volume>, path: string, n: number): Promise<Source> {
  const root = await open(path, volume.read_only ? "r" : "r+").catch((error) => {
    if (!hasErrno(error, "EACCES", "EROFS")) throw error;
    const hint = "Check its permissions. With :ro it has only to be readable.";
    throw badSource(volume, `cannot be ${volume.read_only ? "read" : "written"}`, hint);
  });
  try {
    const { buffer } = await root.read(Buffer.alloc(1024), 0, 1024, SUPERBLOCK);
    if (buffer.readUInt16LE(0x38) !== EXT_MAGIC) throw notAnImage(volume);
    const share = "Only one guest at a time may write to a disk image. Add :ro, or share a folder.";
    if (n > 1 && !volume.read_only) throw badSource(volume, "cannot be written by several children", share);
    if (!addon().tryLock(root.fd, !volume.read_only))
      throw new ForkdError("FORKD_IN_USE", `the volume ${volume.host_path} is in use`, { hint: share });
    if (volume.read_only && buffer.readUInt32LE(0x60) & NEEDS_RECOVERY) {
      const hint =
        "Resume the sandbox that was writing to it, mount it once without :ro, or run e2fsck on it.";
      throw badSource(volume, "was not unmounted, and cannot be repaired while it is read-only", hint);
    }
    const stampOf = ({ ino, size, mtimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs}`;
    return { volume, root, stamp: () => root.stat({ bigint: true }).then(stampOf) };
  } catch (error) {
    await root.close();
    throw error;
  }
}

function notAnImage(volume: Volume): ForkdError {
  const hint = "To share one file, share its folder. `mkfs.ext4 FILE SIZE` makes an image.";
  return badSource(volume, "is neither a folder nor an ext4 image", hint);
}

function badSource({ host_path }: Volume, what: string, hint: string): ForkdError {
  return new ForkdError("FORKD_BAD_INPUT", `the volume ${host_path} ${what}`, { hint });
}
