import type { Command } from "commander";
import { connect } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printTable } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("list the daemons of a fleet")
    .action(async (flags: DaemonFlags) => {
      const nodes = await (await connect(flags)).listNodes();
      if (flags.json) return printJson(nodes);
      printTable(
        ["ID", "URL", "STATUS", "SANDBOXES", "ROOM"],
        nodes.map(({ id, url, status, sandboxes, room }) => [
          id,
          url,
          status,
          String(sandboxes),
          String(room),
        ]),
      );
    });
  addNotes(
    command,
    "A fleet is the daemons that share one --database and one hub. ROOM is how many more sandboxes a node can run.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd nodes", "forkd nodes --json");
}
