import type { Command } from "commander";
import type { FileChange } from "../../schemas/disk.js";
import { describeModification } from "../../schemas/format-file.js";
import type { DiskDiff } from "../../store/operations/look-inside.js";
import type { OpenDisk } from "../../store/operations/open-disk.js";
import { jsonOption } from "../options/common.js";
import {
  addDiskOptions,
  type DiskFlags,
  onDisk,
  SNAPSHOT_ARGUMENT,
  warnOfTruncation,
} from "../options/disk.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printTable } from "../terminal/output.js";

const LETTERS = { added: "A", removed: "D", modified: "M" };

export function define(command: Command): void {
  command
    .description("compare the files and packages on two snapshots' disks")
    .argument("<tag-before>", SNAPSHOT_ARGUMENT)
    .argument("<tag-after>", "the snapshot to compare it with")
    .addOption(jsonOption())
    .action(run);
  addDiskOptions(command);
  addNotes(
    command,
    "Each line starts with A for added, D for removed or M for modified. The exit code is 0 whether or not they differ. No VM is started, so this needs no KVM. It sees only the disk, and not what a guest keeps in memory.",
  );
  addVariables(command, "store", "hub", "pull");
  addExamples(command, "forkd diff py-numpy py-pandas", "forkd diff demo/app:v1 demo/app:v2 --json");
}

async function run(first: string, second: string, flags: DiskFlags): Promise<void> {
  const { diffDisks } = await import("../../store/operations/look-inside.js");
  const about = ({ name, snapshot }: OpenDisk) => ({ tag: name, digest: snapshot.digest });
  await onDisk(first, flags, (before) =>
    onDisk(second, flags, async (after) => {
      const diff = await diffDisks(before, after);
      const fetched_bytes = before.fetchedBytes() + after.fetchedBytes();
      if (flags.json) printJson({ before: about(before), after: about(after), fetched_bytes, ...diff });
      else printDiff(diff);
      if (diff.truncated) warnOfTruncation();
    }),
  );
}

function printDiff({ files, packages, counts }: DiskDiff): void {
  for (const file of files) printLine(lineOf(file));
  if (packages.length > 0) {
    const versions = (list: string[]) => list.join(", ") || "-";
    printLine("");
    printTable(
      ["MANAGER", "PACKAGE", "BEFORE", "AFTER"],
      packages.map(({ manager, name, before, after }) => [manager, name, versions(before), versions(after)]),
    );
  }
  process.stderr.write(`${counts.added} added, ${counts.removed} removed, ${counts.modified} modified.\n`);
}

function lineOf({ change, path, before, after }: FileChange): string {
  const how = before && after ? `\t(${describeModification(before, after, (bytes) => `${bytes} B`)})` : "";
  return `${LETTERS[change]} ${path}${how}`;
}
