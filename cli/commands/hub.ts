import type { Command } from "commander";
import { addNotes } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";
import * as backup from "./hub/backup.js";
import * as gc from "./hub/gc.js";
import * as org from "./hub/org.js";
import * as repository from "./hub/repository.js";
import * as serve from "./hub/serve.js";
import * as tag from "./hub/tag.js";
import * as token from "./hub/token.js";
import * as usage from "./hub/usage.js";
import * as user from "./hub/user.js";
import * as verify from "./hub/verify.js";
import * as webhook from "./hub/webhook.js";

export function define(command: Command): void {
  command.description("serve a hub, and manage its accounts and storage");
  const subcommands = { serve, gc, verify, usage, backup, user, org, token, repository, tag, webhook };
  for (const [name, subcommand] of Object.entries(subcommands)) subcommand.define(command.command(name));
  addNotes(
    command,
    "A hub is an OCI registry with accounts, search and a web site, and needs no KVM. All commands but serve work directly on its database, whether or not it is running, so give them the same --data, --storage and --database.",
  );
  addExamples(command, "forkd hub serve --data ./hub", "forkd hub gc --data ./hub --dry-run");
}
