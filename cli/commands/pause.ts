import type { Command } from "commander";
import { connect } from "../daemon/connect.js";
import { forEachSandbox } from "../daemon/for-each-sandbox.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("store sandboxes and free their memory, until they are resumed")
    .argument("<id...>", "the sandboxes' ids or names")
    .action(async (ids: string[], flags: DaemonFlags) => {
      const daemon = await connect(flags);
      await forEachSandbox(ids, "Paused", flags, (id) => daemon.pauseSandbox(id));
    });
  addNotes(
    command,
    "A paused sandbox keeps its id, and survives a restart of the daemon. It is deleted after 30 days, unless the daemon was given --keep-paused.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd pause $id", "forkd pause notebook");
}
