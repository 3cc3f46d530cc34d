import { execFileSync } from "node:child_process";
import { cpSync, lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LIBRARIES } from "../../scripts/build-native.js";
import { packagePath } from "../../store/package-root.js";
import { writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { OUTSIDE_ENV } from "./support.js";

// The real prepare script, in a package that takes no time to build: git-url.check.ts installs forkd itself.
it("`npm install -g` of a git URL leaves a whole package, and no link to npm's clone", () => {
  const { name, type, scripts, dependencies, devDependencies, bundleDependencies, allowScripts } = JSON.parse(
    readFileSync(packagePath("package.json"), "utf8"),
  );
  const standIn = {
    name,
    type,
    version: "1.0.0",
    bin: { forkd: "dist/main.js" },
    files: ["dist", "vendor"],
    scripts: { prepare: scripts.prepare, build: "mkdir -p dist && cp main.js dist" },
    dependencies: Object.fromEntries(
      ["zod", ...bundleDependencies].map((name) => [name, dependencies[name]]),
    ),
    devDependencies: Object.fromEntries(Object.keys(LIBRARIES).map((name) => [name, devDependencies[name]])),
    bundleDependencies,
    allowScripts,
  };
  const repository = writeFolder({
    "package.json": JSON.stringify(standIn),
    "tsconfig.json": "{}",
    "main.js": '#!/usr/bin/env node\nimport { z } from "zod";\nconsole.log(z.string().parse("whole"));',
  });
  cpSync(packagePath("scripts"), join(repository, "scripts"), { recursive: true });
  // npm 12 takes no git URL without this setting.
  const env = { ...OUTSIDE_ENV, npm_config_allow_git: "all", GIT_CONFIG_GLOBAL: "/dev/null" };
  const run = (program, ...args) =>
    execFileSync(program, args, { cwd: repository, env, encoding: "utf8", stdio: "pipe" });
  run("git", "init");
  run("git", "add", ".");
  run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Begin");

  const prefix = tempDir();
  run(
    "npm",
    "install",
    "-g",
    "--prefix",
    prefix,
    "--prefer-offline",
    "--no-audit",
    `git+file://${repository}`,
  );
  expect(lstatSync(join(prefix, "lib/node_modules/forkd")).isDirectory()).toBe(true);
  expect(run(join(prefix, "bin/forkd"))).toBe("whole\n");
  expect(readdirSync(join(prefix, "lib/node_modules/forkd/vendor"))).toEqual(Object.keys(LIBRARIES));
});
