import { type Command, Option } from "commander";
import { DAEMON_DEFAULTS } from "../../schemas/daemon-defaults.js";
import { jsonOption } from "../options/common.js";

export interface DaemonFlags {
  daemonUrl: string;
  daemonToken?: string;
  json?: boolean;
}

/** The flags of every command that talks to the daemon. */
export function addDaemonOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--daemon-url <url>", "the daemon's address")
        .default(`http://${DAEMON_DEFAULTS.bind}`)
        .env("FORKD_URL"),
    )
    .addOption(new Option("--daemon-token <token>", "the daemon's token").env("FORKD_TOKEN"))
    .addOption(jsonOption());
}
