import { readFileSync } from "node:fs";
import { Command } from "commander";
import { packagePath } from "../store/package-root.js";

/** A file in commands/ describes its command and sets its action. Heavy imports go inside the action. */
interface CommandModule {
  /** `wholeProgram` loads every command. */
  define(command: Command, wholeProgram: () => Promise<Command>): void;
}

/** Commands under their help headings. */
const GROUPS: Record<string, Record<string, () => Promise<CommandModule>>> = {
  "Make and run snapshots:": {
    quickstart: () => import("./commands/quickstart.js"),
    "from-image": () => import("./commands/from-image.js"),
    "snapshot-diff": () => import("./commands/snapshot-diff.js"),
    build: () => import("./commands/build.js"),
    profile: () => import("./commands/profile.js"),
    fork: () => import("./commands/fork.js"),
    run: () => import("./commands/run.js"),
    parent: () => import("./commands/parent.js"),
    bench: () => import("./commands/bench.js"),
    doctor: () => import("./commands/doctor.js"),
  },
  "Keep sandboxes running:": {
    serve: () => import("./commands/serve.js"),
    spawn: () => import("./commands/spawn.js"),
    ls: () => import("./commands/ls.js"),
    exec: () => import("./commands/exec.js"),
    eval: () => import("./commands/eval.js"),
    cp: () => import("./commands/cp.js"),
    preview: () => import("./commands/preview.js"),
    network: () => import("./commands/network.js"),
    ping: () => import("./commands/ping.js"),
    snapshot: () => import("./commands/snapshot.js"),
    pause: () => import("./commands/pause.js"),
    resume: () => import("./commands/resume.js"),
    logs: () => import("./commands/logs.js"),
    stats: () => import("./commands/stats.js"),
    kill: () => import("./commands/kill.js"),
    workspace: () => import("./commands/workspace.js"),
    nodes: () => import("./commands/nodes.js"),
    drain: () => import("./commands/drain.js"),
    mcp: () => import("./commands/mcp.js"),
  },
  "Share them:": {
    push: () => import("./commands/push.js"),
    pull: () => import("./commands/pull.js"),
    pack: () => import("./commands/pack.js"),
    unpack: () => import("./commands/unpack.js"),
    search: () => import("./commands/search.js"),
    login: () => import("./commands/login.js"),
    logout: () => import("./commands/logout.js"),
    whoami: () => import("./commands/whoami.js"),
  },
  "Look inside them:": {
    files: () => import("./commands/files.js"),
    cat: () => import("./commands/cat.js"),
    diff: () => import("./commands/diff.js"),
  },
  "Scan, sign and encrypt them:": {
    scan: () => import("./commands/scan.js"),
    sign: () => import("./commands/sign.js"),
    trust: () => import("./commands/trust.js"),
    keys: () => import("./commands/keys.js"),
  },
  "Manage the local store:": {
    images: () => import("./commands/images.js"),
    "snapshot-info": () => import("./commands/snapshot-info.js"),
    inspect: () => import("./commands/inspect.js"),
    history: () => import("./commands/history.js"),
    import: () => import("./commands/import.js"),
    export: () => import("./commands/export.js"),
    tag: () => import("./commands/tag.js"),
    rmi: () => import("./commands/rmi.js"),
    "snapshot-compact": () => import("./commands/snapshot-compact.js"),
    prune: () => import("./commands/prune.js"),
    cleanup: () => import("./commands/cleanup.js"),
    verify: () => import("./commands/verify.js"),
    where: () => import("./commands/where.js"),
  },
  "Run a hub:": {
    hub: () => import("./commands/hub.js"),
  },
  "About forkd:": {
    environment: () => import("./commands/environment.js"),
    version: () => import("./commands/version.js"),
    completion: () => import("./commands/completion.js"),
  },
};

/** Docker's names for our commands. */
const ALIASES: Record<string, string> = { ls: "ps", kill: "rm" };

const OVERVIEW = [
  "A snapshot is a stopped VM: its memory, disk and CPU state. It is a chain of links, and each link holds what one step changed. A child is a VM forked from a snapshot. A sandbox is a child that the daemon keeps running.",
  "A snapshot is named by a local tag, name[:version], or by a reference on a hub, [host/]owner/name[:version]. The version defaults to latest. A name with no owner is a local tag, or else is looked for in the hub's library/.",
  "Start with `forkd doctor` and `forkd quickstart`. `forkd COMMAND --help` explains each command.",
];

/** Loads only the command that was `typed`, to start quickly, or all of them if there is no such command. */
export async function buildProgram(typed?: string): Promise<Command> {
  const wanted = Object.keys(ALIASES).find((name) => ALIASES[name] === typed) ?? typed;
  const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string };
  const program = new Command("forkd")
    .description("Bake, share and fork warmed-up microVM snapshots.")
    .version(version)
    .enablePositionalOptions()
    .exitOverride();
  const isKnown = Object.values(GROUPS).some((group) => wanted !== undefined && Object.hasOwn(group, wanted));
  for (const [heading, group] of Object.entries(GROUPS)) {
    for (const [name, load] of Object.entries(group)) {
      if (isKnown && name !== wanted) continue;
      const { define } = await load();
      const command = program.command(name).helpGroup(heading);
      if (ALIASES[name]) command.alias(ALIASES[name]);
      define(command, buildProgram);
    }
  }
  if (isKnown) return program;
  (await import("./near-misses.js")).explainNearMisses(program);
  (await import("./terminal/help.js")).addNotes(program, ...OVERVIEW);
  return program;
}
