import { type Command, Option } from "commander";

/** forkd 0.5 sent some store commands to its daemon. Its scripts keep their flags; here they do nothing. */
export function acceptDaemonFlags(command: Command): Command {
  return command
    .addOption(new Option("--daemon-url <url>").hideHelp())
    .addOption(new Option("--daemon-token <token>").hideHelp())
    .hook("preAction", () => {
      const { daemonUrl, daemonToken } = command.opts();
      if (daemonUrl === undefined && daemonToken === undefined) return;
      process.stderr.write(
        `${command.name()} works on the local store, so --daemon-url and --daemon-token are ignored.\n`,
      );
    });
}
