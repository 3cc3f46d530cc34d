import { type Command, Option } from "commander";
import type { Access, IssuedToken, TokenList } from "../../../schemas/hub-api.js";
import { parseDuration } from "../../options/quantities.js";
import { printLine, printTable } from "../../terminal/output.js";
import { addSubcommandExamples, type HubFlags, operate, withHubFlags } from "./shared.js";

type Flags = HubFlags & {
  user: string;
  name?: string;
  scope: Access;
  repository?: string[];
  expires?: number;
};

export function define(command: Command): void {
  command.description("make, list and revoke tokens");
  const userOption = () => new Option("--user <name>", "the user whose tokens these are").default("admin");

  withHubFlags(command.command("create").alias("add"))
    .description("make a token, and print it this once")
    .addOption(userOption())
    .option("--name <text>", "what it is for")
    .addOption(
      new Option(
        "--scope <scope>",
        "read pulls, write also pushes, and admin also changes settings, each only where its user may",
      )
        .choices(["read", "write", "admin"])
        .default("write"),
    )
    .option(
      "--repository <name>",
      "confine it to a name, or a pattern such as team/*; repeatable",
      (name, names: string[] = []) => [...names, name],
    )
    .option("--expires <time>", "its lifetime, such as 12h or 90d (default: never)", parseDuration)
    .action((flags: Flags) => {
      const { user, name, scope, repository: repositories, expires } = flags;
      const expires_in_seconds = expires === undefined ? null : Math.ceil(expires / 1000);
      const token = { user, name, scope, repositories, expires_in_seconds };
      return operate(flags, (s, hub) => s.createToken(hub, s.OPERATOR, token), printSecret);
    });

  withHubFlags(command.command("list").alias("ls"))
    .description("list a user's tokens")
    .addOption(userOption())
    .action((flags: Flags) =>
      operate(flags, (s, hub) => s.listTokens(hub, s.OPERATOR, { user: flags.user }), printTokens),
    );

  withHubFlags(command.command("revoke <id>"))
    .description("revoke a token, at once on every replica")
    .action((id: string, flags: HubFlags) =>
      operate(
        flags,
        (s, hub) => s.revokeToken(hub, s.OPERATOR, id.trim()),
        () => printLine(`Revoked ${id}`),
      ),
    );

  addSubcommandExamples(command, {
    create: "--user alice --scope read --repository 'research/*' --expires 90d",
    list: "--user alice",
    revoke: "3f9c2a71d04be658",
  });
}

/** The secret is alone on stdout, for `$(…)`. */
function printSecret({ secret, token }: IssuedToken): void {
  process.stderr.write(`Made the token ${token.id} for ${token.user}. It cannot be shown again.\n`);
  printLine(secret);
}

function printTokens({ tokens }: TokenList): void {
  printTable(
    ["ID", "NAME", "SCOPE", "REPOSITORIES", "EXPIRES", "LAST USED"],
    tokens.map((token) => [
      token.id,
      token.name,
      token.scope,
      token.repositories?.join(",") ?? "all",
      token.expires_at ?? "never",
      token.last_used_at ?? "never",
    ]),
  );
}
