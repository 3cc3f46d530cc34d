import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { ROOT, ScriptError, say, shellQuote } from "../run.js";

export const CLI = join(ROOT, "dist/bin/forkd.js");

/** The user's own store and hub stay out of it; settings that describe this host stay in. */
export function cleanEnv() {
  const isOwn = (/** @type {string} */ name) => /^FORKD_(HOME|HUB_)/.test(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !isOwn(name)));
}

/** @param {string[]} args */
function shellLine(args) {
  return args.map((arg) => (/^[\w./:=@-]+$/.test(arg) ? arg : shellQuote(arg))).join(" ");
}

/**
 * Shows a forkd command, runs it with --json, and returns what it reported and how long it took.
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} env
 * @returns {{ json: any, seconds: number }}
 */
export function forkd(args, env, cli = CLI) {
  say(`\n$ forkd ${shellLine(args)}`);
  const start = performance.now();
  const { status, stdout } = spawnSync(process.execPath, [cli, ...args, "--json"], {
    env: { ...cleanEnv(), ...env },
    stdio: ["ignore", "pipe", 2],
    encoding: "utf8",
  });
  if (status !== 0) throw new ScriptError(`forkd ${args[0]} failed.\n${stdout}`);
  return { json: JSON.parse(stdout), seconds: (performance.now() - start) / 1000 };
}
