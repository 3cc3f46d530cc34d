import type { Command } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { PrunedItem } from "../../store/local/prune.js";
import { jsonOption } from "../options/common.js";
import { parseDuration, parseSize } from "../options/quantities.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printTable } from "../terminal/output.js";

const KINDS: Record<PrunedItem["kind"], string> = {
  partial: "unfinished downloads",
  scratch: "leftovers of ended processes",
  blob: "blobs that no tag needs",
  hashes: "page hashes that no tag needs",
  restored: "restored snapshots not in use",
};

interface Flags {
  dryRun?: boolean;
  keepRestored?: boolean;
  cacheSize?: number;
  olderThan?: number;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("free space, without removing any tag")
    .option("--dry-run", "only show what would be removed")
    .option("--keep-restored", "keep the restored files of tagged snapshots")
    .option("--cache-size <size>", "keep the most recently used restored files, up to this size", parseSize)
    .option(
      "--older-than <time>",
      "remove only what has not been used for this long, such as 12h or 7d",
      parseDuration,
    )
    .addOption(jsonOption())
    .action(run);
  addNotes(
    command,
    "It removes unfinished downloads, leftovers of ended processes, data that no tag needs, and the cache of restored (unpacked) snapshots. No tag is removed, and the next fork restores its snapshot again. With both --cache-size and --older-than, a restored file is removed if either says so.",
  );
  addVariables(command, "store");
  addExamples(
    command,
    "forkd prune --dry-run",
    "forkd prune --cache-size 20GiB",
    "forkd prune --older-than 7d",
  );
}

async function run({ dryRun = false, keepRestored, cacheSize, olderThan, json }: Flags): Promise<void> {
  const store = await (await import("../../store/open-store.js")).openStore();
  const items = await store.prune({ dryRun, keepRestored, cacheBytes: cacheSize, olderThanMs: olderThan });
  if (json) return printJson({ dry_run: dryRun, bytes: total(items), items });
  if (items.length === 0) return printLine("Nothing to remove");
  const rows = Object.entries(KINDS).flatMap(([kind, title]) => {
    const found = items.filter((item) => item.kind === kind);
    return found.length > 0 ? [[title, String(found.length), formatBytes(total(found))]] : [];
  });
  printTable(["WHAT", "COUNT", "SIZE"], rows);
  printLine(`\n${dryRun ? "Would free" : "Freed"} ${formatBytes(total(items))}`);
}

function total(items: PrunedItem[]): number {
  return items.reduce((sum, { bytes }) => sum + bytes, 0);
}
