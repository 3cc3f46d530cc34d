import { expect, it } from "vitest";
import { forkd, forkdOk } from "../support/cli.js";
import { linuxHome } from "../support/guests.js";
import { startTestHub } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { tempDir } from "../support/temp.js";

describeWithPeers(["minio"], "a chain that was baked and pushed to a hub on S3", () => {
  it("is fetched into an empty store, and 100 children answer from warm pandas", async () => {
    const hub = await startTestHub({ s3: true });
    const env = { FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token };
    await forkdOk(["push", "--tag", "py-pandas", "demo/py-pandas"], { ...env, FORKD_HOME: linuxHome() });

    const empty = { ...env, FORKD_HOME: tempDir() };
    const fork = ["fork", "--tag", "demo/py-pandas"];
    const { json } = await forkdOk(
      [...fork, "-n", "100", "--eval", "int(pandas.Series([1, 2, 3]).sum())", "--json"],
      empty,
    );
    expect(json.children.map(({ result, exit_code }) => [result, exit_code])).toEqual(
      Array(100).fill(["6", 0]),
    );
    expect(new Set(json.children.map(({ id }) => id)).size).toBe(100);

    await hub.stop();
    const offline = await forkd([...fork, "--", "sh", "-c", "printf out; exit 3"], empty);
    expect(offline).toMatchObject({
      code: 1,
      stdout: "out",
      stderr: expect.stringContaining("exited with status 3"),
    });
  });
});

it("`bench --tag` gives the fork, memory, exec and branch figures, and leaves no tag", async () => {
  const env = { FORKD_HOME: linuxHome() };
  const tags = async () => (await forkdOk(["images", "--json"], env)).json.map(({ tag }) => tag);
  const before = await tags();
  const flags = "--tag py-base -n 2 --rounds 1 --dirty-mib 1 --json".split(" ");
  const { json } = await forkdOk(["bench", ...flags], env);
  expect(json).toMatchObject({ guest: "linux", answered: 2, host_kib_each: expect.any(Number) });
  expect(json.exec).toEqual({ first_exec_ms: expect.any(Number), exec_ms: expect.any(Number) });
  expect(json.branch.link_bytes).toBeGreaterThan(1 << 20);
  expect(await tags()).toEqual(before);
});
