import type { DiskEntry, FileDiff, PackageChange, PackageList } from "../../schemas/disk.js";
import { chunksOf } from "../disk/byte-source.js";
import { diffFiles } from "../disk/diff-files.js";
import { overDiskLimit } from "../disk/errors.js";
import { FileSystem } from "../disk/ext4/file-system.js";
import { diffPackages, findPackages } from "../disk/packages.js";
import { ReadBudget } from "../disk/read-budget.js";
import { openFile, resolveForListing, resolvePath } from "../disk/resolve-path.js";
import { SnapshotDisk, sharedBytes } from "../disk/snapshot-disk.js";
import { entryOf, isDirectory, Walk } from "../disk/walk.js";
import { pagesInExtents } from "../read/extents.js";
import type { OpenDisk } from "./open-disk.js";

/** Enough for a million files, and for reading each page that is not zeros many times over. */
export const BASE_STEPS = 30_000_000;
const STEPS_A_PAGE = 8;
export const MAX_LIST_BYTES = 384 << 20;

export interface DiskDiff extends FileDiff {
  packages: PackageChange[];
}

/** What a directory holds, or the one entry of anything else. */
export async function listFiles(disk: OpenDisk, path: string, isRecursive: boolean): Promise<DiskEntry[]> {
  const fs = await fileSystemOf(disk);
  const found = await resolveForListing(fs, path);
  if (!isDirectory(found)) return [await entryOf(fs, found)];
  const entries: DiskEntry[] = [];
  let room = MAX_LIST_BYTES;
  await new Walk(fs).descend(found, async (child) => {
    const entry = await entryOf(fs, child);
    room -= 128 + 2 * (entry.path.length + (entry.target?.length ?? 0));
    if (room < 0) throw overDiskLimit("the listing is too long");
    entries.push(entry);
    return isRecursive;
  });
  return entries;
}

export async function* readFile(disk: OpenDisk, path: string): AsyncGenerator<Buffer> {
  const fs = await fileSystemOf(disk);
  yield* chunksOf(await openFile(fs, await resolvePath(fs, path)));
}

export async function listPackages(disk: OpenDisk): Promise<PackageList> {
  return findPackages(await fileSystemOf(disk));
}

export async function diffDisks(before: OpenDisk, after: OpenDisk): Promise<DiskDiff> {
  const [old, fresh] = [await listPackages(before), await listPackages(after)];
  const { files, counts, truncated } = await diffFiles(
    await fileSystemOf(before),
    await fileSystemOf(after),
    {
      sharedBytes: sharedBytes(before.map.chain, after.map.chain),
      maxListBytes: MAX_LIST_BYTES,
    },
  );
  const packages = diffPackages(old.packages, fresh.packages);
  return { packages, files, counts, truncated: truncated || old.truncated || fresh.truncated };
}

export function fileSystemOf({ map, frames }: OpenDisk): Promise<FileSystem> {
  const budget = new ReadBudget(BASE_STEPS + STEPS_A_PAGE * pagesInExtents(map.extents));
  return FileSystem.open(new SnapshotDisk(map, frames, budget), budget);
}
