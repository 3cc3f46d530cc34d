import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";

const OWN_NETWORK = "every guest has a network of its own";
const NO_DAEMON = "this command needs no daemon";

/** forkd 0.5's flags that mean nothing here, and why that does no harm. */
const IGNORED = {
  "--daemon-url <url>": NO_DAEMON,
  "--daemon-token <token>": NO_DAEMON,
  "--tap <name>": OWN_NETWORK,
  "--per-child-netns [boolean]": OWN_NETWORK,
  "--boot-wait-secs <seconds>": "forkd waits until the guest answers",
  "--cache <dir>": "the store keeps an image once, and FORKD_CACHE its layers",
  "--keep-workdir": "there is no work folder, and errors show the guest's console",
  "--rw": "every guest can write to a disk of its own",
  "--snapshot-root <dir>": "snapshots are in the store, which FORKD_HOME names",
  "--prewarm-scratch-dir <dir>": "nothing has to be warmed",
  "--prewarm": "nothing has to be warmed",
  "--live-fork": "every child can be branched live",
  "--hugepages": "children share their memory in 4 KiB pages",
};

type FlagName<Flags> = Flags extends `${infer Name} ${string}` ? Name : Flags;

/** Lets forkd 0.5's scripts keep these flags. Each that is used gets a one-line notice. */
export function ignoreLegacyFlags(command: Command, ...names: FlagName<keyof typeof IGNORED>[]): Command {
  for (const [flags, reason] of Object.entries(IGNORED)) {
    const option = new Option(flags).hideHelp();
    if (!names.some((name) => name === option.long)) continue;
    command.addOption(option).hook("preAction", () => {
      if (command.getOptionValue(option.attributeName()) === undefined) return;
      process.stderr.write(`${option.long} is ignored: ${reason}.\n`);
    });
  }
  return command;
}

/** For a flag of forkd 0.5 or of Docker that cannot be ignored without changing the result. */
export function refuseLegacyFlag(command: Command, flags: string, hint: string): Command {
  const option = new Option(flags).hideHelp();
  return command.addOption(option).hook("preAction", () => {
    if (command.getOptionValue(option.attributeName()) === undefined) return;
    throw new ForkdError("FORKD_USAGE", `${option.long} is not supported`, { hint });
  });
}

/** As forkd 0.5 turns an image's name into a file's or a tag's. */
export function slug(text: string): string {
  return text.replace(/[^A-Za-z0-9]/g, "-").replace(/^-+|-+$/g, "");
}

/** forkd 0.5 reached a guest by its network address. */
export function refuseGuestAddress(command: Command): Command {
  const hint = "Name the sandbox by its id, as `forkd ls` lists it.";
  return refuseLegacyFlag(refuseLegacyFlag(command, "--target <address>", hint), "--child <netns>", hint);
}
