import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buildDebianRoot } from "./debian-root.js";
import { CACHE, ROOT, readIfThere, say, shellQuote } from "./run.js";

const REPACK = join(ROOT, "scripts/demo/repack.sh");
const STAGES = ["numpy", "pandas"];
const GUEST_FOLDER = "/tmp/debs";

/**
 * @typedef {object} Stage What `forkd snapshot-diff` needs to add one library.
 * @property {string} folder Its .deb files.
 * @property {string} copy The value of `--copy`.
 * @property {string} exec The value of `--exec`.
 */

/**
 * Builds what the demo bakes, or finds it in the cache: a tar of a Debian root with Python, and the packages
 * that add numpy to it, and then pandas. `key` changes whenever the way they are built does.
 * @returns {{ key: string, root: string, numpy: Stage, pandas: Stage }}
 */
export function demoInputs() {
  const suite = process.env.FORKD_DEMO_SUITE || hostSuite() || "bookworm";
  const recipe = mmdebstrapOptions();
  const key = createHash("sha256")
    .update(JSON.stringify([suite, recipe]))
    .update(readFileSync(REPACK))
    .digest("hex")
    .slice(0, 16);
  const folder = join(CACHE, "demo", `${suite}-${key}`);
  if (!existsSync(folder)) {
    say(`Building a Debian ${suite} root with Python, and packages of numpy and pandas for it`);
    const upload = `--customize-hook=upload ${shellQuote(REPACK)} /tmp/repack.sh`;
    buildDebianRoot(folder, suite, [upload, ...recipe]);
  }

  /** @param {string} name */
  const stage = (name) => ({
    folder: join(folder, name),
    copy: `${join(folder, name)}:${GUEST_FOLDER}`,
    // The bake syncs the disk once at its end, so dpkg need not do so for every file.
    exec: `dpkg --force-unsafe-io --install ${GUEST_FOLDER}/*.deb && rm -r ${GUEST_FOLDER}`,
  });
  return { key, root: join(folder, "root.tar"), numpy: stage("numpy"), pandas: stage("pandas") };
}

/** Without root or user namespaces, mmdebstrap can build only the release that the host runs. */
function hostSuite() {
  return /^VERSION_CODENAME=(bookworm|trixie)$/m.exec(readIfThere("/etc/os-release"))?.[1];
}

function mmdebstrapOptions() {
  /** @param {string} stage */
  const download = (stage) =>
    `mkdir -p "$1/tmp/stages/${stage}/partial" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq --download-only ` +
    `-o Dir::Cache::archives="$1/tmp/stages/${stage}" install python3-${stage}`;
  const hooks = [
    ...STAGES.map(download),
    'chroot "$1" sh /tmp/repack.sh',
    "sync-out /tmp/stages .",
    // Nothing of this host stays in the image.
    'cd "$1" && rm -rf tmp/stages tmp/repack.sh etc/resolv.conf etc/apt/sources.list && echo forkd >etc/hostname',
  ];
  return [
    "--variant=essential",
    "--architectures=amd64",
    // pandas needs tzdata, whose set-up runs Perl: that is quicker here than in the guest.
    "--include=python3,tzdata",
    ...["doc", "info", "locale", "man"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    ...hooks.map((hook) => `--customize-hook=${hook}`),
  ];
}
