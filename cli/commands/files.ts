import { type Command, Option } from "commander";
import type { DiskEntry } from "../../schemas/disk.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatMode } from "../../schemas/format-file.js";
import { jsonOption } from "../options/common.js";
import {
  addDiskOptions,
  type DiskFlags,
  onDisk,
  SNAPSHOT_ARGUMENT,
  warnOfTruncation,
} from "../options/disk.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printTable } from "../terminal/output.js";

interface Options extends DiskFlags {
  recursive?: boolean;
  packages?: boolean;
}

export function define(command: Command): void {
  command
    .description("list the files on a snapshot's disk")
    .argument("<snapshot>", SNAPSHOT_ARGUMENT)
    .argument("[path]", "a directory or a file (default: /)")
    .option("-R, --recursive", "list subfolders too")
    .addOption(new Option("--packages", "list its Debian, Python and npm packages").conflicts("recursive"))
    .addOption(jsonOption())
    .action(run);
  addDiskOptions(command);
  addNotes(
    command,
    "No VM is started, so this needs no KVM. It sees only the disk, and not what a guest keeps in memory.",
  );
  addVariables(command, "store", "hub", "pull");
  addExamples(command, "forkd files py-pandas /etc", "forkd files demo/py-pandas --packages");
}

async function run(typed: string, path: string | undefined, options: Options): Promise<void> {
  if (options.packages && path !== undefined)
    throw new ForkdError("FORKD_USAGE", "--packages covers the whole disk", { hint: "Leave out the path." });
  const { listFiles, listPackages } = await import("../../store/operations/look-inside.js");
  await onDisk(typed, options, async (disk) => {
    const about = () => ({
      tag: disk.name,
      digest: disk.snapshot.digest,
      fetched_bytes: disk.fetchedBytes(),
    });
    if (options.packages) {
      const { packages, truncated } = await listPackages(disk);
      const rows = packages.map(({ manager, name, version }) => [manager, name, version]);
      if (options.json) printJson({ ...about(), packages, truncated });
      else printTable(["MANAGER", "PACKAGE", "VERSION"], rows);
      if (truncated) warnOfTruncation();
      return;
    }
    const entries = await listFiles(disk, path ?? "/", options.recursive === true);
    if (options.json) printJson({ ...about(), entries });
    else printTable(["MODE", "OWNER", "SIZE", "MODIFIED (UTC)", "PATH"], entries.map(rowOf));
  });
}

function rowOf(entry: DiskEntry): string[] {
  const { type, uid, gid, size, mtime, path, target, device } = entry;
  return [
    formatMode(entry),
    `${uid}:${gid}`,
    device ?? (type === "file" ? String(size) : "-"),
    new Date(mtime * 1000).toISOString().slice(0, 16).replace("T", " "),
    target === undefined ? path : `${path} -> ${target}`,
  ];
}
