import type { Command } from "commander";
import { parseLocalTag } from "../../schemas/reference.js";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { STORED_SNAPSHOT } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("give a snapshot another name")
    .argument("<source>", STORED_SNAPSHOT)
    .argument("<tag>", "the new local tag, as name[:version]")
    .option("-f, --force", "replace the tag if it names another snapshot")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(
      async (source: string, typed: string, options: { force?: boolean; hub?: string; json?: boolean }) => {
        const tag = parseLocalTag(typed);
        const store = await (await import("../../store/open-store.js")).openStore();
        const { name, snapshot } = await findTag(store, source, options.hub);
        const { bases = [] } = (await store.summarizeTag(name)) ?? {};
        await store.setTag(tag, snapshot, { replace: options.force, bases });
        if (options.json) printJson({ tag, digest: snapshot.digest });
        else printLine(`Tagged ${name} as ${tag}`);
      },
    );
  addNotes(command, "Nothing is copied. To give a snapshot a name on a hub, use `forkd push`.");
  addVariables(command, "store");
  addExamples(command, "forkd tag py-pandas py-pandas:v1", "forkd tag demo/py-pandas py-pandas");
}
