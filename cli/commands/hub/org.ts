import { type Command, Option } from "commander";
import type { Access } from "../../../schemas/hub-api.js";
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

export function define(command: Command): void {
  command.description("add, change and remove organisations and their members");

  withHubFlags(command.command("add <name>").alias("create"))
    .description("add an organisation, which owns the repositories under that name")
    .addOption(quotaOption())
    .addOption(adoptOption())
    .action((name: string, flags: AccountFlags) =>
      operate(
        { ...flags, create: true },
        (s, hub) =>
          s.createAccount(hub, s.OPERATOR, {
            name,
            kind: "organisation",
            quota_bytes: quotaOf(flags),
            adopt: flags.adopt,
          }),
        (account) => printLine(`Added the organisation ${account.name}`),
      ),
    );

  withHubFlags(command.command("set <name>"))
    .description("change an organisation's quota")
    .addOption(quotaOption().makeOptionMandatory())
    .action((name: string, flags: AccountFlags) =>
      operateOnAccount(
        { name, kind: "organisation" },
        flags,
        (s, hub) => s.changeAccount(hub, s.OPERATOR, name, { quota_bytes: quotaOf(flags) }),
        (account) => printAccounts([account]),
      ),
    );

  withHubFlags(command.command("add-member <organisation> <user>"))
    .description("add a member, or change their role")
    .addOption(
      new Option("--role <role>", "what they may do").choices(["read", "write", "admin"]).default("write"),
    )
    .action((organisation: string, user: string, flags: HubFlags & { role: Access }) =>
      operate(
        flags,
        (s, hub) => s.setMember(hub, s.OPERATOR, { organisation, user }, { role: flags.role }),
        () => printLine(`${user} has the role ${flags.role} in ${organisation}`),
      ),
    );

  withHubFlags(command.command("remove-member <organisation> <user>"))
    .description("remove a member")
    .action((organisation: string, user: string, flags: HubFlags) =>
      operate(
        flags,
        (s, hub) => s.setMember(hub, s.OPERATOR, { organisation, user }, null),
        () => printLine(`${user} is not a member of ${organisation} now`),
      ),
    );

  addAccountCommands(command, "organisation");
  addSubcommandExamples(command, {
    add: "research --quota 500GiB",
    set: "research --quota none",
    "add-member": "research alice --role admin",
    "remove-member": "research alice",
    show: "research",
    remove: "research",
  });
}
