import { execFile, spawn } from "node:child_process";
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { findProgram } from "../../scripts/run.js";
import { launchHub } from "../../scripts/servers/launch-hub.js";
import { packagePath } from "../../store/package-root.js";
import { clientEnv } from "../support/client-env.js";
import { ADMIN_TOKEN } from "../support/hub.js";
import { findPeer } from "../support/peers.js";
import { own } from "../support/services.js";
import { tempDir } from "../support/temp.js";

/** This environment, without what `npm test` puts there about its own project. */
export const OUTSIDE_ENV = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(package_|lifecycle_|config_(local_)?prefix$)/.test(name),
  ),
);

export const NPM_FLAGS = ["--prefer-offline", "--no-audit", "--no-fund"];

/** Gives a program's stdout. Rejects, with its `code` and `stderr`, if it fails. */
export async function run(program, args, options) {
  const settings = { env: OUTSIDE_ENV, maxBuffer: 2 ** 26, ...options };
  return (await promisify(execFile)(program, args, settings)).stdout;
}

/** A fresh copy of the sources. It starts with this checkout's packages and objects, to save minutes. */
export async function copyCheckout() {
  const listing = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: packagePath(),
  });
  const sources = listing.split("\0").filter((path) => path && existsSync(packagePath(path)));
  const clone = tempDir();
  for (const path of [...sources, "build"]) {
    cpSync(packagePath(path), join(clone, path), { recursive: true, preserveTimestamps: true });
  }
  symlinkSync(packagePath("node_modules"), join(clone, "node_modules"));
  return { clone, sources };
}

/** Runs `npm pack` in a fresh copy of the sources. */
export async function pack(prebuilds = "") {
  const { clone, sources } = await copyCheckout();
  const report = await run("npm", ["pack", "--json", "--foreground-scripts=false"], {
    cwd: clone,
    env: { ...OUTSIDE_ENV, FORKD_PREBUILDS: prebuilds },
  });
  const [{ filename, files }] = Object.values(JSON.parse(report));
  return { tarball: join(clone, filename), sources, shipped: files.map(({ path }) => path) };
}

/** Makes a project with these packages, and runs none of their scripts. Gives forkd's folder. */
export async function installInProject(project, ...packages) {
  mkdirSync(project, { recursive: true });
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  await run("npm", ["install", "--ignore-scripts", ...NPM_FLAGS, ...packages], { cwd: project });
  return join(project, "node_modules/forkd");
}

/** Has an installed package bake the probe guest, which no command does. Gives the environment of that user. */
export async function bakeProbeWith(installed) {
  const bake = `import { withEngine } from "./dist/runtime/open-runtime.js";
    import { bakeProbe } from "./dist/runtime/bake/probe.js";
    await withEngine({}, (engine) => bakeProbe(engine, { tag: "probe", memoryMib: 128 }));`;
  const env = newUser();
  await run(process.execPath, ["--input-type=module", "-e", bake], { cwd: installed, env });
  return env;
}

/** A new user's environment. The emulated host's kernel, where one is needed, is not downloaded again. */
export function newUser() {
  const { FORKD_CACHE, XDG_CACHE_HOME, HOME } = process.env;
  return clientEnv({ FORKD_CACHE, XDG_CACHE_HOME: XDG_CACHE_HOME || join(HOME, ".cache") });
}

/** Serves a hub with an installed `forkd` until the test file ends. */
export function serveHub([program, ...words], options) {
  return launchHub((args) => {
    const env = { ...options.env, FORKD_HUB_ADMIN_TOKEN: ADMIN_TOKEN };
    const child = spawn(program, [...words, ...args], { ...options, env });
    own(child);
    return child;
  }, []);
}

/** As `user`, with the `forkd` on that user's PATH: bakes, pushes to a hub, and forks from an empty store. */
export async function expectMainJob(user) {
  const as = (more) => ({ ...user, env: { ...user.env, ...more } });
  const bin = join(user.cwd, "image/bin");
  mkdirSync(bin, { recursive: true });
  cpSync(findPeer("busybox"), join(bin, "busybox"), { dereference: true });
  for (const name of ["sh", "cat"]) symlinkSync("busybox", join(bin, name));
  const size = ["--mem-size-mib", "128", "--size-mib", "64"];
  await run(
    "forkd",
    ["from-image", "./image", "--tag", "tiny", ...size, "--exec", "echo baked >/note"],
    user,
  );

  const { url } = await serveHub(["forkd"], user);
  const hub = { FORKD_HUB_URL: url, FORKD_HUB_TOKEN: ADMIN_TOKEN };
  await run("forkd", ["push", "--tag", "tiny", "demo/tiny"], as(hub));
  const fork = ["fork", "--tag", "demo/tiny", "-n", "2", "--json", "--", "cat", "/note"];
  const forked = await run("forkd", fork, as({ ...hub, FORKD_HOME: join(user.cwd, "empty") }));
  expect(JSON.parse(forked).children).toMatchObject([{ stdout: "baked\n" }, { stdout: "baked\n" }]);
}

/** A folder for the PATH that holds these programs and no other. */
export function pathWithOnly(folder, names) {
  mkdirSync(folder);
  symlinkSync(process.execPath, join(folder, "node"));
  for (const name of names) symlinkSync(findProgram(name), join(folder, name));
  return folder;
}
