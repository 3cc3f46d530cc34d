import { lstatSync, readFileSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { npm, ROOT, readIfThere, say } from "../run.js";

/**
 * Whether the project at `root` has every package of its lock file, at that version. Others may be there too.
 * @param {string} root
 */
export function satisfiesLock(root) {
  const { packages } = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  return Object.entries(packages).every(([path, { version, optional }]) => {
    if (path === "") return true;
    const manifest = readIfThere(join(root, path, "package.json"));
    // Optional packages are for other platforms, mostly.
    return manifest ? JSON.parse(manifest).version === version : optional === true;
  });
}

export function installPackages() {
  if (satisfiesLock(ROOT)) return;
  const folder = join(ROOT, "node_modules");
  if (lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) {
    // npm would empty the folder behind the link, which others may be using.
    say("node_modules is a link to packages that do not match package-lock.json: replacing the link");
    unlinkSync(folder);
  }
  say("Installing npm packages");
  npm("ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund");
}
