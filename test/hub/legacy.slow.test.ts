import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { unpack } from "../../store/index.js";
import {
  expectFiles,
  extract,
  legacyChain,
  legacyPack,
  saved,
  sha256,
  shell,
} from "../store/pack/support.js";
import { addSnapshot, fingerprints, noise, TEST_PLATFORM } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { newUser } from "../support/transfers.js";
import { newHub, onEachBackEnd } from "./fixture.js";

const DISK = noise("disk", 300_000);

/** A hub with a chain of forkd 0.5 as the public `team/py.app:v1`. */
async function hubWithChain(backEnds, rootfs) {
  const hub = await newHub(backEnds);
  const publisher = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.adminToken });
  const links = legacyChain({ rootfs });
  const { snapshot } = await unpack(publisher.store, legacyPack(links, { disk: DISK }));
  await publisher.push(snapshot, "team/py.app:v1", { isPublic: true, description: "From 0.5" });
  return { hub, publisher, snapshot, head: links.at(-1).files };
}

/** The steps and checks of forkd 0.5's `pull`, with GNU tar and zstd. */
async function pullAsLegacy(hub, name, version) {
  const download = async (url) => {
    const response = await fetch(url);
    expect(response.status).toBe(200);
    return saved(Buffer.from(await response.arrayBuffer()));
  };
  const index = JSON.parse(readFileSync(await download(`${hub.url}/registry.json`)));
  expect(index.schema_version).toBe(1);
  const { url } = index.packages[name].versions[version];
  const folder = extract(await download(url));
  const manifest = parse(readFileSync(join(folder, "manifest.toml"), "utf8"));
  expect(manifest).toMatchObject({
    forkd_pack_version: 1,
    created_at: expect.any(String),
    forkd_version: expect.any(String),
  });
  const files = Object.fromEntries(
    manifest.files.map(({ path }) => [path, readFileSync(join(folder, path))]),
  );
  expect(Object.fromEntries(manifest.files.map((file) => [file.path, file.sha256]))).toEqual(
    fingerprints(files),
  );
  if (!manifest.rootfs) return { manifest, files };
  const sidecar = await download(url.replace(/[^/]*$/, `${manifest.rootfs.sha256.slice(0, 16)}.rootfs.zst`));
  return { manifest, files, disk: shell('zstd -dc "$1"', folder, sidecar) };
}

onEachBackEnd("registry.json", (backEnds) => {
  test("gives forkd 0.5 a chain's head as a base, with its disk as a sidecar", async () => {
    const target = join(tempDir(), "python.ext4");
    const { hub, head } = await hubWithChain(backEnds, target);
    const { manifest, files, disk } = await pullAsLegacy(hub, "team/py.app", "v1");
    expect(manifest).toMatchObject({
      tag: "py_app-v1",
      rootfs: { target_path: target, sha256: sha256(DISK), size: DISK.length },
    });
    expect(sha256(disk)).toBe(sha256(DISK));
    const { parent_tag, parent_content_hash, ...rest } = JSON.parse(head["snapshot.json"]);
    expect([parent_tag, JSON.parse(files["snapshot.json"])]).toEqual(["numpy", rest]);
    expect(fingerprints(files)).toEqual(fingerprints({ ...head, "snapshot.json": files["snapshot.json"] }));

    const user = await newUser(`${hub.url}/registry.json`);
    await user.pull("team/py.app@v1");
    await expectFiles(user.store, "py_app-v1", { ...files, "rootfs.ext4": DISK });
    expect(existsSync(target)).toBe(false);
  });

  test("lists only public snapshots that forkd 0.5 could run", async () => {
    const { hub, publisher, snapshot, head } = await hubWithChain(backEnds);
    const push = async (name, more) =>
      publisher.push(await addSnapshot(publisher.store, { tag: "x", ...more }), name, { isPublic: true });
    await publisher.push(snapshot, "team/private:v1");
    await push("team/py.app:baked", { files: head, platform: TEST_PLATFORM });
    await push("team/py.app:disk", { files: { "rootfs.ext4": DISK } });
    await push("team/py.app:__proto__", { files: head });
    await hub.admin.pushArtifact("team/py.app", "other", ["x"]);
    const { packages } = (await hub.admin.ok("GET", "/registry.json")).json;
    expect(Object.keys(packages)).toEqual(["team/py.app"]);
    const { description, versions } = packages["team/py.app"];
    expect([description, Object.keys(versions).sort()]).toEqual(["From 0.5", ["__proto__", "v1"]]);
    expect(await hub.anonymous.outcome("GET", versions.v1.url.replace("py.app", "private"))).toBe(
      "401 UNAUTHORIZED",
    );
    expect(await hub.anonymous.outcome("GET", versions.v1.url.replace("/v1/", "/baked/"))).toBe(
      "404 NOT_FOUND",
    );
  });
});

test("keeps the disk inside the pack if snapshot.json would have it written to anything but a disk image", async () => {
  const { hub } = await hubWithChain({}, join(tempDir(), "notes.txt"));
  const { manifest, files } = await pullAsLegacy(hub, "team/py.app", "v1");
  expect([manifest.rootfs, sha256(files["rootfs.ext4"])]).toEqual([undefined, sha256(DISK)]);
});
