import type { Command } from "commander";
import { hubOption, jsonOption } from "../options/common.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

export function define(command: Command): void {
  command
    .summary("forget a saved login")
    .description("forget a saved login. A token that `forkd login` had made is also revoked.")
    .argument("[address]", "the hub or registry (default: --hub)")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addVariables(command, "hub");
  addExamples(command, "forkd logout hub.example.com");
}

async function run(address: string | undefined, options: { hub?: string; json?: boolean }): Promise<void> {
  const { logout } = await import("../../store/transfer/login.js");
  const result = await logout({ hub: address ?? options.hub, onProgress: showProgress() });
  if (options.json) printJson(result);
  else if (!result.removed) printLine(`There is no saved login for ${result.url}`);
  else printLine(`Logged out of ${result.url}${result.revoked ? ", and revoked the token" : ""}`);
}
