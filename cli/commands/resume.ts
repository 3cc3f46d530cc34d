import type { Command } from "commander";
import { connect } from "../daemon/connect.js";
import { forEachSandbox } from "../daemon/for-each-sandbox.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { integerIn, rebootOption } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("run paused sandboxes again, with their variables, files and processes")
    .argument("<id...>", "the sandboxes' ids or names")
    .option("--ttl-secs <seconds>", "the new lifetime (default: as when it was spawned)", integerIn(1, 1e9))
    .addOption(rebootOption())
    .action(async (ids: string[], flags: DaemonFlags & { ttlSecs?: number; reboot?: boolean }) => {
      const daemon = await connect(flags);
      await forEachSandbox(ids, "Resumed", flags, (id) => daemon.resumeSandbox(id, flags));
    });
  addNotes(command, "Connections to the outside are reset.");
  addVariables(command, "daemon");
  addExamples(command, "forkd resume $id", "forkd resume notebook --ttl-secs 600");
}
