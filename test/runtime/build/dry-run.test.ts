import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, it, vi } from "vitest";
import { describePlan } from "../../../runtime/build/describe-plan.js";
import { peekAtBase } from "../../../runtime/build/peek-bases.js";
import { readBuildFile } from "../../../runtime/build/read-build-file.js";
import { dryRunDockerfile } from "../../../runtime/dockerfile/build-dockerfile.js";
import { push } from "../../../store/transfer/index.js";
import { startDockerRegistry } from "../../support/docker-registry.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { deadHost, faultyFront } from "../../support/servers.js";
import { addSnapshot, noise, TEST_PLATFORM, tempStore } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { file, layoutOf, saved } from "../image/support.js";
import { folderWith } from "./support.js";

describeWithPeers(["docker-registry", "skopeo"], "a dry run", () => {
  const context = folderWith({ "a.txt": "" });
  const config = { Env: ["NAME=a.txt"], Cmd: ["serve"], OnBuild: ["RUN trigger"] };
  const image = layoutOf([[file("layer")]], { config });
  let registry;
  let store;

  beforeAll(async () => {
    vi.stubEnv("FORKD_CACHE", tempDir());
    [registry, store] = await Promise.all([startDockerRegistry(), tempStore()]);
    const copy = ["copy", "--dest-tls-verify=false", `oci:${image}`, `docker://${registry.host}/an/image`];
    await promisify(execFile)(findPeer("skopeo"), copy);
    const recipe = [{ kind: "image", kernel: "6", env: ["NAME=a.txt"] }];
    const snapshot = { files: { memory: noise(1, 4096) }, recipe, platform: TEST_PLATFORM };
    const other = await tempStore();
    await push(other, await addSnapshot(other, snapshot), `${registry.host}/a/snapshot`);
    let parent;
    for (const tag of ["local", "second", "third"])
      parent = await addSnapshot(store, { ...snapshot, files: { memory: noise(tag, 4096) }, parent, tag });
    await addSnapshot(store, { files: { memory: noise(2, 4096) }, tag: "imported" });
    return registry.stop;
  });

  const dryRun = async (text, options = {}) =>
    describePlan(await dryRunDockerfile(store, { text, name: "Dockerfile", context, tag: "app" }, options));
  const dryRunRecipe = (text, options = {}) =>
    peekAtBase(store, readBuildFile(folderWith({ "forkd.toml": `tag = "app"\n${text}` })), options);

  it("plans with what an image sets, and fetches no layer", async () => {
    const front = await faultyFront(`http://${registry.host}`);
    for (const base of [image, `${front.host}/an/image`]) {
      expect((await dryRun(`FROM ${base}\nCOPY $NAME /`)).steps).toMatchObject([
        { command: "trigger" },
        { sources: ["a.txt"] },
        { command: "" },
        { kind: "start", args: ["serve"] },
      ]);
    }
    // The configuration.
    expect(front.seen("GET", "/blobs/")).toHaveLength(1);
  });

  it("plans with what a snapshot sets, and names none", async () => {
    for (const base of ["local", `${registry.host}/a/snapshot`])
      expect((await dryRun(`FROM ${base}\nCOPY $NAME /`)).steps[0].sources).toEqual(["a.txt"]);
    expect(await store.getTag(`${registry.host}/a/snapshot:latest`)).toBeUndefined();
  });

  it("refuses what only the base shows, with its line", async () => {
    for (const [text, message] of [
      [`FROM ${registry.host}/no/image`, /line 1: .*no\/image/],
      [`FROM local\nCOPY --from=${registry.host}/an/image:2 /a /`, /line 2: .*an\/image/],
      [`FROM ${layoutOf([], { architecture: "arm64" })}`, /line 1: the image is for linux\/arm64/],
      [`FROM ${saved("no archive".repeat(99))}`, /line 1: .*not a tar/],
      ["FROM imported", /line 1: imported holds files from another monitor/],
      ["FROM local\nCOPY $NAME.x /", /line 2: there is no "a.txt.x"/],
      [`FROM third\n${"RUN x\n".repeat(127)}`, /line 1: .* at most 128 steps, and its base has 1$/],
    ])
      await expect(dryRun(text)).rejects.toThrow(message);
    await expect(dryRunRecipe('from = "absent"', { pull: "never" })).rejects.toThrow(
      /line 2: absent is not in/,
    );
    await expect(dryRunRecipe(`image = "${registry.host}/no/image"`)).rejects.toThrow(/line 2: .*no\/image/);
    await dryRunRecipe('from = "local"');
  });

  it("warns of a base that it cannot or may not ask about", async () => {
    const warnings = [];
    const onProgress = ({ message }) => warnings.push(message);
    const dead = `${await deadHost()}/an/image`;
    await dryRun(`FROM ${dead} AS one\nFROM ${dead}\nCOPY --from=one /a $NAME`, { onProgress });
    await dryRunRecipe(`image = "${registry.host}/no/image"`, { onProgress, pull: "never" });
    expect(warnings).toEqual([
      expect.stringContaining(`the base ${dead} was not checked: cannot reach`),
      expect.stringContaining("was not checked: with --pull never"),
    ]);
  });
});
