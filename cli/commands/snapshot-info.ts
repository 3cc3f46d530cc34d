import type { Command } from "commander";
import {
  addDescribeOptions,
  DESCRIBED_SNAPSHOT,
  type DescribeFlags,
  describeSnapshot,
} from "../options/describe.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson } from "../terminal/output.js";
import { printDetail } from "../terminal/snapshot-detail.js";

export function define(command: Command): void {
  addDescribeOptions(command)
    .description("show a snapshot's chain, sizes, recipe and platform")
    .argument("<snapshot>", DESCRIBED_SNAPSHOT)
    .action(async (typed: string, flags: DescribeFlags) =>
      (flags.json ? printJson : printDetail)(await describeSnapshot(typed, flags)),
    );
  addNotes(command, "For a reference that is not here, it also shows how much a pull would download.");
  addVariables(command, "store", "hub");
  addExamples(command, "forkd snapshot-info py-pandas", "forkd snapshot-info demo/py-pandas --json");
}
