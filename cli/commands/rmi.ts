import { type Command, Option } from "commander";
import { type ErrorCode, ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { addStoreOptions, onStore, type StoreFlags } from "../daemon/store-options.js";
import { hubOption } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable, printJson, printLine } from "../terminal/output.js";
import { reportError } from "../terminal/report-error.js";

interface Options extends StoreFlags {
  cascade?: boolean;
  force?: boolean;
}

export function define(command: Command): void {
  addStoreOptions(command)
    .description("remove tags, and the data that only they used; snapshots made from them keep working")
    .argument("<tag...>", "local tags, references that were fetched, or patterns")
    .option("--cascade", "also remove the tags of all snapshots made from these")
    .addOption(
      new Option("-f, --force", "remove even the state of a workspace or a paused sandbox").conflicts(
        "cascade",
      ),
    )
    .addOption(hubOption())
    .action(run);
  addNotes(
    command,
    "In a pattern, * is any text and ? any character. Put it in quotes. The name and the version are matched separately, and a pattern without a version takes all versions. `forkd images PATTERN` shows what matches.",
    "Running sandboxes are not affected. Neither a pattern nor --cascade removes the state of a paused sandbox or a workspace. The exit code is 1 if any tag was not removed.",
  );
  addVariables(command, "store");
  addExamples(command, "forkd rmi py-numpy", "forkd rmi 'small:*' 'test-*'", "forkd rmi --cascade py-base");
}

async function run(tags: string[], options: Options): Promise<void> {
  const { removed, failed, freed_bytes, warning } = await onStore(options, {
    local: async (store) =>
      (await import("../../store/operations/remove.js")).removeTags(store, { ...options, tags }),
    daemon: (daemon) => daemon.removeSnapshots(tags, options),
  });
  for (const { code, message, hint } of failed)
    process.exitCode = reportError(new ForkdError(code as ErrorCode, message, { hint }), []);
  if (warning) process.stderr.write(printable(`${warning}\n`));
  if (options.json)
    return printJson({ removed, failed: failed.map(({ hint, ...rest }) => rest), freed_bytes });
  for (const name of removed) printLine(`Removed ${name}`);
  if (freed_bytes > 0) process.stderr.write(`Freed ${formatBytes(freed_bytes)}\n`);
}
