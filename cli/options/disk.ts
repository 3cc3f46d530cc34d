import { type Command, Option } from "commander";
import type { OpenDisk } from "../../store/operations/open-disk.js";
import { showProgress } from "../terminal/progress.js";
import { hubOption, platformOption } from "./common.js";
import { addIdentityOption, decryptionOf } from "./encryption.js";

export const SNAPSHOT_ARGUMENT =
  "a local tag, or a reference. Of one that is not here, only what is read is downloaded";

export interface DiskFlags {
  remote?: boolean;
  platform?: string;
  hub?: string;
  identity?: string[];
  json?: boolean;
}

export function addDiskOptions(command: Command): void {
  command
    .addOption(new Option("--remote", "read from the hub, even a reference that was fetched"))
    .addOption(platformOption().implies({ remote: true }))
    .addOption(hubOption());
  addIdentityOption(command);
}

/** Runs `work` on the disk of the snapshot that a user named. */
export async function onDisk<T>(
  typed: string,
  flags: DiskFlags,
  work: (disk: OpenDisk) => Promise<T>,
): Promise<T> {
  const store = await (await import("../../store/open-store.js")).openStore();
  const { withDisk } = await import("../../store/operations/open-disk.js");
  const { hub, remote, platform } = flags;
  return withDisk(
    store,
    typed,
    { hub, remote, platform, ...decryptionOf(flags), onProgress: showProgress() },
    work,
  );
}

/** For a result that a limit cut short. What was found has been printed. */
export function warnOfTruncation(): void {
  process.stderr.write(
    "This is not all: the disk is over a limit. docs/reference/limits.md lists the limits.\n",
  );
  process.exitCode = 1;
}
