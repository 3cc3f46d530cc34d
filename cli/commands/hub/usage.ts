import type { Command } from "commander";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { StorageFigures } from "../../../schemas/hub-api.js";
import { addExamples, printLine, printTable } from "../../terminal/output.js";
import { formatQuota } from "./accounts.js";
import { type HubFlags, operate, withHubFlags } from "./shared.js";

export function define(command: Command): void {
  withHubFlags(command)
    .description("show how much is stored, what it would take without sharing, and the largest owners")
    .action((flags: HubFlags) => operate(flags, (s, hub) => s.getStorageFigures(hub, s.OPERATOR), print));
  addExamples(command, "forkd hub usage --data /var/lib/forkd-hub");
}

function print(figures: StorageFigures): void {
  const { repositories, tags, blobs, damaged_blobs, namespaces } = figures;
  printLine(`Repositories: ${repositories}, tags: ${tags}, blobs: ${blobs}, damaged: ${damaged_blobs}`);
  printLine(`Stored: ${formatBytes(figures.stored_bytes)}`);
  printLine(`Without sharing: ${formatBytes(figures.logical_bytes)}`);
  printLine(`Unfinished uploads: ${formatBytes(figures.upload_bytes)}`);
  printTable(
    ["OWNER", "USED", "QUOTA"],
    namespaces.map(({ name, used_bytes, quota_bytes }) => [
      name,
      formatBytes(used_bytes),
      formatQuota(quota_bytes),
    ]),
  );
}
