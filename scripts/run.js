// What the scripts share: paths, running programs, and failing with one plain line.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

export const ROOT = dirname(dirname(fileURLToPath(import.meta.url)));

/** Whether this is the clone of a git URL that npm makes in its cache, packs and deletes. */
export const IS_NPMS_CLONE = /\/_cacache\/tmp\/git-clone\w+$/.test(ROOT);

/** Whether these are the sources, and not an installed package. */
export const IS_CHECKOUT = existsSync(join(ROOT, "tsconfig.json"));

/** For what is slow to make, and may be shared between checkouts. */
export const CACHE = resolve(
  process.env.FORKD_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "forkd"),
);

export const RUNS_GUESTS = process.platform === "linux" && process.arch === "x64";

/** A failure that its message explains in full. */
export class ScriptError extends Error {}

/** @param {string} message */
export function say(message) {
  console.error(message);
}

/**
 * Runs a command with all its output on stderr, and tells whether it succeeded.
 * @param {string[]} command
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function attempt([program, ...args], options = {}) {
  const result = spawnSync(program, args, { cwd: ROOT, stdio: ["inherit", 2, 2], ...options });
  if (result.error) say(`${program}: ${result.error.message}`);
  return result.status === 0;
}

/**
 * @param {string[]} command
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function run(command, options) {
  if (!attempt(command, options)) throw new ScriptError(`This command failed: ${command.join(" ")}`);
}

/**
 * Runs npm on this package, whatever flags an npm further up was given.
 * @param {string[]} args
 */
export function npm(...args) {
  const inherited = /^npm_config_(global|location|dry_run|json|allow_scripts)$/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)));
  run(["npm", ...args], { env });
}

/**
 * What a command prints, whether or not it succeeds. Empty if it does not exist.
 * @param {string[]} command
 */
export function output([program, ...args]) {
  const env = { ...process.env, LC_ALL: "C" };
  return spawnSync(program, args, { cwd: ROOT, env, encoding: "utf8", maxBuffer: 2 ** 26 }).stdout ?? "";
}

/**
 * The path of a program, if it is installed. What the set-up fetched comes before the PATH.
 * @param {string} name
 */
export function findProgram(name) {
  const folders = [
    join(ROOT, ".cache/tools/bin"),
    ...(process.env.PATH ?? "").split(delimiter),
    "/usr/sbin",
    "/sbin",
  ];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/**
 * Imports a module of dist/, which has to be built by then.
 * @param {string} path
 */
export function importBuilt(path) {
  return import(pathToFileURL(join(ROOT, "dist", path)).href);
}

/**
 * A file's text, or nothing if it is absent.
 * @param {string} path
 */
export function readIfThere(path) {
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

/**
 * Runs a script's body, and ends with one plain line if that fails in a known way.
 * @param {() => unknown} body
 */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof ScriptError)) throw error;
    say(error.message);
    process.exitCode = 1;
  }
}

/** @param {string} word */
export function shellQuote(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
