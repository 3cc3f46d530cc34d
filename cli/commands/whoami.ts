import type { Command } from "commander";
import { hubOption, jsonOption } from "../options/common.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .summary("print your user name on a hub")
    .description("print your user name on a hub. --json adds your organisations and your token's scope.")
    .argument("[address]", "the hub (default: --hub)")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addVariables(command, "hub");
  addExamples(command, "forkd whoami hub.example.com");
}

async function run(address: string | undefined, options: { hub?: string; json?: boolean }): Promise<void> {
  const { whoami } = await import("../../store/transfer/login.js");
  const result = await whoami({ hub: address ?? options.hub });
  if (options.json) printJson(result);
  else printLine(result.user);
}
