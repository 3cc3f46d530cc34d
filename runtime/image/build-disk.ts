import { closeSync, createReadStream, mkdirSync, openSync, statSync } from "node:fs";
import type { WorkOptions } from "../../schemas/progress.js";
import { decompress } from "./decompress.js";
import { checkSize } from "./ext4/geometry.js";
import { writeExt4 } from "./ext4/write-ext4.js";
import { unpackBudget } from "./limits.js";
import { readTar } from "./read-tar.js";
import { Spool } from "./spool.js";
import { Tree } from "./tree.js";
import { walk } from "./walk.js";

export interface DiskOptions extends WorkOptions {
  /** Where the ext4 image goes. */
  out: string;
  /** A folder for temporary files. */
  scratch: string;
  /** By default 1536, or more if the content needs it. */
  sizeMib?: number | undefined;
}

/** What a container image says about itself. */
export interface ImageSettings {
  source?: string;
  env?: string[];
  workdir?: string;
  user?: string;
}

const MOUNT_POINTS = { dev: 0o755, proc: 0o555, run: 0o755, sys: 0o555, tmp: 0o1777 };

/** Turns a root file system into a sparse ext4 image. One source always gives the same bytes. */
export async function buildDisk(source: string, options: DiskOptions): Promise<ImageSettings> {
  checkSize(options.sizeMib);
  mkdirSync(options.scratch, { recursive: true });
  const spool = new Spool(options.scratch);
  try {
    const tree = new Tree(spool);
    const stats = statSync(source);
    const entries = stats.isDirectory()
      ? walk(source)
      : readTar(decompress(createReadStream(source, { highWaterMark: 2 ** 20 }), source), {
          label: source,
          budget: unpackBudget(stats.size),
        });
    await tree.apply(entries, { signal: options.signal });
    for (const [name, mode] of Object.entries(MOUNT_POINTS)) tree.ensureDirectory(name, mode);
    const fd = openSync(options.out, "w");
    try {
      await writeExt4(tree, fd, options);
    } finally {
      closeSync(fd);
    }
    return {};
  } finally {
    spool.close();
  }
}
