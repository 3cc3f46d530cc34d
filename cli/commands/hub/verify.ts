import type { Command } from "commander";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { addExamples, printJson, printLine } from "../../terminal/output.js";
import { showProgress } from "../../terminal/progress.js";
import { type HubFlags, locationOf, withHubFlags } from "./shared.js";

export function define(command: Command): void {
  withHubFlags(command)
    .description("check every stored blob against its hash, and exit with 1 if any snapshot is damaged")
    .action(async (flags: HubFlags) => {
      const { verifyHub } = await import("../../../hub/index.js");
      const report = await verifyHub(locationOf(flags), { onProgress: showProgress() });
      const { blobs, bytes, manifests, damaged } = report;
      if (damaged.length > 0) process.exitCode = 1;
      if (flags.json) return printJson(report);
      for (const { kind, digest, fault, affects } of damaged) {
        printLine(`${kind} ${digest}: ${fault}`);
        for (const name of affects) printLine(`  affects ${name}`);
      }
      const outcome = damaged.length > 0 ? `${damaged.length} damaged` : "no damage";
      printLine(`Checked ${blobs} blobs (${formatBytes(bytes)}) and ${manifests} manifests: ${outcome}`);
      if (damaged.length > 0)
        printLine("Push an affected snapshot again, from a store that has it, to repair it.");
    });
  addExamples(command, "forkd hub verify --data /var/lib/forkd-hub");
}
