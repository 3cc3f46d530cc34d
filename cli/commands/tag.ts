import type { Command } from "commander";
import { parseLocalTag } from "../../schemas/reference.js";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("give a snapshot another name")
    .argument("<source>", "a tag, or a reference that was fetched")
    .argument("<tag>", "the new local tag")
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
  addExamples(command, "forkd tag py-pandas stable", "forkd tag demo/py-pandas py-pandas");
}
