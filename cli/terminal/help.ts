// What follows the options in a command's `--help`. The reference of the command line is generated from it too.
import type { Command } from "commander";

/** The variables that are no flag's own, by what a command does. `forkd environment` explains each. */
export const VARIABLES = {
  store: ["FORKD_HOME"],
  hub: [
    "FORKD_HUB_TOKEN",
    "FORKD_CA_FILE",
    "HTTPS_PROXY",
    "NO_PROXY",
    "FORKD_RETRIES",
    "FORKD_STALL_SECONDS",
  ],
  pull: ["FORKD_TRUST_POLICY", "FORKD_IDENTITY", "FORKD_PASSPHRASE"],
  push: ["FORKD_UPLOAD_CHUNK_MIB", "FORKD_ON_SECRET", "FORKD_PASSPHRASE"],
  lazy: ["FORKD_FETCH_TIMEOUT_SECONDS"],
  bake: ["FORKD_KERNEL", "FORKD_CACHE"],
  guests: [
    "FORKD_ROUTE",
    "FORKD_EMULATED_MEMORY_MIB",
    "FORKD_EMULATED_CPU",
    "FORKD_CGROUP",
    "FORKD_DNS",
    "FORKD_PRIVATE_RANGES",
  ],
  key: ["FORKD_KEY_PASSWORD"],
  trust: ["FORKD_TRUST_POLICY"],
  daemon: ["FORKD_CA_FILE"],
} as const;

type Activity = keyof typeof VARIABLES;

/** Paragraphs, which are wrapped to the terminal. */
export function addNotes(command: Command, ...paragraphs: string[]): Command {
  return command.addHelpText("after", () => {
    const width = Math.min(process.stdout.columns || 80, 120);
    return paragraphs.map((text) => `\n${command.createHelp().boxWrap(text, width)}`).join("\n");
  });
}

export function addVariables(command: Command, ...activities: Activity[]): Command {
  const names = new Set(activities.flatMap((activity) => VARIABLES[activity]));
  return addNotes(command, `Also reads ${[...names].join(", ")}: see \`forkd environment\`.`);
}
