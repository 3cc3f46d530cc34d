import type { Command } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import { parseLocalTag } from "../../schemas/reference.js";
import type { SnapshotDetail } from "../../store/local/describe.js";
import { showEvents } from "../daemon/connect.js";
import { addStoreOptions, onStore, type StoreFlags, snapshotName } from "../daemon/store-options.js";
import { hubOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { operand, operandPair, STORED_SNAPSHOT } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options extends StoreFlags {
  onto?: string;
  force?: boolean;
}

export function define(command: Command): void {
  addStoreOptions(command)
    .description("merge a snapshot's links into one, and drop the pages that it no longer uses")
    .usage("<snapshot> <tag> [options]")
    .argument("[snapshot]", STORED_SNAPSHOT)
    .argument("[tag]", "the result's name")
    .option("--from <snapshot>", "the same as the first argument")
    .option("--to <tag>", "the same as the second argument")
    .option("--onto <tag>", "merge only the links after this ancestor, which stays shared")
    .option("--force", "replace the tag if it names another snapshot")
    .addOption(hubOption())
    .action(async (first: string | undefined, second: string | undefined, options: Options) => {
      const [from, to] = operandPair(command, first, second, "--from");
      const tag = parseLocalTag(operand(command, to, "--to", "the result's name"));
      const { onto, hub, force: replace } = options;
      const [name, detail] = await onStore<[string, SnapshotDetail]>(options, {
        async local(store) {
          const { name, snapshot } = await findTag(store, from, hub);
          const ancestor = onto === undefined ? undefined : await findTag(store, onto, hub);
          await store.compact(snapshot, {
            tag,
            onto: ancestor?.snapshot,
            replace,
            onProgress: showProgress(),
          });
          return [name, await store.describe(tag)];
        },
        async daemon(daemon) {
          const { tag: name } = await daemon.describeSnapshot(snapshotName(from));
          await daemon.compactSnapshot(name, tag, { onto, replace, onProgress: showEvents() });
          return [name, (await daemon.describeSnapshot(tag)) as SnapshotDetail];
        },
      });
      if (options.json) return printJson({ ...detail, branched_from: `compact:${name}` });
      printLine(
        `Compacted ${name} to ${tag}: depth ${detail.chain_depth}, ${formatBytes(detail.stored_bytes)} in all`,
      );
    });
  addNotes(
    command,
    "The result has the same contents and recipes, but shares less with other snapshots. Without --onto, the image that it started from stays shared. This needs temporary space for one full copy.",
  );
  addVariables(command, "store");
  addExamples(
    command,
    "forkd snapshot-compact py-pandas py-flat",
    "forkd snapshot-compact py-pandas py-data --onto py-base",
  );
}
