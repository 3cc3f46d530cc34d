import { type Command, Option } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { Search } from "../../store/transfer/search.js";
import { hubOption, integerIn, jsonOption } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printTable } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

export function define(command: Command): void {
  command
    .description("find snapshots on a hub")
    .argument("[words...]", "each must be in the name, description or a recipe, or name a package")
    .option("--package <name[=version]>", "only those with this Debian, Python or npm package")
    .option("--owner <name>", "only those of this user or organisation")
    .option("--arch <name>", "only those for this architecture")
    .addOption(
      new Option("--sort <order>", "the order of the results")
        .choices(["pulls", "updated", "name"])
        .default("pulls"),
    )
    .option("--limit <count>", "how many to list", integerIn(1, 100_000), 25)
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addNotes(command, "Private repositories are listed only if you have logged in and may read them.");
  addVariables(command, "hub");
  addExamples(
    command,
    "forkd search pandas",
    "forkd search --package numpy=1.24",
    "forkd search --owner demo --sort updated",
  );
}

async function run(
  words: string[],
  { hub, json, ...filters }: Search & { hub?: string; json?: boolean },
): Promise<void> {
  const { search } = await import("../../store/transfer/search.js");
  const { repositories, hasMore } = await search(
    { ...filters, q: words.join(" ") },
    { hub, onProgress: showProgress() },
  );
  if (json) return printJson({ repositories, has_more: hasMore });
  if (repositories.length === 0) {
    process.stderr.write("Nothing found. Private repositories are listed only after `forkd login`.\n");
    return;
  }
  const hasPackages = repositories.some(({ packages }) => packages);
  printTable(
    ["NAME", "SIZE", "PULLS", "VISIBILITY", "UPDATED", "DESCRIPTION", ...(hasPackages ? ["PACKAGES"] : [])],
    repositories.map(({ name, latest, pulls, visibility, updated_at, description, packages = [] }) => [
      latest && latest.name !== "latest" ? `${name}:${latest.name}` : name,
      latest ? formatBytes(latest.bytes) : "-",
      String(pulls),
      visibility,
      updated_at.slice(0, 10),
      description,
      packages.map((found) => `${found.name} ${found.version} in ${found.tag}`).join(", "),
    ]),
  );
  if (hasMore) process.stderr.write("There are more: raise --limit, or add words.\n");
}
