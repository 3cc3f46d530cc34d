import type { Command } from "commander";
import {
  addDescribeOptions,
  DESCRIBED_SNAPSHOT,
  type DescribeFlags,
  describeSnapshot,
} from "../options/describe.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable, printJson } from "../terminal/output.js";
import { printHistory } from "../terminal/snapshot-detail.js";

export function define(command: Command): void {
  addDescribeOptions(command)
    .description("show the steps that made a snapshot, newest first")
    .argument("<snapshot>", DESCRIBED_SNAPSHOT)
    .action(async (typed: string, flags: DescribeFlags) => {
      const detail = await describeSnapshot(typed, flags);
      if (detail.warning) process.stderr.write(printable(`Warning: ${detail.warning}\n`));
      if (flags.json) printJson(detail.links.toReversed());
      else printHistory(detail);
    });
  addNotes(
    command,
    "Steps that were stored together share one link. A running sandbox that was stored shows as `branch`.",
  );
  addVariables(command, "store", "hub");
  addExamples(command, "forkd history py-pandas", "forkd history demo/py-pandas --json");
}
