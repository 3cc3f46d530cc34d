import { type Command, Option } from "commander";
import type { Hub } from "../../../hub/hub.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { Account, AccountDetail } from "../../../schemas/hub-api.js";
import { parseSize } from "../../options/quantities.js";
import { printLine, printTable } from "../../terminal/output.js";
import { type HubFlags, operate, type Services, withHubFlags } from "./shared.js";

export interface AccountFlags extends HubFlags {
  adopt?: boolean;
  quota?: number | "none";
}

export function adoptOption(): Option {
  return new Option("--adopt", "hand over the repositories that admins have made under this name");
}

export function quotaOption(): Option {
  return new Option(
    "--quota <size>",
    "the most that its repositories may hold, such as 50GiB, or none",
  ).argParser((typed) => (typed === "none" ? typed : parseSize(typed)));
}

export function quotaOf({ quota }: AccountFlags): number | null | undefined {
  return quota === "none" ? null : quota;
}

export function formatQuota(bytes: number | null): string {
  return bytes === null ? "none" : formatBytes(bytes);
}

/** Users and organisations share their names, and `forkd hub org remove` must not take a user. */
export function operateOnAccount<T>(
  { name, kind }: Pick<Account, "name" | "kind">,
  flags: HubFlags,
  work: (services: Services, hub: Hub) => Promise<T>,
  print: (result: T) => void,
): Promise<void> {
  const checkedWork: typeof work = async (s, hub) => {
    await s.findAccount(hub.db.read, name.trim().toLowerCase(), kind);
    return work(s, hub);
  };
  return operate(flags, checkedWork, print);
}

/** The subcommands that users and organisations have alike. */
export function addAccountCommands(command: Command, kind: Account["kind"]): void {
  withHubFlags(command.command("list").alias("ls"))
    .description(`list the ${kind}s`)
    .action((flags: HubFlags) =>
      operate(
        flags,
        async (s, hub) => {
          const accounts: Account[] = [];
          for (let cursor: string | null = ""; cursor !== null; ) {
            const page = await s.listAccounts(hub, s.OPERATOR, { kind, limit: 100, cursor });
            accounts.push(...page.accounts);
            cursor = page.next_cursor;
          }
          return { accounts };
        },
        ({ accounts }) => printAccounts(accounts),
      ),
    );

  withHubFlags(command.command("show <name>"))
    .description("show the quota, the use and any members")
    .action((name: string, flags: HubFlags) =>
      operateOnAccount({ name, kind }, flags, (s, hub) => s.getAccount(hub, s.OPERATOR, name), printDetail),
    );

  withHubFlags(command.command("remove <name>").alias("rm"))
    .description("remove an account that owns no repository")
    .action((name: string, flags: HubFlags) =>
      operateOnAccount(
        { name, kind },
        flags,
        (s, hub) => s.deleteAccount(hub, s.OPERATOR, name),
        () => printLine(`Removed ${name}`),
      ),
    );
}

export function printAccounts(accounts: Account[]): void {
  printTable(
    ["NAME", "ADMIN", "QUOTA", "CREATED"],
    accounts.map(({ name, admin, quota_bytes, created_at }) => [
      name,
      admin ? "yes" : "no",
      formatQuota(quota_bytes),
      created_at.slice(0, 10),
    ]),
  );
}

function printDetail({ name, used_bytes, quota_bytes, members }: AccountDetail): void {
  printLine(`${name} uses ${formatBytes(used_bytes)}; quota: ${formatQuota(quota_bytes)}`);
  if (members.length === 0) return;
  printTable(
    ["MEMBER", "ROLE"],
    members.map(({ user, role }) => [user, role]),
  );
}
