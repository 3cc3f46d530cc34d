import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { type Access, accessTo, handOver, returnToSudoUser } from "./access.js";

const STORE_VERSION = 1;
const FOLDERS = ["blobs", "partial", "tags", "links", "restored", "leases", "locks"] as const;

/** The folders of a store. docs/internals/formats.md says what each holds. */
export type Layout = Record<(typeof FOLDERS)[number] | "home" | "root", string> & {
  /** What is put in the store goes through `handOver` with this. */
  access: Access | undefined;
};

/** The stores that this process has put in order for their other users, and will again when it exits. */
const handedOver = new Set<string>();

export function defaultHome(): string {
  const { FORKD_HOME, XDG_DATA_HOME = "" } = process.env;
  if (FORKD_HOME) return resolve(FORKD_HOME);
  return join(isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : join(homedir(), ".local/share"), "forkd");
}

/** Makes the store if it is missing, and refuses one that a later release made. */
export async function openLayout(home: string): Promise<Layout> {
  // A folder of its own, so that `prune` never meets another program's files, such as forkd 0.5's.
  const root = join(home, "store");
  const versionPath = join(root, "version");
  const version = readVersion(versionPath);
  const folders = Object.fromEntries(FOLDERS.map((name) => [name, join(root, name)]));
  for (const folder of Object.values(folders)) {
    try {
      // Memory holds secrets, so other users stay out.
      mkdirSync(folder, { recursive: true, mode: 0o700 });
    } catch (error) {
      refuseDeadLink(folder);
      // A backup has only some of the folders, and may be read-only.
      if (version === undefined) throw error;
      unlessUnwritable(error);
    }
  }
  if (version === undefined) {
    const { syncPath, temporaryPath, writeDurably } = await import("./durable.js");
    await writeDurably(versionPath, `${STORE_VERSION}\n`, temporaryPath(root));
    await syncPath(home);
  }
  return { ...folders, home, root, access: shareStore(home, root) } as Layout;
}

/** Rethrows all but the errors of a store that is full, read-only, failing, or not this account's to write to. */
export function unlessUnwritable(error: unknown): undefined {
  // ENOENT is for a folder that could not be made.
  if (!hasErrno(error, "ENOSPC", "EDQUOT", "EROFS", "EIO", "EACCES", "EPERM", "EXDEV", "ENOENT")) throw error;
}

/** The names in a folder of the store, which a read-only one may lack. */
export function entriesOf(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder) : [];
}

function shareStore(home: string, root: string): Access | undefined {
  if (!handedOver.has(root)) returnToSudoUser(root);
  const access = accessTo(root);
  if (!access || handedOver.has(root)) return access;
  handedOver.add(root);
  const ofHome = accessTo(home);
  const handOverAll = (): void => {
    handOver(root, access);
    if (ofHome?.uid === undefined || ofHome.uid !== access.uid) return;
    for (const name of ["daemon", "origins"]) handOver(join(home, name), { ...ofHome, isShared: false });
  };
  handOverAll();
  process.once("exit", handOverAll);
  return access;
}

function refuseDeadLink(folder: string): void {
  for (let path = folder; !existsSync(path); path = dirname(path)) {
    if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) continue;
    throw new ForkdError(
      "FORKD_IO",
      `${path} is a symbolic link to ${readlinkSync(path)}, which does not exist`,
      {
        hint: "Mount the disk that holds the store, or remove the symbolic link to start an empty one.",
      },
    );
  }
}

function readVersion(path: string): number | undefined {
  let text: string;
  try {
    text = readFileSync(path, "utf8").trim();
  } catch (error) {
    if (hasErrno(error, "ENOENT")) return undefined;
    if (!hasErrno(error, "EACCES")) throw error;
    throw new ForkdError(
      "FORKD_IO",
      `${dirname(path)} cannot be read by this account: ${(error as Error).message}`,
      {
        hint: "Set FORKD_HOME to a folder of your own. If `sudo forkd` made this one, take it back with `sudo chown -R $USER:`. docs/guides/store.md says how a group shares one.",
        cause: error,
      },
    );
  }
  if (!/^[1-9]\d{0,8}$/.test(text)) {
    throw new ForkdError("FORKD_CORRUPT", `${path} does not hold a version number`, {
      hint: "Remove that file if this release of forkd made the store.",
    });
  }
  if (Number(text) > STORE_VERSION) {
    throw new ForkdError(
      "FORKD_NEWER_FORMAT",
      `${path} says that the store has format version ${text}, and this forkd reads up to version ${STORE_VERSION}`,
      { hint: "Upgrade forkd, or set FORKD_HOME to another folder." },
    );
  }
  return Number(text);
}
