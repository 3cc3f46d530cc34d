import type { Command } from "commander";
import { defaultHome } from "../../store/layout.js";
import { jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";

export function define(command: Command): void {
  command
    .description("print the local store's folder, which FORKD_HOME sets")
    .addOption(jsonOption())
    .action(({ json }: { json?: boolean }) =>
      json ? printJson({ dir: defaultHome() }) : printLine(defaultHome()),
    );
  addExamples(command, 'du -sh "$(forkd where)"');
}
