import type { Command } from "commander";
import { jsonOption } from "../options/common.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("print forkd's version")
    .addOption(jsonOption())
    .action(({ json }: { json?: boolean }) => {
      const version = command.parent?.version() ?? "";
      if (json) printJson({ version, node: process.versions.node });
      else printLine(version);
    });
  addExamples(command, "forkd version");
}
