import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildDebianRoot } from "../debian-root.js";
import { findProgram, npm, output, ROOT, run, say } from "../run.js";

const UNUSED = ["doc", "info", "locale", "man", "zoneinfo"];
/** Runs a command as root, or as a user namespace's, with mounts that the rest of the host does not see. */
export const AS_ROOT = process.geteuid?.() === 0 ? ["unshare", "--mount"] : ["buildah", "unshare"];

/**
 * Fills `folder` with forkd.tar and pause.tar, and needs no registry: the base is a Debian root with this Node.js.
 * @param {string} folder
 * @param {string} downloads
 * @param {string} [tarball] By default this checkout is packed.
 */
export function buildImages(folder, downloads, tarball) {
  const work = mkdtempSync(`${folder}.partial-`);
  const [context, ready] = [join(work, "context"), join(work, "ready")];
  for (const path of [context, ready]) mkdirSync(path);
  /** @param {string[]} args */
  const buildah = (...args) =>
    run([
      ...AS_ROOT,
      "buildah",
      "--root",
      `${work}/root`,
      "--runroot",
      `${work}/run`,
      "--storage-driver=vfs",
      ...args,
    ]);
  try {
    // The image has this Node.js, and needs binaries for no other.
    process.env.FORKD_PREBUILDS ??= "local";
    if (tarball) cpSync(tarball, join(context, "forkd-given.tgz"));
    else npm("pack", "--loglevel=warn", "--pack-destination", context);
    say("Building the images");
    buildah("from", "--name", "pause", "scratch");
    buildah("add", "--quiet", "pause", "/bin/busybox", "/sleep");
    buildah("config", "--entrypoint", '["/sleep", "365d"]', "pause");
    buildah("commit", "--quiet", "pause", `docker-archive:${ready}/pause.tar:registry.test/pause:1`);

    buildah("from", "--name", "base", "scratch");
    buildah("add", "--quiet", "base", slimDebian(downloads), "/");
    buildah("add", "--quiet", "base", nodeFiles(join(work, "node")), "/usr/local");
    const variables = [
      "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
      `npm_config_registry=${output(["npm", "config", "get", "registry"]).trim()}`,
      ...(process.env.NODE_EXTRA_CA_CERTS ? ["NODE_EXTRA_CA_CERTS=/usr/local/authorities.pem"] : []),
    ];
    buildah("config", ...variables.map((variable) => `--env=${variable}`), "base");
    buildah("commit", "--quiet", "--rm", "base", "localhost/base");

    buildah(
      ...["build", "--isolation=chroot", "--pull-never", "--squash", "--build-arg=BASE=localhost/base"],
      ...["--file", join(ROOT, "deploy/Containerfile")],
      ...["--tag", `docker-archive:${ready}/forkd.tar:registry.test/forkd:1`, context],
    );
    rmSync(folder, { recursive: true, force: true });
    renameSync(ready, folder);
  } finally {
    run([...AS_ROOT, "rm", "-rf", work]);
  }
}

/** @param {string} downloads */
function slimDebian(downloads) {
  const folder = join(downloads, "base-root");
  const exclusions = UNUSED.map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);
  if (!existsSync(folder)) buildDebianRoot(folder, "bookworm", ["--variant=apt", ...exclusions]);
  return join(folder, "root.tar");
}

/**
 * This Node.js and its npm, laid out as in /usr/local.
 * @param {string} folder
 */
function nodeFiles(folder) {
  const npmCli = realpathSync(findProgram("npm") ?? "npm");
  cpSync(process.execPath, join(folder, "bin/node"));
  cpSync(dirname(dirname(npmCli)), join(folder, "lib/node_modules/npm"), { recursive: true });
  run(["ln", "-s", "../lib/node_modules/npm/bin/npm-cli.js", join(folder, "bin/npm")]);
  if (process.env.NODE_EXTRA_CA_CERTS)
    cpSync(process.env.NODE_EXTRA_CA_CERTS, join(folder, "authorities.pem"), { dereference: true });
  return folder;
}
