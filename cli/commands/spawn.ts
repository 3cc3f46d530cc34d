import { type Command, Option } from "commander";
import { MAX_SPAWN } from "../../schemas/daemon-defaults.js";
import { connect } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addSandboxOptions } from "../daemon/sandbox-options.js";
import { integerIn } from "../options/common.js";
import { describePort } from "../options/network.js";
import { FORKED_SNAPSHOT, operand } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("start sandboxes that the daemon keeps, and print their ids")
    .usage("<snapshot> [options]")
    .argument("[snapshot]", FORKED_SNAPSHOT)
    .option("--tag <snapshot>", "the same as the argument")
    .option("-n, --n <count>", "how many sandboxes", integerIn(1, MAX_SPAWN), 1)
    .option(
      "--name <name>",
      "a name to use in place of its id: up to 64 letters, digits, - and _, not starting with sb-",
    )
    .addOption(
      new Option(
        "--on-timeout <action>",
        "what to do when its lifetime is over, or it is idle (default: kill)",
      ).choices(["kill", "pause"]),
    );
  const settings = addSandboxOptions(command);
  addDaemonOptions(command).action(async (typed: string | undefined, flags: DaemonFlags & { n: number }) => {
    const options = { ...settings(), snapshotTag: operand(command, typed, "--tag"), n: flags.n };
    const sandboxes = await (await connect(flags)).spawnSandboxes(options);
    if (flags.json) return printJson(sandboxes);
    for (const { id, ports } of sandboxes) {
      printLine(id);
      for (const port of ports) process.stderr.write(`${id}: Published ${describePort(port)}\n`);
    }
  });
  addNotes(
    command,
    "The daemon must be running (`forkd serve`), and finds the snapshot in its own store or on its hub. A background process, or traffic on a published port, does not count as use: give such a sandbox --ttl-secs.",
  );
  addVariables(command, "daemon");
  addExamples(
    command,
    "id=$(forkd spawn demo/py-pandas)",
    "forkd spawn py-base --name notebook --on-timeout pause",
    "forkd spawn py-base -p 8000 --ttl-secs 600",
  );
}
