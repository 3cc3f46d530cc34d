import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { ROOT, readIfThere, run, ScriptError, say } from "../run.js";
import { RUNS_GUESTS } from "./programs.js";

const require = createRequire(import.meta.url);
const JOBS = String(availableParallelism());

/** The dependencies that have to be compiled, and what each produces. */
const MODULES = { "better-sqlite3": "better_sqlite3.node", "zstd-napi": "binding.node" };

/** Compiles the dependencies that this Node.js cannot load: never built, or built for another. */
export async function buildDependencies() {
  const builds = Object.entries(MODULES).map(async ([name, file]) => {
    const folder = join(ROOT, "node_modules", name);
    try {
      process.dlopen({ exports: {} }, join(folder, "build/Release", file));
    } catch {
      say(`Compiling ${name}, which takes a minute or two`);
      await nodeGyp(folder, ["rebuild"]);
    }
  });
  await Promise.all(builds);
}

/** Builds the addon, and on x86-64 Linux the monitor and the guest's programs. */
export async function buildOwnCode() {
  if (existsSync(join(ROOT, "binding.gyp"))) await buildAddon();
  if (RUNS_GUESTS && existsSync(join(ROOT, "native/Makefile")))
    run(["make", "-s", "-j", JOBS, "-C", "native"]);
}

async function buildAddon() {
  const sources = readdirSync(join(ROOT, "native/addon"), { recursive: true, encoding: "utf8" });
  const hash = createHash("sha256").update(`${process.version} ${ROOT}`);
  for (const file of [
    "binding.gyp",
    "package-lock.json",
    ...sources.sort().map((name) => `native/addon/${name}`),
  ]) {
    const path = join(ROOT, file);
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) hash.update(file).update(readFileSync(path));
  }
  const inputs = hash.digest("hex");
  const stamp = join(ROOT, "build/Release/addon-inputs");
  if (readIfThere(stamp) === inputs && existsSync(join(ROOT, "build/Release/forkd.node"))) return;
  say("Compiling the addon");
  // Not `rebuild`, which would wipe build/native/ too.
  await nodeGyp(ROOT, ["configure", "build"]);
  writeFileSync(stamp, inputs);
}

/**
 * Builds against the headers beside node, if they are there. Prints only on failure.
 * @param {string} cwd
 * @param {string[]} verbs
 * @returns {Promise<void>}
 */
function nodeGyp(cwd, verbs) {
  const prefix = dirname(dirname(process.execPath));
  const headers = existsSync(join(prefix, "include/node/node.h")) ? [`--nodedir=${prefix}`] : [];
  const args = [
    require.resolve("node-gyp/bin/node-gyp.js"),
    ...verbs,
    "--release",
    `--jobs=${JOBS}`,
    ...headers,
  ];
  return new Promise((resolve, reject) => {
    execFile(process.execPath, args, { cwd, maxBuffer: 2 ** 26 }, (error, _stdout, stderr) => {
      if (error) reject(new ScriptError(`${stderr}\nnode-gyp could not build ${cwd}. Its reason is above.`));
      else resolve();
    });
  });
}
