import type { Command } from "commander";
import { connect } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("move the sandboxes of a fleet's node to the others")
    .argument("[node]", "its id (default: the daemon that gets the request)")
    .action(drain);
  addNotes(
    command,
    "The node starts no more sandboxes, pauses those that it has, and other nodes resume them. It keeps forwarding requests until it is stopped. The exit code is 1 if any sandbox stays there.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd drain", "forkd drain node-3f9a1c0b7e42");
}

async function drain(typed: string | undefined, flags: DaemonFlags): Promise<void> {
  const result = await (await connect(flags)).drainNode(typed?.trim());
  const { node, moved, paused, stayed } = result;
  if (stayed.length > 0) process.exitCode = 1;
  if (flags.json) return printJson(result);
  printLine(`Moved ${moved} ${moved === 1 ? "sandbox" : "sandboxes"} off ${node}`);
  for (const id of paused) printLine(`${id} is paused, and no node has resumed it yet`);
  for (const { id, reason } of stayed) printLine(`${id} still runs there: ${reason}`);
}
