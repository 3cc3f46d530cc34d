import { type Command, Option } from "commander";
import { MAX_SPAWN } from "../../schemas/daemon-defaults.js";
import { connect } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addSandboxOptions } from "../daemon/sandbox-options.js";
import { integerIn } from "../options/common.js";
import { describePort } from "../options/network.js";
import { FORKED_SNAPSHOT, operand } from "../options/operands.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("start sandboxes that the daemon keeps, and print their ids")
    .usage("<snapshot> [options]")
    .argument("[snapshot]", FORKED_SNAPSHOT)
    .option("--tag <snapshot>", "the same as the argument")
    .option("-n, --n <count>", "how many", integerIn(1, MAX_SPAWN), 1)
    .option("--name <name>", "serves in place of its id")
    .addOption(
      new Option("--on-timeout <action>", "when its lifetime is over, or it is idle (default: kill)").choices(
        ["kill", "pause"],
      ),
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
  addExamples(
    command,
    "id=$(forkd spawn --tag demo/py-pandas)",
    "forkd spawn --tag py-base --name notebook --on-timeout pause",
    "forkd spawn --tag py-base -p 8000 --ttl-secs 600",
  );
}
