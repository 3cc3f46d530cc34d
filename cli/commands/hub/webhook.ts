import { type Command, InvalidArgumentError, Option } from "commander";
import type { Delivery, IssuedWebhook, Webhook, WebhookEvent } from "../../../schemas/hub-api.js";
import { integerIn } from "../../options/common.js";
import { printLine, printTable } from "../../terminal/output.js";
import { addSubcommandExamples, type HubFlags, operate, withHubFlags } from "./shared.js";

type Flags = HubFlags & { events?: WebhookEvent[]; url?: string; enable?: boolean; disable?: boolean };

export function define(command: Command): void {
  command.description("notify other services of pushes, deletions and signatures");
  const eventsOption = (note = "") =>
    new Option("--events <list>", `any of push,delete,sign${note}`).argParser(parseEvents);

  withHubFlags(command.command("add <repositories> <url>").alias("create"))
    .description("add a webhook for a name, a pattern such as team/*, or *, and print its secret this once")
    .addOption(eventsOption(" (default: all)"))
    .action((repositories: string, url: string, flags: Flags) =>
      operate(
        flags,
        (s, hub) => s.createWebhook(hub, s.OPERATOR, { repositories, url, events: flags.events }),
        printSecret,
      ),
    );

  withHubFlags(command.command("list").alias("ls"))
    .description("list the webhooks")
    .action((flags: Flags) =>
      operate(
        flags,
        (s, hub) => s.listWebhooks(hub, s.OPERATOR),
        ({ webhooks }) => printWebhooks(webhooks),
      ),
    );

  withHubFlags(command.command("set <id>"))
    .description("change a webhook")
    .option("--url <url>", "where to send events")
    .addOption(eventsOption())
    .addOption(new Option("--enable", "send events again").conflicts("disable"))
    .option("--disable", "send nothing, and give up on what is pending")
    .action((id: string, flags: Flags) => {
      const change = { url: flags.url, events: flags.events, enabled: flags.disable ? false : flags.enable };
      return operate(
        flags,
        (s, hub) => s.changeWebhook(hub, s.OPERATOR, id.trim(), change),
        (webhook) => printWebhooks([webhook]),
      );
    });

  withHubFlags(command.command("remove <id>").alias("rm"))
    .description("remove a webhook and its deliveries")
    .action((id: string, flags: Flags) =>
      operate(
        flags,
        (s, hub) => s.deleteWebhook(hub, s.OPERATOR, id.trim()),
        () => printLine(`Removed ${id}`),
      ),
    );

  withHubFlags(command.command("ping <id>"))
    .description("send a test event")
    .action((id: string, flags: Flags) =>
      operate(flags, (s, hub) => s.pingWebhook(hub, s.OPERATOR, id.trim()), printQueued),
    );

  withHubFlags(command.command("deliveries <id>"))
    .description("list a webhook's deliveries, newest first")
    .option("--limit <count>", "how many", integerIn(1, 100), 20)
    .option("--cursor <cursor>", "the next_cursor of the page before, from --json")
    .action((id: string, flags: HubFlags & { limit: number; cursor?: string }) =>
      operate(
        flags,
        (s, hub) =>
          s.listDeliveries(hub, s.OPERATOR, id.trim(), { limit: flags.limit, cursor: flags.cursor }),
        ({ deliveries }) => printDeliveries(deliveries),
      ),
    );

  withHubFlags(command.command("retry <id> <delivery>"))
    .description("send a delivery again")
    .action((id: string, delivery: string, flags: Flags) =>
      operate(flags, (s, hub) => s.redeliver(hub, s.OPERATOR, id.trim(), delivery.trim()), printQueued),
    );

  const id = "3f9c2a71d04be658";
  addSubcommandExamples(command, {
    add: "'research/*' https://ci.example.com/forkd --events push,sign",
    set: `${id} --disable`,
    remove: id,
    ping: id,
    deliveries: id,
    retry: `${id} msg_5b1e0c9a47d2f8e3a6c04b71`,
  });
}

/** Lists from several options add up. */
function parseEvents(typed: string, earlier: WebhookEvent[] = []): WebhookEvent[] {
  const events = typed.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (events.length > 0 && events.every((event) => ["push", "delete", "sign"].includes(event)))
    return [...new Set([...earlier, ...(events as WebhookEvent[])])];
  throw new InvalidArgumentError("Give any of push, delete and sign, with commas between them.");
}

/** The secret is alone on stdout, for `$(…)`. */
function printSecret({ secret, webhook: { id, url } }: IssuedWebhook): void {
  process.stderr.write(`Added the webhook ${id}. Its secret cannot be shown again.\n`);
  process.stderr.write(`The hub sends it only if it is served with --webhook-allow ${new URL(url).host}.\n`);
  printLine(secret);
}

function printQueued({ id }: Delivery): void {
  printLine(
    `Queued ${id}. The running hub sends it, and \`forkd hub webhook deliveries\` shows how that went.`,
  );
}

function printWebhooks(webhooks: Webhook[]): void {
  printTable(
    ["ID", "REPOSITORIES", "EVENTS", "STATE", "URL"],
    webhooks.map(({ id, repositories, events, enabled, url }) => [
      id,
      repositories,
      events.join(","),
      enabled ? "enabled" : "disabled",
      url,
    ]),
  );
}

function printDeliveries(deliveries: Delivery[]): void {
  printTable(
    ["ID", "TIME", "EVENT", "REPOSITORY", "STATE", "ATTEMPTS", "LAST RESULT"],
    deliveries.map(({ id, payload: { timestamp, type, data }, state, attempts }) => {
      const last = attempts.at(-1);
      const result = last?.error ?? String(last?.status ?? "-");
      return [id, timestamp, type, data.repository ?? "-", state, String(attempts.length), result];
    }),
  );
}
