/** What each code means, for the manual. */
export const ERROR_MEANINGS = {
  // What the user typed
  FORKD_USAGE: "A command or call is incomplete, or its options contradict each other",
  FORKD_BAD_REFERENCE: "A tag or reference is not well formed",
  FORKD_BAD_INPUT: "A file or value cannot be used",
  FORKD_LIMIT: "Something is larger than a limit allows",
  // Formats and the local store
  FORKD_NO_SUCH_TAG: "The store or the hub has no such snapshot, or you may not read it",
  FORKD_TAG_EXISTS: "The tag already names another snapshot",
  FORKD_NEWER_FORMAT: "A later release of forkd wrote this. Upgrade to read it",
  FORKD_BAD_MANIFEST: "The manifest is not that of a valid snapshot",
  FORKD_CORRUPT: "Data does not match its hash, or breaks its format",
  FORKD_MISSING_BLOB: "A part of the snapshot is missing",
  FORKD_NO_SPACE: "A disk is full",
  FORKD_IO: "A file could not be read or written",
  // Transfers
  FORKD_HUB_UNREACHABLE: "The hub or registry does not answer",
  FORKD_UNAUTHORIZED: "A token or password is missing, wrong, or lacks the right",
  FORKD_HUB_REFUSED: "The hub or registry refused the request",
  FORKD_TRANSFER_FAILED: "A transfer broke off, and trying again did not help",
  FORKD_NOT_CONFIRMED: "The action needs a confirmation that it did not get",
  // Secrets, signatures and encryption
  FORKD_SECRET_FOUND: "The scan found a key or token in the snapshot",
  FORKD_UNTRUSTED: "The trust policy refuses the snapshot",
  FORKD_BAD_KEY: "A key cannot be read or used",
  FORKD_CANNOT_DECRYPT: "The identity or passphrase is missing or wrong",
  // Running a hub
  FORKD_HUB_CONFIG: "The hub cannot run with these settings",
  // The daemon
  FORKD_DAEMON_CONFIG: "The daemon cannot run with these settings",
  FORKD_DAEMON_UNREACHABLE: "The daemon does not answer",
  FORKD_DAEMON_REFUSED: "The daemon refused the request",
  FORKD_NO_SUCH_SANDBOX: "There is no such sandbox, or it has ended",
  FORKD_NO_SUCH_PROCESS: "The sandbox has no such process",
  FORKD_NO_SUCH_WORKSPACE: "There is no such workspace",
  FORKD_WRONG_STATE: "The sandbox cannot do this in its present state, for example while it is paused",
  FORKD_INTERRUPTED: "The request was cut short, for example by a pause. What it began may have run",
  FORKD_IN_USE: "The name is taken, or something still depends on what you want to remove",
  FORKD_VOLUME_REFUSED: "The daemon does not allow this volume",
  FORKD_BUSY: "There is no room for this now. Try again soon",
  FORKD_FORBIDDEN: "Your account may not do this",
  FORKD_QUOTA: "This would exceed your account's quota",
  FORKD_INTERNAL: "A bug in forkd",
  // Images
  FORKD_BAD_IMAGE: "The image or disk cannot be used",
  FORKD_NO_SUCH_FILE: "The snapshot's disk has no such path",
  // Guests
  FORKD_HOST_UNFIT: "This host lacks something that forkd needs. `forkd doctor` says what",
  FORKD_NOT_BOOTABLE: "The snapshot was imported from files, and cannot be forked",
  FORKD_INCOMPATIBLE_PLATFORM: "The snapshot cannot resume on this host",
  FORKD_MONITOR_FAILED: "The virtual machine monitor failed",
  FORKD_GUEST_FAILED: "The guest crashed, or was killed",
  FORKD_GUEST_TIMEOUT: "The guest did not answer in time",
  FORKD_GUEST_REFUSED: "The guest refused the request. `errno` says why",
  FORKD_PORT_IN_USE: "A port to be published is taken on the host",
  FORKD_NETWORK_FAILED: "The guest's network could not be set up, or has failed",
  FORKD_STEP_FAILED: "A step of a bake or build failed",
};

/** Stable names for what can go wrong. Programs may match on these; messages are for people. */
export type ErrorCode = keyof typeof ERROR_MEANINGS;

/** The one error type that forkd throws on purpose: what happened, and what to do next. */
export class ForkdError extends Error {
  override readonly name: string = "ForkdError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;

  constructor(code: ErrorCode, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.hint = options.hint;
  }
}

/** Whether `error` is a Node.js system error with one of these codes, such as `ENOENT`. */
export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && codes.includes(String((error as { code?: unknown }).code));
}

const IO_HINTS: Record<string, string> = {
  EACCES:
    "Check the path and its permissions. If `sudo forkd` made it, take its folder back with `sudo chown -R $USER:`.",
  EIO: "The disk reported a fault: see `dmesg`. Run the command again, and check the store with `forkd verify`.",
  EROFS:
    "Mount it for writing, or use another folder. `verify`, `push`, `pack` and `export` work on a read-only store.",
  EXDEV:
    "All of a store has to be on one mount. Link or mount FORKD_HOME as a whole, and no folder inside store/.",
};

/** Also takes a failed system call. Anything else is a bug. */
export function asForkdError(error: unknown): ForkdError | undefined {
  if (error instanceof ForkdError) return error;
  if (!(error instanceof Error && "syscall" in error && "code" in error)) return undefined;
  if (error.code === "ENOSPC" || error.code === "EDQUOT") {
    return new ForkdError("FORKD_NO_SPACE", error.message, {
      hint: "Free some space, for example with `forkd prune`, and run the command again.",
    });
  }
  const hint = IO_HINTS[String(error.code)] ?? "Check the path and its permissions.";
  return new ForkdError("FORKD_IO", error.message, { hint });
}
