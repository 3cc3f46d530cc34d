import { resolve } from "node:path";
import type { Command } from "commander";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { STORED_SNAPSHOT } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

export function define(command: Command): void {
  command
    .description("write a snapshot's files to a folder, byte for byte")
    .argument("<snapshot>", STORED_SNAPSHOT)
    .argument("<dir>", "the folder, which is made if it is missing")
    .option("--force", "replace files of the same names")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(
      async (typed: string, folder: string, options: { force?: boolean; hub?: string; json?: boolean }) => {
        const store = await (await import("../../store/open-store.js")).openStore();
        const { name, snapshot } = await findTag(store, typed, options.hub);
        const dir = resolve(folder);
        const files = await store.exportFolder(snapshot, dir, {
          replace: options.force,
          onProgress: showProgress(),
        });
        if (snapshot.platform) {
          process.stderr.write(
            "A folder has no platform or recipe, so it cannot be forked after an import. `forkd pack` keeps both.\n",
          );
        }
        if (options.json) return printJson({ tag: name, digest: snapshot.digest, dir, files });
        printLine(`Exported ${name} to ${dir}: ${files.map((file) => file.name).join(", ")}`);
      },
    );
  addNotes(command, "The files are sparse, have mode 0600, and appear only when all are complete.");
  addVariables(command, "store");
  addExamples(command, "forkd export py-numpy ./numpy");
}
