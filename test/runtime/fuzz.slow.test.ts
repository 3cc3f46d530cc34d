import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { packagePath } from "../../store/package-root.js";
import { describeWithPeers } from "../support/peers.js";
import { tempDir } from "../support/temp.js";

const run = promisify(execFile);

describeWithPeers(["clang++"], "the monitor under libFuzzer and AddressSanitizer", () => {
  beforeAll(() => run("make", ["-s", "-j2", "-C", packagePath("native"), "fuzz"]), 900_000);

  it.each(["virtio", "state", "replies"])("survives hostile %s", async (target) => {
    const args = ["-seed=1", "-runs=20000", "-max_len=1024"];
    const { stderr } = await run(packagePath(`build/native/fuzz-${target}`), args, { cwd: tempDir() });
    expect(stderr).toContain("Done 20000 runs");
  });
});
