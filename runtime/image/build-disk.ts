import { randomUUID } from "node:crypto";
import { closeSync, existsSync, mkdirSync, openSync, realpathSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { ImageSettings } from "./container/apply-image.js";
import { checkSize } from "./ext4/geometry.js";
import { locateSource } from "./locate-source.js";
import { Spool } from "./spool.js";
import { type WriteOptions, writeDisk } from "./write-disk.js";

export type { ImageSettings };

export interface DiskOptions extends WriteOptions {
  /** Where the ext4 image goes. A failure leaves whatever was there. */
  out: string;
  /** A folder for temporary files. */
  scratch: string;
}

/**
 * Makes a sparse ext4 image from a root file system (a directory, tar or ext4 image) or a container image
 * (in a registry, an OCI layout or a `docker save` tar). The same content always gives the same bytes.
 *
 *     const { env, workdir, user } = await buildDisk("python:3.12-slim", { out: "rootfs.ext4", scratch: "/tmp" });
 */
export async function buildDisk(source: string, options: DiskOptions): Promise<ImageSettings> {
  const { out, scratch } = options;
  const partial = join(dirname(out), `.partial-${randomUUID()}`);
  let spool: Spool | undefined;
  let fd: number | undefined;
  try {
    checkSize(options.sizeMib);
    const located = locateSource(source);
    if ("path" in located) for (const path of [out, scratch]) keepOutside(located.path, path);
    for (const folder of [scratch, dirname(out)]) mkdirSync(folder, { recursive: true });
    spool = new Spool(scratch);
    fd = openSync(partial, "wx");
    const settings = await writeDisk(located, { spool, fd }, options);
    renameSync(partial, out);
    return settings;
  } catch (error) {
    if (fd !== undefined) rmSync(partial, { force: true });
    throw explain(error, out);
  } finally {
    spool?.close();
    if (fd !== undefined) closeSync(fd);
  }
}

function keepOutside(source: string, written: string): void {
  if (!join(realPath(resolve(written)), "/").startsWith(join(realPath(resolve(source)), "/"))) return;
  throw new ForkdError(
    "FORKD_BAD_INPUT",
    `the disk would be built in ${written}, inside its own source ${source}`,
    {
      hint: "Keep the source apart from FORKD_HOME and the temporary folder, or give it as a tar.",
    },
  );
}

/** Of a path whose end may not exist yet. */
function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));
}

function explain(cause: unknown, out: string): unknown {
  if (cause instanceof ForkdError || !(cause instanceof Error && "syscall" in cause)) return cause;
  if (hasErrno(cause, "ENOSPC", "EDQUOT")) {
    return new ForkdError("FORKD_NO_SPACE", `there is no space left to build ${out}`, {
      hint: "Building needs twice the image's unpacked size. Free some space, for example with `forkd prune`.",
      cause,
    });
  }
  return new ForkdError("FORKD_IO", `the disk could not be built: ${cause.message}`, {
    hint: "Check the path and its permissions. A tree with files that only root can read can be given as a tar.",
    cause,
  });
}
