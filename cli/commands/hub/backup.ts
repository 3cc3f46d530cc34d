import { resolve } from "node:path";
import type { Command } from "commander";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { addNotes } from "../../terminal/help.js";
import { addExamples, printLine } from "../../terminal/output.js";
import { type HubFlags, operate, withHubFlags } from "./shared.js";

export function define(command: Command): void {
  withHubFlags(command)
    .description("copy the SQLite database, while the hub keeps running")
    .argument("<file>", "a new file")
    .action((file: string, flags: HubFlags) =>
      operate(
        flags,
        async (s, hub) => ({ path: resolve(file), size_bytes: await s.backUpDatabase(hub, resolve(file)) }),
        ({ path, size_bytes }) =>
          printLine(`Wrote ${path} (${formatBytes(size_bytes)}). Copy the storage before the next gc.`),
      ),
    );
  addNotes(command, "Copy the storage afterwards, before the next gc. For PostgreSQL, use pg_dump.");
  addExamples(command, "forkd hub backup /backup/hub.db --data /var/lib/forkd-hub");
}
