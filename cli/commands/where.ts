import type { Command } from "commander";
import { jsonOption } from "../options/common.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("print the local store's folder, which FORKD_HOME sets")
    .addOption(jsonOption())
    .action(async ({ json }: { json?: boolean }) => {
      const dir = (await import("../../store/local/layout.js")).defaultHome();
      if (json) printJson({ dir });
      else printLine(dir);
    });
  addVariables(command, "store");
  addExamples(command, 'du -sh "$(forkd where)"');
}
