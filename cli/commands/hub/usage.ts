import type { Command } from "commander";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { StorageFigures } from "../../../schemas/hub-api.js";
import { addExamples, printLine, printTable } from "../../terminal/output.js";
import { formatQuota } from "./accounts.js";
import { type HubFlags, operate, withHubFlags } from "./shared.js";

export function define(command: Command): void {
  withHubFlags(command)
    .description(
      "show the snapshots' total size, the space that they really take, and the largest namespaces",
    )
    .action((flags: HubFlags) => operate(flags, (s, hub) => s.getStorageFigures(hub, s.OPERATOR), print));
  addExamples(command, "forkd hub usage --data /var/lib/forkd-hub");
}

function print(figures: StorageFigures): void {
  const { repositories, tags, blobs, damaged_blobs, namespaces } = figures;
  printLine(`Repositories: ${repositories}, tags: ${tags}, blobs: ${blobs}, damaged: ${damaged_blobs}`);
  const sizes = {
    Logical: figures.logical_bytes,
    stored: figures.stored_bytes,
    uploading: figures.upload_bytes,
  };
  printLine(
    Object.entries(sizes)
      .map(([name, bytes]) => `${name}: ${formatBytes(bytes)}`)
      .join(", "),
  );
  printTable(
    ["NAMESPACE", "USED", "QUOTA"],
    namespaces.map(({ name, used_bytes, quota_bytes }) => [
      name,
      formatBytes(used_bytes),
      formatQuota(quota_bytes),
    ]),
  );
}
