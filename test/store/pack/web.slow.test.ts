import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { describe, expect, it } from "vitest";
import { findSnapshot } from "../../../runtime/find/find-snapshot.js";
import { formatReference, parseReference } from "../../../schemas/reference.js";
import { unpack } from "../../../store/index.js";
import { newHub } from "../../hub/fixture.js";
import { sharedMinio } from "../../support/minio.js";
import { describeWithPeers } from "../../support/peers.js";
import { deadHost, serve } from "../../support/servers.js";
import { addSnapshot, makeChain, noise, PAGE, tempStore, withLease } from "../../support/snapshots.js";
import { expectFailure, newUser } from "../../support/transfers.js";
import { expectFiles, legacyChain, legacyPack, packed, saved, sha256 } from "./support.js";

const chain = legacyChain();
const disk = noise("disk", 5 * PAGE);

/** A web server with a pack, its sidecar and an index. `files` may be changed, and hold handlers. */
async function site() {
  const path = legacyPack([chain[0]], { disk });
  const sidecar = `${sha256(disk).slice(0, 16)}.rootfs.zst`;
  const bytes = readFileSync(path);
  const files = {
    "/packs/old.tar.zst": bytes,
    [`/packs/${sidecar}`]: readFileSync(join(dirname(path), sidecar)),
  };
  const server = await serve((req, res) => {
    const body = files[req.url.split("?")[0]];
    if (typeof body === "function") body(req, res);
    else res.writeHead(body ? 200 : 404).end(body);
  });
  const entry = {
    url: `${server.url}/packs/old.tar.zst`,
    sha256: sha256(bytes).toUpperCase(),
    memory_mib: 512,
  };
  const versions = {
    latest: entry,
    "1.0+old": { url: "packs/old.tar.zst" },
    bad: { ...entry, sha256: sha256("") },
  };
  const index = JSON.stringify(
    { schema_version: 1, packages: { "Ada/python": { versions }, "ada/broken": 1 } },
    null,
    2,
  );
  files["/registry.json"] = `\ufeff${index.replaceAll("\n", "\r\n")}`;
  const user = await newUser(`${server.url}/registry.json/`, { FORKD_HUB_TOKEN: "secret" });
  return { ...server, files, bytes, sidecar, user, expected: { ...chain[0].files, "rootfs.ext4": disk } };
}

describe("pulling a pack's URL", () => {
  it("fetches it and its sidecar, sends no token and prints no signature", async () => {
    const { url, user, requests, expected, sidecar } = await site();
    const { stdout, stderr } = await user.ok(["pull", ` ${url}/packs/old.tar.zst?X-Amz-Signature=hush`]);
    expect(stdout + stderr).not.toContain("hush");
    await expectFiles(user.store, "base", expected);
    expect(requests.map((request) => basename(request.url))).toEqual([
      "old.tar.zst?X-Amz-Signature=hush",
      sidecar,
    ]);
    expect(requests.filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  it.each([true, false])("follows a redirect and goes on after a break (ranges: %s)", async (hasRanges) => {
    const { url, user, files, bytes, expected, seen } = await site();
    files["/packs/latest"] = (_, res) => res.writeHead(302, { location: "/cdn" }).end();
    files["/cdn"] = (req, res) => {
      const start = hasRanges ? Number(/\d+/.exec(req.headers.range ?? "0")[0]) : 0;
      res.writeHead(start ? 206 : 200, {
        "content-length": bytes.length - start,
        "content-range": `bytes ${start}-`,
      });
      if (req.headers.range) res.end(bytes.subarray(start));
      else res.write(bytes.subarray(0, 9000), () => setTimeout(() => res.destroy(), 100));
    };
    await user.pull(`${url}/packs/latest`, { tag: "mine" });
    await expectFiles(user.store, "mine", expected);
    expect(seen("GET", "/cdn")).toHaveLength(2);
  });

  it("leaves the old tag if the sidecar is missing", async () => {
    const { url, user, files, sidecar } = await site();
    await addSnapshot(user.store, { files: chain[1].files, tag: "base" });
    delete files[`/packs/${sidecar}`];
    expectFailure(
      await user.run(["pull", `${url}/packs/old.tar.zst`, "--force"]),
      "FORKD_MISSING_BLOB",
      sidecar,
    );
    await expectFiles(user.store, "base", chain[1].files);
  });
});

describe("a forkd 0.5 index", () => {
  it("serves owner/name@version, under the pack's tag", async () => {
    const { user, expected } = await site();
    expect(await user.json(["pull", "Ada/python"])).toMatchObject({ tag: "base" });
    await user.pull(" ada/Python@1.0+old ", { tag: "old" });
    expect(await user.tags()).toEqual(["base", "old"]);
    await expectFiles(user.store, "old", expected);
  });

  it.each([
    ["ada/python@bad", "FORKD_CORRUPT", /the index says/],
    ["ada/python@2", "FORKD_NO_SUCH_TAG", /no version "2"/],
    ["ada/python@constructor", "FORKD_NO_SUCH_TAG", /no version/],
    ["ada/absent", "FORKD_NO_SUCH_TAG", /no package/],
    ["ada/broken", "FORKD_BAD_INPUT", /ada\/broken: .*expected object/],
    ["ada/python", "FORKD_BAD_INPUT", /a web page/, "<!doctype html>"],
    ["ada/python", "FORKD_LIMIT", /larger than/, " ".repeat(5 << 20)],
  ])("refuses %s with %s", async (typed, code, message, index) => {
    const { user, files } = await site();
    if (index) files["/registry.json"] = index;
    await expect(user.pull(typed)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
    expect(await user.tags()).toEqual([]);
  });

  it("is fetched from once when a snapshot is missing", async () => {
    const { url, host, user, files, seen } = await site();
    const source = await tempStore();
    const { snapshot } = (await makeChain(source)).at(-1);
    files["/packs/old.tar.zst"] = readFileSync(await packed(source, snapshot));
    files["/registry.json"] = JSON.stringify({
      packages: { "ada/py": { versions: { v1: { url: "packs/old.tar.zst" } } } },
    });
    const find = () =>
      withLease(user.store, (lease) =>
        findSnapshot(user.store, lease, "ada/py@v1", { hub: `${url}/registry.json` }),
      );
    for (let round = 0; round < 2; round++) expect((await find()).digest).toBe(snapshot.digest);
    expect(seen("GET", "old.tar.zst")).toHaveLength(1);
    expect(await user.tags()).toEqual([`${host}/ada/py:v1`]);
  });

  it("takes no push", async () => {
    const { user, requests } = await site();
    await makeChain(user.store, { tags: ["base"] });
    expectFailure(
      await user.run(["push", "--tag", "base", "ada/python"]),
      "FORKD_BAD_INPUT",
      /forkd 0.5 index/,
    );
    expect(requests).toEqual([]);
  });
});

describeWithPeers(["minio"], "pushing to a presigned URL", () => {
  it("stores a pack, and prints no signature, even when it is refused", async () => {
    const minio = await sharedMinio();
    const object = { Bucket: await minio.newBucket(), Key: "pandas" };
    const url = await getSignedUrl(minio.client, new PutObjectCommand(object));
    const user = await newUser(`http://${await deadHost()}`, { FORKD_HUB_TOKEN: "secret" });
    const { snapshot } = (await makeChain(user.store)).at(-1);
    const pushed = await user.ok([
      "push",
      "--tag",
      "pandas",
      url,
      "--description",
      "Warm",
      "--base-image",
      "python",
    ]);
    const result = await unpack(await tempStore(), (await minio.client.getObject(object)).Body);
    expect(result).toMatchObject({ name: "pandas", description: "Warm", baseImage: "python" });
    expect(result.snapshot.digest).toBe(snapshot.digest);

    const refused = await user.run(["push", "--tag", "pandas", url.replace("/pandas", "/other"), "--json"]);
    expectFailure(refused, "FORKD_HUB_REFUSED", /403.*\n.*expired/);
    for (const { stdout, stderr } of [pushed, refused])
      expect(stdout + stderr).not.toMatch(/X-Amz|forkd-test%2F/);
  });
});

describe("the hub", () => {
  async function hubWithChain() {
    const hub = await newHub();
    const user = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.admin.token });
    const [, numpy, pandas] = await makeChain(user.store);
    await user.push(pandas.snapshot, "admin/pandas");
    return { hub, user, numpy, pandas, path: "/api/v1/repositories/admin/pandas/-/snapshots/latest/pack" };
  }

  it("offers the bytes that pack writes, whole or thin, and counts a pull", async () => {
    const { hub, user, numpy, pandas, path } = await hubWithChain();
    const { bytes, headers } = await hub.admin.ok("GET", path);
    expect(headers["content-disposition"]).toBe('attachment; filename="pandas.forkd-snapshot.tar.zst"');
    expect(sha256(bytes)).toBe(sha256(readFileSync(await packed(user.store, pandas.snapshot))));
    await expect
      .poll(async () => (await hub.admin.api("GET", "/repositories/admin/pandas")).pulls, { timeout: 30_000 })
      .toBe(1);

    await user.push(numpy.snapshot, "admin/numpy");
    const thin = await user.json(["pack", "--tag", "pandas", "--since", "admin/numpy", "-o", saved("")]);
    expect(sha256((await hub.admin.ok("GET", `${path}?since=${thin.needs[1]}`)).bytes)).toBe(
      sha256(readFileSync(thin.path)),
    );
    expect(await hub.admin.outcome("GET", `${path}?since=${pandas.snapshot.digest}`)).toBe("400 BAD_REQUEST");
  });

  it("breaks off a pack whose blob is damaged, and goes on serving", async () => {
    const { hub, pandas, path } = await hubWithChain();
    const { digest, size } = pandas.snapshot.links[2].data[0];
    await hub.tamper(await hub.keyOf(digest), noise("other", size));
    await expect(hub.admin.call("GET", path)).rejects.toThrow();
    expect(await hub.anonymous.outcome("GET", "/healthz")).toBe("200");
  });

  it("is pulled from and pushed to by addresses pasted from a browser", async () => {
    const { hub, user, pandas, path } = await hubWithChain();
    for (const pasted of [
      "/r/admin/pandas/",
      "/r/admin/pandas/-/snapshots/latest?file=memory.bin#map",
      path,
    ]) {
      const { reference, snapshot } = await user.pull(hub.url + pasted);
      expect([reference, snapshot.digest]).toEqual([
        `${hub.host}/admin/pandas:latest`,
        pandas.snapshot.digest,
      ]);
    }
    const pushed = await user.json(["push", "--tag", "base", `${hub.url}/r/admin/base`]);
    expect(pushed.reference).toBe(`${hub.host}/admin/base:latest`);
  });
});

it.each([
  [" Hub.Test/Demo/Py:V1\r\n", "hub.test/demo/py:V1"],
  ["https://hub.test/demo/py:v1/", "hub.test/demo/py:v1"],
  ["oci://hub.test/r/py", "hub.test/r/py:latest"],
  ["https://ada:hush@hub.test/r/demo/py/-/tags?q=1", "hub.test/demo/py:latest"],
  ["hub.test/r/demo/py/-/tags/v1/history", "hub.test/demo/py:v1"],
  ["https://hub.test/v2/demo/py/manifests/v1", "hub.test/demo/py:v1"],
  [
    `https://hub.test/r/a/b/c/-/snapshots/sha256%3A${"0".repeat(64)}`,
    `hub.test/a/b/c@sha256:${"0".repeat(64)}`,
  ],
])("reads the reference %j", (typed, expected) => {
  expect(formatReference(parseReference(typed))).toBe(expected);
});
