import { once } from "node:events";
import type { Command } from "commander";
import { addDiskOptions, type DiskFlags, onDisk, SNAPSHOT_ARGUMENT } from "../options/disk.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("print a file from a snapshot's disk")
    .argument("<snapshot>", SNAPSHOT_ARGUMENT)
    .argument("<path>", "a regular file, or a symbolic link to one")
    .action(run);
  addDiskOptions(command);
  addNotes(
    command,
    "No VM is started, so this needs no KVM. It sees only the disk, and not what a guest keeps in memory. On a terminal, control characters are replaced.",
  );
  addVariables(command, "store", "hub", "pull");
  addExamples(command, "forkd cat py-pandas /etc/os-release", "forkd cat demo/py-pandas /usr/bin/env > env");
}

/** A file or a pipe gets the exact bytes. A terminal gets none that could steer it. */
async function run(typed: string, path: string, flags: DiskFlags): Promise<void> {
  const { readFile } = await import("../../store/operations/look-inside.js");
  const { stdout } = process;
  const decoder = new TextDecoder();
  const asText = (chunk: Buffer) =>
    printable(decoder.decode(chunk, { stream: true }).replaceAll("\r\n", "\n"));
  await onDisk(typed, flags, async (disk) => {
    for await (const chunk of readFile(disk, path))
      if (!stdout.write(stdout.isTTY ? asText(chunk) : chunk)) await once(stdout, "drain");
  });
}
