import { ForkdError } from "../../schemas/errors.js";

export function damagedDisk(reason: string): ForkdError {
  return new ForkdError("FORKD_BAD_IMAGE", `the disk's file system is damaged: ${reason}`, {
    hint: "`forkd export` writes the disk to a file, which `e2fsck` and `debugfs` can examine.",
  });
}

export function unreadableDisk(reason: string): ForkdError {
  return new ForkdError("FORKD_BAD_IMAGE", `the disk cannot be read without a guest: ${reason}`, {
    hint: "Look at it with `forkd fork`, or write its files out with `forkd export`.",
  });
}

export function overDiskLimit(reason: string): ForkdError {
  return new ForkdError("FORKD_LIMIT", `the disk is over a limit: ${reason}`, {
    hint: "Name a smaller directory, or look at it with `forkd fork`. docs/reference/limits.md lists the limits.",
  });
}

export function noSuchFile(reason: string): ForkdError {
  return new ForkdError("FORKD_NO_SUCH_FILE", reason, { hint: "`forkd files` lists what the disk holds." });
}

/** Resolves to whether `work` ran to its end, and not into a limit. */
export async function withinLimits(work: Promise<void>): Promise<boolean> {
  try {
    await work;
    return true;
  } catch (error) {
    if (error instanceof ForkdError && error.code === "FORKD_LIMIT") return false;
    throw error;
  }
}
