// Runs the direct route, from the installed package, in whole emulated machines. See docs/internals/development.md.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Command, Option } from "commander";
import { startHub, stopServers } from "./demo/start-hub.js";
import { MACHINES } from "./hosts/machines.js";
import { runMachine } from "./hosts/run-machine.js";
import { main, npm, ROOT, RUNS_GUESTS, ScriptError, say } from "./run.js";
import { installPrograms } from "./setup/install-programs.js";
import { hostTestPrograms } from "./setup/programs.js";

const CACHE = join(ROOT, ".cache/hosts");
/**
 * Imported by its path, since tests have no types.
 * @type {{ STEPS: { name: string, runsOn?: (machine: import("./hosts/machines.js").Machine) => boolean }[] }}
 */
const { STEPS } = await import(join(ROOT, "test/hosts/steps.js"));

const command = new Command("npm run test:hosts --");
command
  .addArgument(
    command.createArgument("[machine...]", "default: all").choices(MACHINES.map(({ name }) => name)),
  )
  .addOption(new Option("--steps <step...>", "only these").choices(STEPS.map(({ name }) => name)))
  .option("--keep", "go on with the stores and the hub of earlier runs")
  .option("--installed <node_modules>", "use the forkd in this folder, instead of packing and installing it")
  .parse();
const flags = command.opts();

/** Returns the node_modules. Installing is not under test here, and would take Bochs an hour. */
function installTarball() {
  const project = join(CACHE, "installed");
  rmSync(project, { recursive: true, force: true });
  mkdirSync(project, { recursive: true });
  writeFileSync(join(project, "package.json"), "{}");
  npm("pack", "--loglevel=warn", "--pack-destination", project);
  const tarballs = readdirSync(project).filter((name) => name.endsWith(".tgz"));
  npm("install", "--prefix", project, "--no-audit", "--no-fund", join(project, tarballs[0]));
  return join(project, "node_modules");
}

await main(async () => {
  if (!RUNS_GUESTS) throw new ScriptError("The emulated machines need x86-64 Linux.");
  const machines = MACHINES.filter(({ name }) => command.args.length === 0 || command.args.includes(name));
  const wanted = STEPS.filter(({ name }) => flags.steps?.includes(name) ?? true);
  const plan = machines
    .map((machine) => ({ machine, steps: wanted.filter(({ runsOn }) => runsOn?.(machine) ?? true) }))
    .filter(({ steps }) => steps.length > 0);
  if (plan.length === 0) throw new ScriptError("None of these steps runs on these machines.");
  installPrograms({ required: hostTestPrograms(machines), peers: [], retry: true });
  const modules = flags.installed ? resolve(flags.installed) : installTarball();
  const state = join(CACHE, "state");
  if (!flags.keep) rmSync(state, { recursive: true, force: true });

  const results = [];
  try {
    const hub = await startHub(state, 0);
    for (const { machine, steps } of plan) {
      const outcomes = await runMachine(machine, {
        folder: join(state, machine.name),
        downloads: join(CACHE, "downloads"),
        modules,
        hub,
        steps: steps.map(({ name }) => name),
      });
      results.push(...outcomes.map((outcome) => ({ machine: machine.name, ...outcome })));
    }
  } finally {
    await stopServers();
  }

  say("");
  for (const { machine, step, outcome } of results)
    console.log(`${machine.padEnd(12)}${step.padEnd(16)}${outcome}`);
  // A step is skipped only for want of another machine's work.
  const accepted = machines.length === MACHINES.length ? /^pass/ : /^(pass|skip)/;
  if (!results.every(({ outcome }) => accepted.test(outcome))) {
    throw new ScriptError("To run a failed step again: npm run test:hosts -- MACHINE --keep --steps STEP");
  }
});
