import { mkdirSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { fletcher, hashInProbe, openInProbe } from "../../../bench/probe-volume.js";
import { volumeOption } from "../../../cli/options/volume.js";
import { askProbe } from "../../../runtime/bake/probe.js";
import { rememberVolumes, withRemembered } from "../../../runtime/volume/remembered.js";
import { forkd } from "../../support/cli.js";
import { makeImage } from "../../support/disks.js";
import { openEngine, probeHome } from "../../support/guests.js";
import { describeWithPeers } from "../../support/peers.js";
import { noise } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";

const folder = tempDir();
const data = noise("volume", 3 << 20);
const volumes = [{ host_path: folder, guest_path: "/data", read_only: true }];
let home, engine;

beforeAll(async () => {
  writeFileSync(join(folder, "file"), data);
  home = await probeHome();
  engine = await openEngine(home);
});

function openInFolder() {
  const targetOf = (fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return "";
    }
  };
  return readdirSync("/proc/self/fd").filter((fd) => targetOf(fd).startsWith(folder));
}

describe("children of the probe guest", () => {
  it("all read one volume, and leave nothing of it open", async () => {
    const children = await engine.fork("probe", { n: 20, volumes });
    const read = async (child) => hashInProbe(child, await openInProbe(child, "file"));
    expect(await Promise.all(children.map(read))).toEqual(Array(20).fill(fletcher([data])));
    expect(openInFolder()).toHaveLength(1 + 20);
    await Promise.all(children.map((child) => child.kill()));
    expect(openInFolder()).toEqual([]);
  });

  it("of a branch go on with its open file only if they are given the volume", async () => {
    const [source] = await engine.fork("probe", { volumes });
    const handle = await openInProbe(source, "file");
    await source.branch("reading");
    expect(await hashInProbe(source, handle)).toBe(fletcher([data]));

    const [given] = await engine.fork("reading", { volumes });
    expect(await hashInProbe(given, handle)).toBe(fletcher([data]));
    expect(given.origin.volumeList).toContain('"/data"');
    expect(given.origin.volumeList).not.toContain(folder);
    const [without] = await engine.fork("reading");
    expect(await askProbe(without, "hashFile", source.volumes.ids[0], handle)).toBe(0);
  });

  it("are killed for a request that passes the mailbox's end", async () => {
    const [child] = await engine.fork("probe", { volumes });
    await expect(askProbe(child, "askVolume", 1 << 20)).rejects.toThrow(
      "a request to a volume has 1048576 bytes",
    );
  });
});

describe("a mistake in -v is named before anything is fetched", () => {
  it.each([
    [[`${folder}`], "Write it as DIR:/PATH/IN/GUEST"],
    [[`${folder}:data`], "Write it as"],
    [[`${folder}:/data:readonly`], "with :ro or :rw"],
    [[`${folder}/file:/data`], "neither a folder nor an ext4 image"],
    [[`${folder}/${"x".repeat(300)}:/data`], "cannot be reached (ENAMETOOLONG)"],
    [[`${folder}://`], "guest_path of volume 1 must not be /"],
    [[`${folder}:/data/../proc`], "must not hold .."],
    [[`${folder}:/data`, `${folder}:/data/`], "a guest path of their own"],
  ])("%j", async (typed, message) => {
    const fork = async () =>
      engine.fork("missing", { volumes: typed.flatMap((each) => volumeOption().parseArg(each)) });
    await expect(fork()).rejects.toThrow(message);
  });

  it("by the command", async () => {
    const env = { FORKD_HOME: home, FORKD_HUB_URL: "http://127.0.0.1:1" };
    const result = await forkd(["fork", "--tag", "missing", "-v", `${folder}/none:/data`], env);
    expect([result.code, result.stderr]).toEqual([1, expect.stringContaining("none does not exist")]);
  });
});

describeWithPeers(["mke2fs"], "a disk image", () => {
  it("has many readers or one writer", async () => {
    const host_path = makeImage(tempDir());
    const fork = (read_only, n) =>
      engine.fork("probe", { n, volumes: [{ host_path, guest_path: "/disk", read_only }] });
    await expect(fork(false, 2)).rejects.toThrow("cannot be written by several children");
    const readers = await fork(true, 2);
    await expect(fork(false)).rejects.toMatchObject({ code: "FORKD_IN_USE" });
    await Promise.all(readers.map((child) => child.kill()));
    await fork(false);
    await expect(fork(true)).rejects.toMatchObject({ code: "FORKD_IN_USE" });
  });
});

it("the volumes of `snapshot --volume` stay with that snapshot, and give way to -v", async () => {
  await rememberVolumes(engine.store, await engine.store.getTag("probe"), volumes);
  mkdirSync(join(folder, "other"));
  const other = [{ host_path: join(folder, "other"), guest_path: "/data/" }];
  expect(await withRemembered(engine.store, "probe", undefined)).toEqual(volumes);
  expect(await withRemembered(engine.store, "probe", other)).toEqual(other);
  const [child] = await engine.fork("probe");
  await child.branch("over");
  expect(await withRemembered(engine.store, "over", undefined)).toBeUndefined();
});
