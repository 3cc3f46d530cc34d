import type { Command } from "commander";
import { readText } from "../../options/read-text.js";
import { printLine } from "../../terminal/output.js";
import {
  type AccountFlags,
  addAccountCommands,
  adoptOption,
  operateOnAccount,
  printAccounts,
  quotaOf,
  quotaOption,
} from "./accounts.js";
import { addSubcommandExamples, type HubFlags, operate, withHubFlags } from "./shared.js";

type Flags = AccountFlags & { admin?: boolean; passwordStdin?: boolean };

const MAX_PASSWORD_BYTES = 8192;

export function define(command: Command): void {
  command.description("add, change and remove users");
  const withSettings = (subcommand: Command): Command =>
    withHubFlags(subcommand)
      .option("--password-stdin", "read a password from stdin; without one, only tokens work")
      .option("--admin", "let the user administer the whole hub")
      .addOption(quotaOption());

  withSettings(command.command("add <name>").alias("create"))
    .description("add a user, who owns the repositories under that name")
    .addOption(adoptOption())
    .action(async (name: string, flags: Flags) => {
      const account = { name, adopt: flags.adopt, ...(await settingsOf(flags)) };
      await operate(
        { ...flags, create: true },
        (s, hub) => s.createAccount(hub, s.OPERATOR, account),
        ({ name }) =>
          printLine(`Added the user ${name}. \`forkd hub token create --user ${name}\` makes a token.`),
      );
    });

  withSettings(command.command("set <name>"))
    .description("change a user's password, quota or rights")
    .option("--no-admin", "make the user an ordinary one again")
    .action(async (name: string, flags: Flags) => {
      const settings = await settingsOf(flags);
      await operateOnAccount(
        { name, kind: "user" },
        flags,
        (s, hub) => s.changeAccount(hub, s.OPERATOR, name, settings),
        (account) => printAccounts([account]),
      );
    });

  withHubFlags(command.command("lock <name>"))
    .description("remove a user's password and tokens and block their sign-on, but keep their repositories")
    .action((name: string, flags: HubFlags) =>
      operate(
        flags,
        (s, hub) => s.lockAccount(hub, s.OPERATOR, name),
        () => printLine(`${name} has no password and no token now`),
      ),
    );

  withHubFlags(command.command("unlock <name>"))
    .description("let a locked user sign on again")
    .action((name: string, flags: HubFlags) =>
      operateOnAccount(
        { name, kind: "user" },
        flags,
        (s, hub) => s.changeAccount(hub, s.OPERATOR, name, { locked: false }),
        () => printLine(`${name} is not barred from signing on now`),
      ),
    );

  addAccountCommands(command, "user");
  addSubcommandExamples(command, {
    add: "alice --password-stdin < password.txt",
    set: "alice --quota 50GiB",
    lock: "alice",
    unlock: "alice",
    show: "alice",
    remove: "alice",
  });
}

async function settingsOf(flags: Flags) {
  const typed = flags.passwordStdin
    ? await readText(process.stdin, "the password", MAX_PASSWORD_BYTES)
    : undefined;
  return { admin: flags.admin, quota_bytes: quotaOf(flags), password: typed?.replace(/[\r\n]+$/, "") };
}
