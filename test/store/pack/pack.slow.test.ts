import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { beforeAll, describe, expect, it } from "vitest";
import { compress, decompress } from "zstd-napi";
import { blobsOf, encodeManifest } from "../../../schemas/manifest.js";
import { pack, unpack } from "../../../store/index.js";
import { parseSnapshot } from "../../../store/snapshot.js";
import { CLI, forkd, forkdOk, startForkd } from "../../support/cli.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import {
  addSnapshot,
  copyBlobs,
  flipByte,
  makeChain,
  noise,
  TEST_PLATFORM,
  tempStore,
} from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { putBlob, readBlob } from "../forge.js";
import { expectFiles, extract, packed, readText, refusal, saved, sha256, shell, tagsOf } from "./support.js";

let source;
let base;
let numpy;
let pandas;
let path;
beforeAll(async () => {
  source = await tempStore();
  [base, numpy, pandas] = await makeChain(source, { pages: 200, platform: TEST_PLATFORM });
  path = await packed(source, pandas.snapshot, { description: 'Warm "pandas"\né' });
});
const hashOf = (file) => sha256(readFileSync(file));

describe("a pack", () => {
  it("gives the same snapshot in another store, and again without an error", async () => {
    const store = await tempStore();
    for (let round = 0; round < 2; round++) {
      const result = await unpack(store, path);
      expect(result).toMatchObject({ name: "pandas", format: "v3", description: 'Warm "pandas"\né' });
      expect(result.snapshot.digest).toBe(pandas.snapshot.digest);
    }
    await expectFiles(store, "pandas", pandas.files);
    expect(await store.listTags()).toMatchObject([{ tag: "pandas", bootable: true }]);
    expect(hashOf(await packed(store, pandas.snapshot))).toBe(hashOf(await packed(source, pandas.snapshot)));
  });

  it("starts with a manifest that forkd 0.5 can parse, and so refuses for its version", () => {
    expect(String(shell('zstd -dc "$1" | tar t', undefined, path)).split("\n")[0]).toBe("manifest.toml");
    const manifest = parse(readText(extract(path), "manifest.toml"));
    const text = expect.any(String);
    expect(manifest).toMatchObject({
      forkd_pack_version: 3,
      tag: "pandas",
      created_at: text,
      forkd_version: text,
    });
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  it("mends a damaged blob", async () => {
    const store = await tempStore();
    await unpack(store, path);
    flipByte(store.blobs.path(pandas.snapshot.links[0].data[0].digest));
    await unpack(store, path);
    expect(await store.verify(["pandas"])).toMatchObject([{ ok: true }]);
  });

  it("is not written from a damaged store, and the old file stays", async () => {
    const store = await tempStore();
    await unpack(store, path);
    flipByte(store.blobs.path(pandas.snapshot.links[1].data[0].digest));
    const out = saved("old");
    await expect(pack(store, pandas.snapshot, out, { tag: "a" })).rejects.toMatchObject({
      code: "FORKD_CORRUPT",
    });
    expect([readText(out), readdirSync(join(out, ".."))]).toEqual(["old", ["pack"]]);
  });

  it("replaces a tag only with force, and only if it is whole", async () => {
    const store = await tempStore();
    const files = { vmstate: noise("mine", 100) };
    await addSnapshot(store, { files, tag: "pandas" });
    expect(await refusal(store, path)).toMatch(/^FORKD_TAG_EXISTS/);
    expect(await refusal(store, readFileSync(path).subarray(0, -2), { force: true })).toMatch(
      /^FORKD_CORRUPT/,
    );
    await expectFiles(store, "pandas", files);
    await unpack(store, path, { tag: " other " });
    await unpack(store, path, { force: true });
    await expectFiles(store, "pandas", pandas.files);
    expect(await tagsOf(store)).toEqual(["other", "pandas"]);
  });
});

describeWithPeers(["oras"], "a pack's OCI layout", () => {
  it("is copied by oras", () => {
    const copy = tempDir();
    shell(
      '"$1" cp --from-oci-layout .:pandas --to-oci-layout "$2:copy"',
      extract(path),
      findPeer("oras"),
      copy,
    );
    expect(JSON.parse(readText(copy, "index.json")).manifests[0].digest).toBe(pandas.snapshot.digest);
  });
});

describe("a thin pack", () => {
  let thin;
  beforeAll(async () => {
    thin = await packed(source, pandas.snapshot, { since: numpy.snapshot });
  });

  it("holds only the new link, and lists the others", async () => {
    const folder = extract(thin);
    expect(parse(readText(folder, "manifest.toml")).needs).toEqual(numpy.snapshot.links.map(({ id }) => id));
    const own = blobsOf({ links: pandas.snapshot.links.slice(2) });
    expect(readdirSync(join(folder, "blobs/sha256"))).toHaveLength(own.length + 2);
    const store = await tempStore();
    await unpack(store, await packed(source, numpy.snapshot, { tag: "numpy" }));
    expect((await unpack(store, thin)).snapshot.digest).toBe(pandas.snapshot.digest);
    await expectFiles(store, "pandas", pandas.files);
  });

  it("names the absent link before its blobs are read", async () => {
    const store = await tempStore();
    await unpack(store, await packed(source, base.snapshot, { tag: "base" }));
    const absent = numpy.snapshot.links[1].id.slice(7, 19);
    const start = readFileSync(thin).subarray(0, 300_000);
    expect(await refusal(store, start)).toMatch(new RegExp(`^FORKD_MISSING_BLOB.*lacks: ${absent}$`));
  });

  it("goes over another encoding of the links that it needs", async () => {
    const store = await tempStore();
    await copyBlobs(source, store, numpy.snapshot);
    const links = numpy.snapshot.links.map((link) => {
      const bytes = compress(decompress(readBlob(store, link.index)), { compressionLevel: -5 });
      return { ...link, index: putBlob(store, bytes) };
    });
    await store.setTag("numpy", parseSnapshot(encodeManifest({ links, platform: TEST_PLATFORM })));
    await store.prune();
    const { snapshot } = await unpack(store, thin);
    expect(snapshot.digest).not.toBe(pandas.snapshot.digest);
    await expectFiles(store, "pandas", pandas.files);
    await unpack(store, path);
  });
});

describe("a pack as people have it", () => {
  const repack = "zstd -dc $1 | tar x;";
  const edit = (command) =>
    `${repack} (${command}) < manifest.toml > ../new; mv ../new manifest.toml; tar c *`;
  it.each([
    ["a plain tar", "zstd -dc $1"],
    ["gzip", "zstd -dc $1 | gzip -1"],
    ["xz", "zstd -dc $1 | xz -0"],
    ["many frames", "zstd -dc $1 | split -b 100001 --filter 'zstd -q'"],
    ["pzstd's frames", "zstd -dc $1 | pzstd -q"],
    ["the longest window", "zstd -dc $1 | zstd -q -1 --long=31"],
    ["./ prefixes and folders", `${repack} tar c . | zstd -q`],
    ["PAX, and the manifest last", `${repack} tar c --posix blobs index.json oci-layout manifest.toml`],
    ["litter", `${repack} touch .DS_Store ._index.json README; tar c .`],
    ["CRLF", edit("sed 's/$/\\r/'")],
    ["a byte-order mark", edit("printf '\\xef\\xbb\\xbf'; cat")],
    ["UTF-16", edit("iconv -f utf-8 -t utf-16")],
    ["keys of a later release", edit("cat; echo '[signature]'; echo 'kind = 1'")],
  ])("gives the same snapshot: %s", async (_, script) => {
    const file = saved(shell(`mkdir x; cd x; ${script}`, tempDir(), path), "mon café (1).bin");
    const { name, snapshot } = await unpack(await tempStore(), file);
    expect([name, snapshot.digest]).toEqual(["pandas", pandas.snapshot.digest]);
  });

  it.each([
    [/BAD_INPUT.*is empty/, "true"],
    [/BAD_INPUT.*a web page/, "echo '<!DOCTYPE html><title>Sign in</title>'"],
    [/BAD_INPUT.*zip file/, "printf 'PK\\x03\\x04 and so on'"],
    [/BAD_INPUT.*has no manifest.toml/, `${repack} tar c blobs`],
    [/BAD_INPUT.*from inside that folder/, `${repack} tar c -C .. x`],
    [/CORRUPT.*unexpected end/, "head -c 1000000 $1"],
    [/CORRUPT.*incomplete/, `${repack} rm blobs/sha256/$(ls -S blobs/sha256 | sed -n 1p); tar c .`],
    [/NEWER_FORMAT.*version 4/, edit("sed 's/version = 3/version = 4/'")],
    [/BAD_MANIFEST.*at line 2/, edit("sed 's/^tag = /tag /'")],
    [/BAD_REFERENCE.*not a valid tag/, edit('sed \'s|"pandas"$|"hub.test/a/b:latest"|\'')],
  ])("or a message that names the cause: %s", async (message, script) => {
    expect(await refusal(await tempStore(), shell(`mkdir x; cd x; ${script}`, tempDir(), path))).toMatch(
      message,
    );
  });
});

describe("the commands", () => {
  it("stream from one store to another", async () => {
    const store = await tempStore();
    const script = `FORKD_HOME=$3 "$1" "$2" pack --tag $5 $6 -o - | FORKD_HOME=$4 "$1" "$2" unpack - --json`;
    const pipe = (...args) =>
      JSON.parse(
        shell(`(${script}) 2> /dev/null`, undefined, process.execPath, CLI, source.home, store.home, ...args),
      );
    expect(pipe("base")).toMatchObject({ tag: "base", digest: base.snapshot.digest, bootable: true });
    expect(pipe("pandas", "--since=base")).toMatchObject({
      tags: ["pandas"],
      digest: pandas.snapshot.digest,
    });
  });

  it("name the file as forkd 0.5 does, and replace it", async () => {
    const cwd = tempDir();
    await source.setTag("_py3.12", base.snapshot);
    writeFileSync(join(cwd, "py3-12.forkd-snapshot.tar.zst"), "old");
    const args = ["pack", "--tag", "_py3.12", "--base-image", "python:3.12", "--json"];
    const { json } = await forkdOk(args, { FORKD_HOME: source.home }, { cwd });
    expect(readdirSync(cwd)).toEqual(["py3-12.forkd-snapshot.tar.zst"]);
    expect(json).toMatchObject({ format: "v3", size_bytes: statSync(json.path).size, needs: [] });
    expect(await unpack(await tempStore(), json.path)).toMatchObject({
      name: "_py3.12",
      baseImage: "python:3.12",
    });
  });

  it("fail when the reader of the pack leaves", async () => {
    const child = startForkd(["pack", "--tag", "pandas", "-o", "-"], { FORKD_HOME: source.home });
    child.stdout.destroy();
    expect((await once(child, "close"))[0]).toBe(1);
  });

  it.each([
    [["pack", "--tag", "pandas", "-o", "-", "--json"], 2, /cannot share/],
    [["pack", "--tag", "pandas", "-o", "absent/pack"], 1, /folder .* does not exist/],
    [["pack", "--tag", "pandas", "--format", "v2"], 1, /Firecracker cannot resume/],
    [["pack", "--tag", "pandas", "--format", "v2", "--since", "base"], 2, /no thin packs/],
    [["unpack", "absent"], 1, /does not exist/],
    [["unpack", "."], 1, /is a folder/],
  ])("refuse %j", async (args, code, stderr) => {
    const result = await forkd(args, { FORKD_HOME: source.home }, { cwd: tempDir() });
    expect(result).toMatchObject({ code, stderr: expect.stringMatching(stderr) });
  });
});
