import { chownSync, cpSync } from "node:fs";
import { join } from "node:path";
import { it } from "vitest";
import { describeWithPeers } from "../support/peers.js";
import { tempDir } from "../support/temp.js";
import { expectMainJob, NPM_FLAGS, OUTSIDE_ENV, pack, pathWithOnly, run } from "./support.js";

const NOBODY = 65534;

/** A user who is not root, with an empty home and cache, and no program but Node.js, npm, a shell and QEMU. */
function ordinaryUser() {
  const home = tempDir();
  const ids = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (ids.uid) chownSync(home, NOBODY, NOBODY);
  const tools = pathWithOnly(join(home, "tools"), ["npm", "sh", "qemu-system-x86_64"]);
  const env = { HOME: home, PATH: `${home}/.local/bin:${tools}`, FORKD_ROUTE: process.env.FORKD_ROUTE };
  return { cwd: home, env, ...ids };
}

/** What npm needs to reach this machine's registry. */
async function registryEnv() {
  const inherited = Object.entries(OUTSIDE_ENV).filter(([name]) =>
    /_proxy$|^NODE_EXTRA_CA_CERTS$/i.test(name),
  );
  const registry = (await run("npm", ["config", "get", "registry"])).trim();
  return { ...Object.fromEntries(inherited), npm_config_registry: registry };
}

describeWithPeers(["busybox"], "an ordinary user with no compiler, make, Python, apt, dpkg or xz", () => {
  it("installs the tarball, bakes, serves a hub, pushes and forks", async () => {
    const user = ordinaryUser();
    // A portable one has the same binaries for this Node.js, and takes longer.
    cpSync((await pack("local")).tarball, join(user.cwd, "forkd.tgz"));
    const install = ["install", "-g", "--prefix", ".local", ...NPM_FLAGS, "./forkd.tgz"];
    await run("npm", install, { ...user, env: { ...user.env, ...(await registryEnv()) } });
    await expectMainJob(user);
  });
});
