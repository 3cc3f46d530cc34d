import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { isLocalTag, parseReference } from "../../schemas/reference.js";
import type { Controller } from "../../sdk/typescript/index.js";
import type { Store } from "../../store/open-store.js";
import { connect } from "./connect.js";
import { addDaemonOptions, type DaemonFlags } from "./options.js";

export interface StoreFlags extends DaemonFlags {
  daemon?: boolean;
  hub?: string;
}

/** Flags that mean something only here, and what to do instead. */
const LOCAL_ONLY = {
  hub: "The daemon has its own hub. To reach another, put its host in the reference.",
  identity: "The daemon decrypts with its own identity: set FORKD_IDENTITY where it runs.",
};

/**
 * The flags of a command that acts on the local store, or with --daemon on the daemon's. One that uses the daemon
 * either way `isQuiet` about its address.
 */
export function addStoreOptions(command: Command, { isQuiet = false } = {}): Command {
  const isTyped = (name: string): boolean => command.getOptionValueSource(name) === "cli";
  command.addOption(
    new Option("--daemon", "act on the store of the daemon at FORKD_URL, which uses its own hub and keys"),
  );
  return addDaemonOptions(command).hook("preAction", () => {
    if (command.opts().daemon) {
      for (const [name, hint] of Object.entries(LOCAL_ONLY))
        if (isTyped(name)) throw notWithDaemon(`--${name}`, hint);
      return;
    }
    const cause =
      (isTyped("daemonUrl") && "--daemon-url is ignored") ||
      (isTyped("daemonToken") && "--daemon-token is ignored") ||
      (process.env.FORKD_URL && "FORKD_URL is not used");
    if (cause && !isQuiet)
      process.stderr.write(`${cause}: this acts on the local store. Add --daemon for the daemon's.\n`);
  });
}

export function notWithDaemon(flag: string, hint: string): ForkdError {
  return new ForkdError("FORKD_USAGE", `${flag} cannot be used with --daemon`, { hint });
}

/** Refuses what can be no tag or reference, as a store would, before it is put in a route. */
export function snapshotName(typed: string): string {
  if (!isLocalTag(typed.trim())) parseReference(typed);
  return typed.trim();
}

/** Does the work on the store that the flags name. The daemon's needs no native code here. */
export async function onStore<T>(
  flags: StoreFlags,
  { local, daemon }: { local(store: Store): Promise<T>; daemon(daemon: Controller): Promise<T> },
): Promise<T> {
  if (flags.daemon) return daemon(await connect(flags));
  return local(await (await import("../../store/open-store.js")).openStore());
}
