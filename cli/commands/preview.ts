import type { Command } from "commander";
import { MAX_PORT } from "../../schemas/network-rule.js";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { integerIn } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("print an address at which a browser opens a web server in a sandbox")
    .argument("<id>", "a sandbox's id, the start of its id, or its name")
    .argument("<port>", "where the server listens, on any of the guest's addresses", integerIn(1, MAX_PORT))
    .option("--ttl-secs <seconds>", "when the address expires (default: with the sandbox)", integerIn(1, 1e9))
    .action(async (id: string, port: number, flags: DaemonFlags & { ttlSecs?: number }) => {
      const preview = await (await connect(flags)).previewSandbox(sandboxId(id), port, flags);
      if (flags.json) printJson(preview);
      else printLine(preview.url);
    });
  addNotes(
    command,
    "The address holds a token that opens this one port and runs no command. It lasts over a pause. WebSockets work, and so does a server that listens only on the guest's loopback.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd preview $id 5173", "forkd preview notebook 8888 --ttl-secs 3600");
}
