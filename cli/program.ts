import { readFileSync } from "node:fs";
import { Command } from "commander";
import { packagePath } from "../store/package-root.js";

/** A file in commands/ describes its command and sets its action. Heavy imports go inside the action. */
interface CommandModule {
  define(command: Command): void;
}

/** Command names under their help headings. Each is a file in commands/. */
const GROUPS: Record<string, string[]> = {
  "Make and run snapshots:": [
    "quickstart",
    "from-image",
    "snapshot-diff",
    "build",
    "fork",
    "run",
    "parent",
    "bench",
    "doctor",
  ],
  "Keep sandboxes running:": [
    "serve",
    "spawn",
    "ls",
    "exec",
    "eval",
    "cp",
    "ping",
    "snapshot",
    "kill",
    "workspace",
    "mcp",
  ],
  "Share them:": ["push", "pull", "pack", "unpack", "search", "login", "logout"],
  "Keep them safe:": ["scan", "sign", "trust", "keys"],
  "Manage the local store:": [
    "images",
    "snapshot-info",
    "import",
    "export",
    "tag",
    "rmi",
    "snapshot-compact",
    "prune",
    "cleanup",
    "verify",
    "where",
  ],
  "Run a hub:": ["hub"],
  "Set up your shell:": ["completion"],
};

/** Loads only the command named `wanted`, to start quickly, or all of them if there is no such command. */
export async function buildProgram(wanted?: string): Promise<Command> {
  const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string };
  const program = new Command("forkd")
    .description("Bake, share and fork warmed-up microVM snapshots.")
    .version(version)
    .enablePositionalOptions()
    .exitOverride();
  const isKnown = Object.values(GROUPS).some((names) => wanted !== undefined && names.includes(wanted));
  for (const [heading, names] of Object.entries(GROUPS)) {
    for (const name of names) {
      if (isKnown && name !== wanted) continue;
      const { define }: CommandModule = await import(`./commands/${name}.js`);
      define(program.command(name).helpGroup(heading));
    }
  }
  return program;
}
