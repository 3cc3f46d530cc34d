import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { it } from "vitest";
import { packagePath } from "../../store/package-root.js";
import { describeWithPeers } from "../support/peers.js";
import { tempDir } from "../support/temp.js";
import { expectMainJob, NPM_FLAGS, newUser, OUTSIDE_ENV, run } from "./support.js";

describeWithPeers(["busybox"], "the last commit, installed from its git URL", () => {
  it("bakes, serves a hub, pushes and forks", async () => {
    const prefix = tempDir();
    const url = `git+${pathToFileURL(packagePath())}`;
    // npm 12 takes no git URL without this setting.
    const env = { ...OUTSIDE_ENV, npm_config_allow_git: "all" };
    await run("npm", ["install", "-g", "--prefix", prefix, ...NPM_FLAGS, url], { cwd: prefix, env });
    const PATH = join(prefix, "bin") + delimiter + process.env.PATH;
    await expectMainJob({ cwd: tempDir(), env: { ...newUser(), PATH } });
  });
});
