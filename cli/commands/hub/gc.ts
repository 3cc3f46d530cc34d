import type { Command } from "commander";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { HUB_DEFAULTS, KEEP_ALL } from "../../../schemas/hub-defaults.js";
import { integerIn } from "../../options/common.js";
import { parseDuration } from "../../options/quantities.js";
import { addNotes } from "../../terminal/help.js";
import { addExamples, printJson, printLine } from "../../terminal/output.js";
import { type HubFlags, locationOf, withHubFlags } from "./shared.js";

type Flags = HubFlags & { grace?: number; dryRun?: boolean; keepLast?: number; keepUntagged?: boolean };

export function define(command: Command): void {
  const grace = `${HUB_DEFAULTS.graceMs / 3_600_000}h`;
  withHubFlags(command)
    .description("remove data that no tag needs; the hub can keep running")
    .option(
      "--grace <time>",
      `keep what was uploaded or untagged this recently (default: ${grace})`,
      parseDuration,
    )
    .option("--dry-run", "only report what would be removed")
    .option(
      "--keep-last <count>",
      "remove all but the newest tags of each repository that has no rule of its own",
      integerIn(1, KEEP_ALL),
    )
    .option("--keep-untagged", "keep manifests whose tags have moved or gone")
    .action(async (flags: Flags) => {
      const { collectHub } = await import("../../../hub/index.js");
      const report = await collectHub(locationOf(flags), { ...flags, graceMs: flags.grace });
      const { dry_run, tags, freed_bytes, warning, ...counts } = report;
      if (warning) process.stderr.write(`Warning: ${warning}\n`);
      if (flags.json) return printJson(report);
      for (const tag of tags) printLine(`${dry_run ? "Would remove" : "Removed"} ${tag}`);
      const parts = Object.entries({ tags: tags.length, ...counts })
        .filter(([, count]) => count > 0)
        .map(([name, count]) => `${count} ${name.replace("_", " ").slice(0, count === 1 ? -1 : undefined)}`);
      const verb = dry_run ? "Would free" : "Freed";
      printLine(
        parts.length > 0 ? `${verb} ${formatBytes(freed_bytes)}: ${parts.join(", ")}` : "Nothing to remove",
      );
    });
  addNotes(command, "Deleting a tag frees its space and its quota only once this has run.");
  addExamples(command, "forkd hub gc --dry-run", "forkd hub gc --grace 24h --keep-last 10");
}
