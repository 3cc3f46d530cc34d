import { createHash } from "node:crypto";
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { attempt, findProgram, output, ScriptError, say } from "./run.js";

const UNSHARE = ["unshare", "--mount", "--propagation=private"];

/**
 * The mirror, proxy and clock settings that the host's apt uses.
 * @param {string} suite
 */
function hostAptSettings(suite) {
  const mirrors = output([
    "apt-get",
    "indextargets",
    "--format",
    "$(REPO_URI)",
    "Label: Debian",
    `Codename: ${suite}`,
  ]);
  const settings = output(["apt-config", "dump"]).match(
    /^Acquire::(https?::Proxy|Check-Valid-Until|Check-Date).*/gim,
  );
  return {
    mirror: /^https?:\S+/m.exec(mirrors)?.[0] ?? "http://deb.debian.org/debian",
    settings: settings ?? [],
  };
}

/**
 * The path of a root.tar below `cache`, which is built once for each recipe.
 * @param {string} cache
 * @param {string} suite
 * @param {string[]} recipe Options of mmdebstrap.
 * @param {string} contents For the message.
 */
export function cachedDebianRoot(cache, suite, recipe, contents) {
  const key = createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 16);
  const folder = join(cache, `${suite}-${key}`);
  if (!existsSync(folder)) {
    say(`Building a Debian ${suite} root with ${contents}`);
    buildDebianRoot(folder, suite, recipe);
  }
  return join(folder, "root.tar");
}

/**
 * Makes `folder`, with root.tar and whatever the hooks copy out. It appears only when it is whole.
 * @param {string} folder
 * @param {string} suite
 * @param {string[]} recipe Options of mmdebstrap.
 */
export function buildDebianRoot(folder, suite, recipe) {
  if (!findProgram("mmdebstrap")) {
    throw new ScriptError("A Debian root is built with mmdebstrap. Run `npm run setup` to install it.");
  }
  mkdirSync(join(folder, ".."), { recursive: true });
  const partial = mkdtempSync(`${folder}.partial-`);
  const tar = openSync(join(partial, "root.tar"), "w");
  try {
    const { mirror, settings } = hostAptSettings(suite);
    const options = [
      "--quiet",
      ...recipe,
      ...settings.map((setting) => `--aptopt=${setting}`),
      '--customize-hook=rm -f "$1/etc/apt/apt.conf.d/99mmdebstrap"',
    ];
    // SOURCE_DATE_EPOCH would change files' times after they were byte-compiled.
    const env = { ...process.env, SOURCE_DATE_EPOCH: undefined };
    // As root it would make its mounts where the whole host sees them.
    const unshare =
      process.geteuid?.() === 0 && attempt([...UNSHARE, "true"], { stdio: "ignore" }) ? UNSHARE : [];
    if (
      !attempt([...unshare, "mmdebstrap", ...options, suite, "-", mirror], {
        cwd: partial,
        env,
        stdio: ["ignore", tar, 2],
      })
    ) {
      throw new ScriptError(`mmdebstrap could not build a Debian root from ${mirror}. Its reason is above.`);
    }
    // Another process may have finished first.
    if (!existsSync(folder)) renameSync(partial, folder);
  } finally {
    closeSync(tar);
    rmSync(partial, { recursive: true, force: true });
  }
}
