import type { Command } from "commander";
import { jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";

export function define(command: Command): void {
  command
    .description("print the local store's folder, which FORKD_HOME sets")
    .addOption(jsonOption())
    .action(async ({ json }: { json?: boolean }) => {
      const dir = (await import("../../store/layout.js")).defaultHome();
      if (json) printJson({ dir });
      else printLine(dir);
    });
  addExamples(command, 'du -sh "$(forkd where)"');
}
