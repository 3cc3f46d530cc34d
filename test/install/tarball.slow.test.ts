// Packs a fresh copy of the sources, and installs the tarball into an empty project with npm. The dependencies
// come from the registry, and forkd's own native code is compiled from the tarball. Two things save minutes:
// that code is not optimised, and the compiled form of better-sqlite3 and zstd-napi is copied from this checkout.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { packagePath } from "../../store/package-root.js";
import { clientEnv } from "../support/client-env.js";
import { own } from "../support/services.js";
import { tempDir } from "../support/temp.js";
import { OUTSIDE_ENV } from "./outside-env.js";

const project = join(tempDir(), "my project");
const installed = join(project, "node_modules/forkd");
const FORKD = join(project, "node_modules/.bin/forkd");
const readJson = (...parts) => JSON.parse(readFileSync(join(...parts), "utf8"));

function start(program, args, options) {
  return promisify(execFile)(program, args, {
    cwd: project,
    env: OUTSIDE_ENV,
    maxBuffer: 2 ** 26,
    ...options,
  });
}
const run = async (...args) => (await start(...args)).stdout;

/** A new user's environment. The emulated host's kernel, where one is needed, is not downloaded again. */
function newUser(settings) {
  const { FORKD_CACHE, XDG_CACHE_HOME, HOME } = process.env;
  return clientEnv({ FORKD_CACHE, XDG_CACHE_HOME: XDG_CACHE_HOME || join(HOME, ".cache"), ...settings });
}

let sources;
let shipped;
let baker;
/** What the hub said before each of the two dependencies was compiled. */
const unbuilt = [];

beforeAll(async () => {
  const listing = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: packagePath(),
  });
  sources = listing.split("\0").filter((path) => path && existsSync(packagePath(path)));
  const clone = tempDir();
  for (const path of sources) cpSync(packagePath(path), join(clone, path));
  symlinkSync(packagePath("node_modules"), join(clone, "node_modules"));
  const report = await run("npm", ["pack", "--json", "--foreground-scripts=false"], { cwd: clone });
  const [{ filename, files }] = Object.values(JSON.parse(report));
  shipped = files.map(({ path }) => path);

  mkdirSync(project);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  const types = `@types/node@${readJson(packagePath("node_modules/@types/node/package.json")).version}`;
  const flags = ["--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  await run("npm", ["install", ...flags, join(clone, filename), types]);
  for (const name of ["zstd-napi", "better-sqlite3"]) {
    const serve = ["hub", "serve", "--bind", "127.0.0.1:0"];
    unbuilt.push(await run(FORKD, serve, { env: newUser(), timeout: 120_000 }).catch(({ stderr }) => stderr));
    const [ours, theirs] = [packagePath("node_modules", name), join(project, "node_modules", name)];
    // Another version is compiled by the install script.
    if (readJson(ours, "package.json").version !== readJson(theirs, "package.json").version) continue;
    cpSync(join(ours, "build"), join(theirs, "build"), { recursive: true });
  }
  const unoptimised = { ...OUTSIDE_ENV, CFLAGS: "-O0", CXXFLAGS: "-O0" };
  await run("npm", ["run", "postinstall"], { cwd: installed, env: unoptimised });

  // No command keeps a bake of the probe guest, and one of Linux would take a minute.
  baker = newUser();
  const bake = `import { withEngine } from "./dist/runtime/open-runtime.js";
    import { bakeProbe } from "./dist/runtime/probe.js";
    await withEngine({}, (engine) => bakeProbe(engine, { tag: "probe", memoryMib: 128 }));`;
  await run(process.execPath, ["--input-type=module", "-e", bake], { cwd: installed, env: baker });
}, 1_200_000);

it("ships every file that tsc does not turn into dist/, and nothing of the tests or benchmarks", () => {
  const isRead = (path) =>
    /^(cli|hub|native|recipes|runtime|schemas|sdk|server|store)\//.test(path) &&
    !/\.tsx?$|^native\/fuzz\//.test(path);
  expect(shipped).toEqual(expect.arrayContaining([...sources.filter(isRead), "LICENSE"]));
  expect(shipped.filter((path) => /^(dist\/)?(test|bench|build)\/|tsbuildinfo|\.pyc$/.test(path))).toEqual(
    [],
  );
});

it("names a missing compiler before it compiles anything", async () => {
  const [, script] = readJson(installed, "package.json").scripts.preinstall.split(" ");
  const failure = await run(process.execPath, [script], { cwd: installed, env: { PATH: project } }).catch(
    (error) => error,
  );
  expect(failure).toMatchObject({ code: 1, stderr: expect.stringContaining("apt-get install g++ make") });
});

it("says what to run if npm was not allowed to run its scripts", () => {
  const hint = expect.stringMatching(/has not been compiled.*\n.*forkd\/scripts\/install\.js/);
  expect(unbuilt).toEqual([hint, hint]);
});

it("serves a hub with its pages, pushes to it, pulls from it and forks", async () => {
  const token = "the-token-of-the-installed-hub";
  const serving = start(FORKD, ["hub", "serve", "--bind", "127.0.0.1:0", "--json"], {
    env: newUser({ FORKD_HUB_ADMIN_TOKEN: token }),
  });
  own(serving.child);
  const url = await new Promise((resolve, reject) => {
    serving.child.stdout.once("data", (line) => resolve(JSON.parse(line).url));
    serving.catch(reject);
  });
  const forkd = async (env, words) =>
    JSON.parse(await run(FORKD, [...words.split(" "), "--hub", url, "--json"], { env }));

  const pushed = await forkd({ ...baker, FORKD_HUB_TOKEN: token }, "push --tag probe demo/probe --public");
  const stranger = newUser();
  expect(await forkd(stranger, "pull demo/probe --tag mine")).toMatchObject({ digest: pushed.digest });
  expect((await forkd(stranger, "fork --tag mine -n 3")).children).toHaveLength(3);

  async function get(path, base = url) {
    const response = await fetch(new URL(path, base));
    expect(response.status, path).toBe(200);
    return response;
  }
  // The installed packages describe schemas that were made by the bundled zod.
  expect(await (await get("/api/v1/openapi.json")).text()).toContain('"next_cursor"');
  const page = await (await get("/")).text();
  expect(page).toContain("demo/probe");
  const assets = new Set(page.match(/\/assets\/[^"]+/g));
  const styles = await get([...assets].find((path) => path.endsWith(".css")));
  const fonts = [...(await styles.text()).matchAll(/url\("?([^")]+\.woff2)/g)].map(([, path]) => path);
  expect(fonts).toHaveLength(2);
  for (const path of assets) await get(path);
  for (const path of fonts) expect(await (await get(path, styles.url)).text()).toMatch(/^wOF2/);
});

it("loads every module, so none needs a development dependency", async () => {
  const modules = shipped.filter(
    (path) => /^dist\/.*\.js$/.test(path) && !/\b(forkd|worker)\.js$/.test(path),
  );
  const code = "for (const path of process.argv.slice(1)) await import(path); console.log('loaded')";
  const paths = modules.map((path) => join(installed, path));
  expect(await run(process.execPath, ["--input-type=module", "-e", code, ...paths])).toBe("loaded\n");
});

it("gives a strict TypeScript program all four exports", async () => {
  cpSync(join(import.meta.dirname, "consumer.ts"), join(project, "consumer.ts"));
  const compilerOptions = {
    module: "nodenext",
    target: "es2022",
    lib: ["es2022"],
    types: ["node"],
    strict: true,
    skipLibCheck: false,
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["consumer.ts"] }));
  expect(await run(packagePath("node_modules/.bin/tsc"), []).catch(({ stdout }) => stdout)).toBe("");
  const report = JSON.parse(await run(process.execPath, ["consumer.js"], { env: baker }));
  expect(report).toEqual({ isSame: true, damaged: [], children: 2, status: 404 });
});
