import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import type { Command } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import { jsonOption } from "../options/common.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printTable } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("list or remove what interrupted runs left behind, forkd 0.5's too")
    .option("-y, --yes", "remove what is listed, unless a process uses it")
    .addOption(jsonOption())
    .action(run);
  addVariables(command, "store");
  addExamples(command, "forkd cleanup", "forkd cleanup --yes");
}

async function run({ yes = false, json }: { yes?: boolean; json?: boolean }): Promise<void> {
  const store = await (await import("../../store/open-store.js")).openStore();
  const leftovers = (await import("../../store/legacy/leftovers.js")).findLeftovers(tmpdir());
  const pruned = await store.prune({ dryRun: !yes, kinds: ["scratch", "partial"] });
  if (yes)
    for (const { path, inUse } of leftovers) if (!inUse) await rm(path, { recursive: true, force: true });

  const items = [...leftovers, ...pruned.map((item) => ({ ...item, inUse: false }))];
  const bytes = items.reduce((sum, item) => sum + (item.inUse ? 0 : item.bytes), 0);
  if (json) {
    const listed = items.map(({ path, bytes, inUse }) => ({ path, bytes, in_use: inUse }));
    return printJson({ dry_run: !yes, bytes, items: listed });
  }
  if (items.length === 0) return printLine("Nothing to clean up");
  const state = yes ? "removed" : "unused";
  printTable(
    ["PATH", "SIZE", "STATE"],
    items.map(({ path, bytes, inUse }) => [path, formatBytes(bytes), inUse ? "in use, kept" : state]),
  );
  printLine(`\n${yes ? "Freed" : "`forkd cleanup --yes` would free"} ${formatBytes(bytes)}`);
}
