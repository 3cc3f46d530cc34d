import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt, ROOT, readIfThere, say } from "../run.js";

export const VENV = join(ROOT, ".cache/venv");
const REQUIREMENTS = join(ROOT, "scripts/setup/requirements.txt");
/** forkd 0.5's client has the name of our own SDK, so it lies in a folder that only its test puts on the path. */
const OLD_CLIENT = ["--no-deps", "--target", join(VENV, "forkd-0.5"), "forkd==0.5.3"];
const INSTALLED = join(VENV, "installed-requirements");
const UNAVAILABLE = join(ROOT, ".cache/unavailable-requirements");

/**
 * Makes the virtual environment, unless it is up to date. Like a peer, one that cannot be had is only
 * reported, and is not tried again without `retry`.
 * @param {{ retry: boolean }} options
 */
export function installPython({ retry }) {
  const python = join(VENV, "bin/python");
  // A virtual environment holds its own path, so one that has moved is made again.
  const wanted = `${VENV}\n${OLD_CLIENT.join(" ")}\n${readIfThere(REQUIREMENTS)}`;
  if (readIfThere(INSTALLED) === wanted && existsSync(python)) return;
  if (!retry && readIfThere(UNAVAILABLE) === wanted) return;
  say("Installing Python packages in .cache/venv");
  const install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
  const isInstalled =
    attempt(["python3", "-m", "venv", "--clear", VENV]) &&
    attempt([...install, "-r", REQUIREMENTS]) &&
    attempt([...install, ...OLD_CLIENT]);
  mkdirSync(dirname(UNAVAILABLE), { recursive: true });
  writeFileSync(isInstalled ? INSTALLED : UNAVAILABLE, wanted);
  if (isInstalled) return;
  rmSync(VENV, { recursive: true, force: true });
  say(
    "Not installed: the Python packages. Their tests and checks will be skipped; `npm run setup` tries again.",
  );
}
