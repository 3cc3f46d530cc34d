import type { Command } from "commander";
import type { PullPolicy } from "../../runtime/find/find-snapshot.js";
import { ForkdError } from "../../schemas/errors.js";
import { addBakeOptions, type BakeFlags, printBake } from "../options/bake.js";
import { hubOption, pullOption, rebootOption } from "../options/common.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { FORKED_SNAPSHOT, operandPair } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

interface Flags extends BakeFlags {
  hub?: string;
  pull: PullPolicy;
  reboot?: boolean;
}

export function define(command: Command): void {
  command
    .description("run steps in a fork of a snapshot, and store the result as a new snapshot")
    .usage("<snapshot> --tag <tag> <steps...> [options]")
    .argument("[snapshot]", `the parent: ${FORKED_SNAPSHOT}`)
    .option("--from <snapshot>", "the same as the first argument");
  const bakeOptions = addBakeOptions(command);
  ignoreLegacyFlags(command, "--daemon-url", "--daemon-token")
    .addOption(rebootOption())
    .addOption(pullOption())
    .addOption(hubOption())
    .action(async (first: string | undefined, second: string | undefined, flags: Flags) => {
      const [from, tag] = operandPair(command, first, second, "--from");
      const options = { ...bakeOptions(tag, flags), pull: flags.pull, reboot: flags.reboot };
      if (options.steps.length === 0) {
        throw new ForkdError("FORKD_USAGE", "there is no step to run", {
          hint: "Give --copy, --exec, --eval or --start. `forkd tag` gives a snapshot a second name.",
        });
      }
      const { withEngine } = await import("../../runtime/open-runtime.js");
      const { snapshotDiff } = await import("../../runtime/bake/snapshot-diff.js");
      await withEngine({ hub: flags.hub }, async (engine) => {
        printBake(await snapshotDiff(engine, from, options), engine.store.home, flags, from);
      });
    });
  addNotes(
    command,
    "The result shares all of its parent's data, and keeps working if the parent is removed or rebuilt.",
  );
  addVariables(command, "store", "hub", "pull", "guests");
  addExamples(
    command,
    "forkd snapshot-diff py-base --tag py-numpy --exec 'pip install numpy' --eval 'import numpy'",
    "forkd snapshot-diff py-numpy --tag app:v1 --copy ./app:/opt/app --start 'python3 /opt/app/serve.py'",
  );
}
