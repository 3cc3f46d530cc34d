import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, describe, expect, it } from "vitest";
import { openStore } from "../../store/open-store.js";
import { packagePath } from "../../store/package-root.js";
import { clientEnv } from "../support/client-env.js";
import { probeHome } from "../support/guests.js";
import { startTestHub } from "../support/hub.js";
import { addSnapshot } from "../support/snapshots.js";
import { expectFailure, newUser } from "../support/transfers.js";

let hub;
let publisher;
let probe;

beforeAll(async () => {
  hub = await startTestHub();
  publisher = await newUser(hub.url, { FORKD_HOME: await probeHome(), FORKD_HUB_TOKEN: hub.token });
  probe = await publisher.store.getTag("probe");
  await publisher.push(probe, "demo/probe");
});

const stranger = (token = hub.token) => newUser(hub.url, { FORKD_HUB_TOKEN: token });

it("a program that imports forkd/runtime forks a missing tag, with no command line and no daemon", async () => {
  const program = `
    import { openRuntime } from "forkd/runtime";
    const runtime = await openRuntime();
    const groups = await Promise.all([2, 3].map((n) => runtime.fork("demo/probe", { n })));
    console.log(new Set(groups.flat().map((child) => child.id)).size);
    await runtime.close();`;
  const env = clientEnv({ FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token });
  const options = { cwd: packagePath(), env: { ...process.env, ...env } };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--input-type=module", "-e", program],
    options,
  );
  expect(stdout).toBe("5\n");
  const tags = await (await openStore(env.FORKD_HOME)).listTags();
  expect(tags).toMatchObject([{ tag: `${hub.host}/demo/probe:latest`, digest: probe.digest }]);
});

describe("`forkd fork` fails clearly, and leaves no tag, for", () => {
  async function expectRefusal(user, name, code, message) {
    expectFailure(await user.run(["fork", "--tag", name]), code, message);
    expect(await user.store.listTags()).toEqual([]);
  }

  const cpu = (change) => (platform) => ({ ...platform, cpu: { ...platform.cpu, ...change } });
  it.each([
    [
      "another architecture",
      (platform) => ({ ...platform, arch: "aarch64" }),
      /aarch64, and this forkd has x86_64/,
    ],
    [
      "a newer state",
      (platform) => ({ ...platform, state_version: 7 }),
      /state version 7, and this forkd has 1/,
    ],
    ["a newer agent", (platform) => ({ ...platform, agent_protocol: 3 }), /agent protocol 3/],
    ["another vendor", cpu({ vendor: "CentaurHauls" }), /CentaurHauls, and this host's is \w{12}/],
    [
      "a missing feature",
      cpu({ features: ["sse2", "avx2048"] }),
      /it uses avx2048, which this host's CPU lacks/,
    ],
  ])("a snapshot with %s", async (_what, change, message) => {
    // Without a recipe that could be replayed, so that it cannot be booted again either.
    const files = { "memory.bin": Buffer.from("memory") };
    const snapshot = await addSnapshot(publisher.store, { files, platform: change(probe.platform) });
    await publisher.push(snapshot, "demo/foreign");
    await expectRefusal(await stranger(), "demo/foreign", "FORKD_INCOMPATIBLE_PLATFORM", message);
  });

  it("another monitor's files", async () => {
    await publisher.push(
      await addSnapshot(publisher.store, { files: { vmstate: Buffer.from("x") } }),
      "demo/other",
    );
    await expectRefusal(await stranger(), "demo/other", "FORKD_NOT_BOOTABLE", /forkd export/);
  });

  it("a wrong token", async () => {
    await expectRefusal(await stranger("not-the-token"), "demo/probe", "FORKD_UNAUTHORIZED", /token/);
  });

  it("a name that the hub lacks", async () => {
    await expectRefusal(await stranger(), "demo/absent", "FORKD_NO_SUCH_TAG", /demo\/absent/);
  });
});
