// Builds the ready-made recipes over stand-ins for their image, and checks their forks. See docs/internals/development.md.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { forkd } from "./demo/forkd.js";
import { standInFor } from "./recipes/stand-in.js";
import { CACHE, importBuilt, main, ROOT, RUNS_GUESTS, ScriptError, say } from "./run.js";

/**
 * Imported by its path, since tests have no types.
 * @type {{ CHECKS: Record<string, (runtime: unknown, home: string) => Promise<string>> }}
 */
const { CHECKS } = await import(join(ROOT, "test/recipes/checks.js"));

const command = new Command("npm run test:recipes --");
command
  .addArgument(command.createArgument("[name...]", "default: all").choices(Object.keys(CHECKS)))
  .option("--keep", "reuse the steps that earlier runs built")
  .option("--no-profile", "record no working set, which is slow in the emulated host")
  .parse();
const flags = command.opts();

/** @param {string} name */
async function buildAndCheck(name) {
  const recipe = join(ROOT, "recipes", `${name}.toml`);
  const home = join(CACHE, "recipes", "homes", name);
  if (!flags.keep) rmSync(home, { recursive: true, force: true });
  const options = [
    "--image",
    await standInFor(recipe),
    "--network",
    "none",
    ...(flags.profile ? [] : ["--no-profile"]),
  ];
  const { seconds } = forkd(["build", recipe, ...options], { FORKD_HOME: home });
  const { openRuntime } = await importBuilt("runtime/index.js");
  const runtime = await openRuntime({ home });
  const outcome = await CHECKS[name](runtime, home).finally(() => runtime.close());
  return `built in ${seconds.toFixed(0)} s; ${outcome}`;
}

await main(async () => {
  if (!RUNS_GUESTS) throw new ScriptError("Guests need x86-64 Linux.");
  const failed = [];
  for (const name of command.args.length > 0 ? command.args : Object.keys(CHECKS)) {
    try {
      console.log(`${name}: ${await buildAndCheck(name)}`);
    } catch (error) {
      console.error(`${name} failed:`, error instanceof ScriptError ? error.message : error);
      failed.push(name);
    }
  }
  say("The image was a stand-in, in which the recipes' packages were installed already.");
  if (failed.length > 0)
    throw new ScriptError(
      `To go on from the last good step: npm run test:recipes -- ${failed.join(" ")} --keep`,
    );
});
