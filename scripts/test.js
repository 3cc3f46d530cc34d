// Runs every test. The guests keep one core busy for minutes, so the rest runs beside them.
// With arguments, it is one plain run of vitest.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { ROOT, say } from "./run.js";

/**
 * Resolves to whether it passed.
 * @param {string[]} args
 * @param {Promise<unknown>} [turn] Holds its output back until then, so that two reports do not mix.
 */
async function vitest(args, turn) {
  const output = turn ? "pipe" : "inherit";
  const child = spawn("node_modules/.bin/vitest", ["run", ...args], {
    cwd: ROOT,
    stdio: ["ignore", output, output],
  });
  const held = Promise.all([child.stdout, child.stderr].map((stream) => (stream ? buffer(stream) : "")));
  const [[code], [stdout, stderr]] = await Promise.all([once(child, "close"), held, turn]);
  process.stderr.write(stderr);
  process.stdout.write(stdout);
  return code === 0;
}

const args = process.argv.slice(2);
const first = vitest(args.length > 0 ? args : ["--project", "quick", "--project", "slow"]);
const runs = [first];
if (args.length === 0) {
  first.then(() => say("The report of the tests with Linux guests follows when they end."));
  runs.push(vitest(["--project", "guest"], first));
}
process.exitCode = (await Promise.all(runs)).every(Boolean) ? 0 : 1;
