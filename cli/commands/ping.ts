import type { Command } from "commander";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { refuseGuestAddress } from "../options/legacy-flags.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(refuseGuestAddress(command))
    .description("check that a sandbox answers")
    .argument("<id>", "a sandbox's id, the start of its id, or its name")
    .action(async (id: string, flags: DaemonFlags) =>
      printJson(await (await connect(flags)).pingSandbox(sandboxId(id))),
    );
  addVariables(command, "daemon");
  addExamples(command, "forkd ping $id");
}
