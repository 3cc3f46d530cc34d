import { createReadStream } from "node:fs";
import { type Command, Option } from "commander";
import type { Repository, RepositorySummary, Visibility } from "../../../schemas/hub-api.js";
import { KEEP_ALL } from "../../../schemas/hub-defaults.js";
import { unscannedWarning } from "../../../schemas/scan.js";
import { integerIn } from "../../options/common.js";
import { readText } from "../../options/read-text.js";
import { printLine, printTable } from "../../terminal/output.js";
import { addSubcommandExamples, type HubFlags, operate, withHubFlags } from "./shared.js";

interface Flags extends HubFlags {
  visibility?: Visibility;
  description?: string;
  readme?: string;
  immutableTags?: boolean;
  keepLast?: number | "default";
}

const MAX_README_BYTES = 1 << 20;

export function define(command: Command): void {
  command.alias("repo").description("list, show, change and remove repositories");
  withHubFlags(command.command("list").alias("ls"))
    .description("list the repositories, private ones too")
    .option("--owner <name>", "only those of this user or organisation")
    .action(({ owner, ...flags }: HubFlags & { owner?: string }) =>
      operate(
        flags,
        async (s, hub) => {
          const repositories: RepositorySummary[] = [];
          for (let cursor: string | null = ""; cursor !== null; ) {
            const page = await s.searchRepositories(hub, s.OPERATOR, {
              owner,
              sort: "name",
              limit: 100,
              cursor,
            });
            repositories.push(...page.repositories);
            cursor = page.next_cursor;
          }
          return { repositories };
        },
        ({ repositories }) =>
          printTable(
            ["NAME", "VISIBILITY", "PULLS", "UPDATED"],
            repositories.map(({ name, visibility, pulls, updated_at }) => [
              name,
              visibility,
              String(pulls),
              updated_at.slice(0, 10),
            ]),
          ),
      ),
    );

  withHubFlags(command.command("show <name>"))
    .description("show a repository's settings")
    .action((name: string, flags: HubFlags) =>
      operate(flags, (s, hub) => s.getRepository(hub, s.OPERATOR, fold(name)), print),
    );

  withHubFlags(command.command("set <name>"))
    .description("change a repository's settings, making it if it is missing")
    .addOption(new Option("--visibility <who>", "who may read it").choices(["private", "public"]))
    .option("--description <text>", "one line, which search reads")
    .option("--readme <file>", "Markdown for its page")
    .option("--immutable-tags", "let no tag move or be deleted")
    .option("--no-immutable-tags", "let tags move and be deleted again")
    .option(
      "--keep-last <count>",
      "how many of the newest tags gc keeps: a number, all, or default to follow gc's --keep-last",
      parseKeepLast,
    )
    .action(async (name: string, flags: Flags) => {
      const change = {
        visibility: flags.visibility,
        description: flags.description,
        readme:
          flags.readme && (await readText(createReadStream(flags.readme), flags.readme, MAX_README_BYTES)),
        immutable_tags: flags.immutableTags,
        keep_last: flags.keepLast === "default" ? null : flags.keepLast,
      };
      const warn = (repository: Repository): Repository => {
        const warning = flags.visibility === "public" && unscannedWarning(repository);
        if (warning) process.stderr.write(`Warning: ${warning}\n`);
        return repository;
      };
      await operate(
        flags,
        (s, hub) => s.changeRepository(hub, s.OPERATOR, fold(name), change).then(warn),
        print,
      );
    });

  withHubFlags(command.command("remove <name>").alias("rm"))
    .description("delete a repository and all its tags")
    .action((name: string, flags: HubFlags) =>
      operate(
        flags,
        (s, hub) => s.deleteRepository(hub, s.OPERATOR, fold(name)),
        () => printLine(`Removed ${name}. \`forkd hub gc\` frees its blobs.`),
      ),
    );

  addSubcommandExamples(command, {
    list: "--owner demo",
    show: "demo/py-pandas",
    set: "demo/py-pandas --readme README.md --keep-last 10",
    remove: "demo/py-pandas",
  });
}

function parseKeepLast(typed: string): number | "default" {
  if (typed === "default") return typed;
  return typed === "all" ? KEEP_ALL : integerIn(1, KEEP_ALL)(typed);
}

function fold(name: string): string {
  return name.trim().toLowerCase();
}

function print({ name, visibility, description, pulls, immutable_tags, keep_last }: Repository): void {
  const kept = keep_last === KEEP_ALL ? "all" : (keep_last ?? "all, unless gc has --keep-last");
  printLine(`${name} (${visibility})${description && `: ${description}`}`);
  printLine(`Pulls: ${pulls}, immutable tags: ${immutable_tags ? "yes" : "no"}, tags kept: ${kept}`);
}
