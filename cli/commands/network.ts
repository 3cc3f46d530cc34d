import type { Command } from "commander";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNetworkOptions } from "../options/network.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  const readNetwork = addNetworkOptions(command);
  addDaemonOptions(command)
    .description("show what a sandbox may reach, or replace its mode and all its rules")
    .argument("<id>", "a sandbox's id, the start of its id, or its name")
    .action(async (typed: string, flags: DaemonFlags) => {
      const [id, daemon] = [sandboxId(typed), await connect(flags)];
      const { mode, allow, deny } = readNetwork();
      const isChange = mode || allow || deny;
      const rules = await (isChange
        ? daemon.setSandboxNetwork(id, { mode, allow, deny })
        : daemon.sandboxNetwork(id));
      if (flags.json) return printJson(rules);
      printLine(`network  ${rules.mode}`);
      for (const rule of rules.allow ?? []) printLine(`allow    ${rule}`);
      for (const rule of rules.deny ?? []) printLine(`deny     ${rule}`);
    });
  addNotes(
    command,
    "With no flag it only shows the rules. With any, all the old rules are replaced, and connections that the new ones do not allow are reset. Only --network widens the mode.",
  );
  addVariables(command, "daemon");
  addExamples(
    command,
    "forkd network $id",
    "forkd network $id --allow pypi.org:443,files.pythonhosted.org:443",
    "forkd network $id --network restricted",
  );
}
