import type { Command } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import { parseLocalTag } from "../../schemas/reference.js";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { operand } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options {
  parent?: string | false;
  sparseDiff?: boolean;
  force?: boolean;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("store a folder of a VM's files as a snapshot")
    .argument("<dir>", "a folder of full images, such as memory.bin, rootfs.ext4 and vmstate")
    .usage("<dir> <tag> [options]")
    .argument("[tag]", "the snapshot's name")
    .option("-t, --tag <tag>", "the same as the second argument")
    .option(
      "--parent <tag>",
      "store only what differs from this snapshot (default: parent_tag in snapshot.json)",
    )
    .option("--no-parent", "store it alone, whatever snapshot.json says")
    .option("--sparse-diff", "memory.bin is Firecracker's diff: a hole is the parent's page, and not zeros")
    .option("--force", "replace the tag if it names another snapshot")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(async (folder: string, typed: string | undefined, options: Options) => {
      const tag = parseLocalTag(operand(command, typed, "--tag", "the snapshot's name"));
      const store = await (await import("../../store/open-store.js")).openStore();
      const { basesOver } = await import("../../store/operations/bases.js");
      const named =
        typeof options.parent === "string" ? await findTag(store, options.parent, options.hub) : undefined;
      const parent = options.parent === false ? null : named?.snapshot;
      const bases = named && (await basesOver(store, named.name, options.hub));
      const work = { replace: options.force, bases, onProgress: showProgress() };
      await store.importFolder(folder, { tag, parent, sparseDiff: options.sparseDiff, ...work });
      const detail = await store.describe(tag);
      if (options.json) return printJson(detail);
      printLine(
        `Imported ${tag}: ${formatBytes(detail.own_bytes)} in its own link, ${formatBytes(detail.stored_bytes)} in all`,
      );
    });
  addNotes(
    command,
    "An imported snapshot can be pushed, pulled and exported, but not forked, since a folder does not say what CPU it needs. To move a snapshot that will be forked, use `forkd pack`. The folder may hold only regular files, or symbolic links to them. A hole reads as zeros.",
  );
  addVariables(command, "store");
  addExamples(
    command,
    "forkd import ./base --tag py-base",
    "forkd import ./numpy --tag py-numpy --parent py-base",
    "forkd import ./diff --tag py-numpy --parent py-base --sparse-diff",
  );
}
