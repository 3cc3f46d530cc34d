import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { shortDigest } from "../../../schemas/digest.js";
import { localHubRecordPath } from "../../../schemas/local-hub.js";
import { MAX_DEPTH } from "../../../schemas/manifest.js";
import { Client } from "../../hub/client.js";
import { makeBlob, upload } from "../../registry/helpers.js";
import { startDockerRegistry } from "../../support/docker-registry.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { faultyFront, forwardProxy, refuse, serve } from "../../support/servers.js";
import {
  fingerprints,
  flipByte,
  makeChain,
  noise,
  PAGE,
  restoredFiles,
  TEST_PLATFORM,
  withLease,
} from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { onTerminal } from "../../support/terminal.js";
import { bytesOf, expectFailure, newUser } from "../../support/transfers.js";

let hub;
beforeAll(async () => {
  hub = await startTestHub();
});

/** An admin of `on`, with a chain of their own. */
async function newAuthor(seed, on = hub) {
  const author = await newUser(on.url, { FORKD_HUB_TOKEN: on.token });
  const [base, numpy, pandas] = await makeChain(author.store, { seed, platform: TEST_PLATFORM });
  return { author, base, numpy, pandas };
}

for (const [title, peers, options] of [
  ["a directory", [], {}],
  ["MinIO, with downloads redirected to it", ["minio"], { s3: true, args: ["--redirect-downloads"] }],
]) {
  describeWithPeers(peers, `a hub on ${title}`, () => {
    it("moves only the last link each way, across repositories, and gives back the same bytes", async () => {
      const own = await startTestHub(options);
      const { author, numpy, pandas } = await newAuthor("chain", own);
      const { links } = pandas.snapshot;
      await author.push(numpy.snapshot, "demo/numpy");
      // From another store, which has no memory of where the ancestors went.
      const { author: colleague } = await newAuthor("chain", own);
      expect((await colleague.push(pandas.snapshot, "other/pandas")).uploadedBytes).toBe(bytesOf(links[2]));
      expect((await colleague.push(pandas.snapshot, "other/pandas")).uploadedBytes).toBe(0);
      expect(await own.storedBytes()).toBe(bytesOf(...links) + "{}".length);

      const reader = await newUser(own.url, { FORKD_HUB_TOKEN: own.token });
      await reader.pull("demo/numpy");
      expect((await reader.pull("other/pandas")).downloadedBytes).toBe(bytesOf(links[2]));
      expect(await reader.exported("demo/numpy")).toEqual(fingerprints(numpy.files));
      expect(await reader.exported("other/pandas")).toEqual(fingerprints(pandas.files));
      await own.stop();
    });
  });
}

it("refuses a wrong token or none in one request, and leaves no tag on either side", async () => {
  const { author, base } = await newAuthor("token");
  await author.push(base.snapshot, "token/private");
  const front = await faultyFront(hub.url);
  const wrong = { FORKD_HUB_URL: front.url, FORKD_HUB_TOKEN: "hunter2-is-not-the-token" };
  for (const args of [
    ["push", "token/base"],
    ["pull", "token/private"],
  ]) {
    const result = await author.run(args, wrong);
    expectFailure(result, "FORKD_UNAUTHORIZED", "did not accept the token from FORKD_HUB_TOKEN");
    expect(result.stderr).not.toContain("hunter2");
  }
  expect(front.requests).toHaveLength(2);
  expectFailure(
    await author.run(["pull", "token/private"], { FORKD_HUB_TOKEN: "" }),
    "FORKD_UNAUTHORIZED",
    "wants credentials",
  );
  expect(await author.tags()).toEqual(["base", "numpy", "pandas"]);
  await expect(author.pull("token/base")).rejects.toMatchObject({ code: "FORKD_NO_SUCH_TAG" });
});

it("repairs a hub's damaged blob by pushing again", async () => {
  const { author, base } = await newAuthor("repair");
  await author.push(base.snapshot, "repair/base");
  const [blob] = base.snapshot.links[0].data;
  const { key } = (await hub.objects()).find(
    (object) =>
      object.size === blob.size &&
      readFileSync(join(hub.location.data, "storage", object.key)).equals(
        readFileSync(author.store.blobs.path(blob.digest)),
      ),
  );
  flipByte(join(hub.location.data, "storage", key));
  const reader = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
  expectFailure(await reader.run(["pull", "repair/base"]), "FORKD_CORRUPT", "forkd hub verify");
  expect((await hub.run(["verify"])).code).toBe(1);
  expectFailure(await reader.run(["pull", "repair/base"]), "FORKD_MISSING_BLOB", blob.digest);
  expect(await reader.json(["snapshot-info", "repair/base"])).toMatchObject({
    status: "failed",
    bootable: false,
  });
  expect(await reader.tags()).toEqual([]);

  expect((await author.push(base.snapshot, "repair/base")).uploadedBytes).toBe(blob.size);
  await reader.pull("repair/base");
});

it("uploads again what a collection takes before the commit", async () => {
  const own = await startTestHub();
  const front = await faultyFront(own.url, (req, _, forward) => {
    if (!req.url.includes("/manifests/") || front.seen("PUT", "/manifests/").length > 1) return false;
    own.run(["gc", "--grace", "0s"]).then(() => forward());
  });
  const { author, base } = await newAuthor("collected", { url: front.url, token: own.token });
  await author.push(base.snapshot, "demo/base");
  expect(front.seen("PUT", "/manifests/")).toHaveLength(2);
  const reader = await newUser(own.url, { FORKD_HUB_TOKEN: own.token });
  expect(fingerprints(await restoredFiles(reader.store, (await reader.pull("demo/base")).snapshot))).toEqual(
    fingerprints(base.files),
  );
  await own.stop();
});

it("continues an upload at the hub's offset when a chunk's answer is lost", async () => {
  const front = await faultyFront(hub.url, (req, res, forward) =>
    req.method === "PATCH" && front.seen("PATCH").length === 2 ? forward(() => res.destroy()) : false,
  );
  const blob = makeBlob(3 << 20);
  await upload(front.url, blob, { FORKD_HUB_TOKEN: hub.token, FORKD_UPLOAD_CHUNK_MIB: "1" });
  expect(front.seen("PATCH").reduce((sum, { headers }) => sum + Number(headers["content-length"]), 0)).toBe(
    blob.size,
  );
});

it("moves the deepest chain there may be, without a warning", async () => {
  const author = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
  const files = (depth) => ({ "memory.bin": { kind: "bytes", data: noise(`deep ${depth}`, PAGE) } });
  await withLease(author.store, async (lease) => {
    let parent;
    for (let depth = 0; depth <= MAX_DEPTH; depth++)
      parent = await lease.addLink({ parent, files: files(depth), recipe: [{ kind: "import" }] });
    await author.store.setTag("chain", parent);
  });
  const reader = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
  const pushed = await author.ok(["push", "deep/chain"]);
  const pulled = await reader.ok(["pull", "deep/chain", "--restore"]);
  expect(pushed.stderr + pulled.stderr).not.toMatch(/warning/i);
  expect(await reader.exported("deep/chain")).toEqual(
    fingerprints({ "memory.bin": files(MAX_DEPTH)["memory.bin"].data }),
  );
});

describe("push --public", () => {
  it("names private ancestors, and changes nothing until that is confirmed", async () => {
    const { author, base, numpy, pandas } = await newAuthor("exposure");
    await author.push(base.snapshot, "open/base", { isPublic: true });
    await author.push(numpy.snapshot, "secret/numpy");
    const before = await hub.storedBytes();
    const refused = await author.run(["push", "open/pandas", "--public"]);
    const [root, middle] = pandas.snapshot.links.map((link) => shortDigest(link.id));
    expectFailure(refused, "FORKD_NOT_CONFIRMED", `link ${middle} of secret/numpy`);
    expect(refused.stderr).not.toContain(root);
    expect(await hub.storedBytes()).toBe(before);
    expect((await fetch(`${hub.url}/api/v1/repositories/open/pandas`)).status).toBe(401);

    // A repository that is public already exposes them just as much.
    await expect(author.push(pandas.snapshot, "open/base:v2")).rejects.toMatchObject({
      code: "FORKD_NOT_CONFIRMED",
    });

    const { stdout, stderr } = await author.ok(["push", "open/pandas", "--public", "--yes"]);
    expect(stderr).toContain(`link ${middle} of secret/numpy`);
    expect(stdout).toContain("open/pandas:latest (public)");
    await (await newUser(hub.url)).pull("open/pandas");
  });

  it("changes neither visibility nor description if the push fails", async () => {
    const { author, base, numpy } = await newAuthor("failing");
    await author.push(base.snapshot, "failing/app:v1", { description: "before" });
    const front = await faultyFront(hub.url, (req, res) =>
      req.method === "PUT" && req.url.includes("/manifests/") ? refuse(res, 403, "DENIED") : false,
    );
    const options = { hub: front.url, isPublic: true, description: "after" };
    await expect(author.push(numpy.snapshot, "failing/app:v2", options)).rejects.toThrow(/403/);
    const settings = () => new Client(hub.url, hub.token).api("GET", "/repositories/failing/app");
    expect(await settings()).toMatchObject({ visibility: "private", description: "before" });
    await author.push(numpy.snapshot, "failing/app:v2", { ...options, hub: hub.url });
    expect(await settings()).toMatchObject({ visibility: "public", description: "after" });
  });

  it("lets a writer publish a new repository, and tells them before any upload that an old one is not theirs to", async () => {
    const { author, base, numpy } = await newAuthor("writer");
    const { secret: token } = await new Client(hub.url, hub.token).api("POST", "/tokens", { scope: "write" });
    expect((await author.push(base.snapshot, "writer/new", { token, isPublic: true })).visibility).toBe(
      "public",
    );
    await author.push(base.snapshot, "writer/old", { token });
    const before = await hub.storedBytes();
    await expect(author.push(numpy.snapshot, "writer/old", { token, isPublic: true })).rejects.toThrow(
      /only its admins/,
    );
    expect(await hub.storedBytes()).toBe(before);
  });

  it("counts the ancestors of a repository's earlier versions too", async () => {
    const { author, base, numpy } = await newAuthor("earlier");
    await author.push(base.snapshot, "secret/earlier");
    await author.push(numpy.snapshot, "opening/app:v1");
    const [unrelated] = await makeChain(author.store, { tags: ["unrelated"], seed: "unrelated" });
    await expect(author.push(unrelated.snapshot, "opening/app:v2", { isPublic: true })).rejects.toThrow(
      "of secret/earlier",
    );
  });

  describeWithPeers(["script"], "on a terminal", () => {
    it.each([
      ["n", 1, []],
      ["y", 0, [{ visibility: "public" }]],
    ])("asks, and takes %s for an answer", async (answer, code, found) => {
      const { author, base } = await newAuthor(answer);
      await author.push(base.snapshot, `secret/${answer}`);
      const result = await onTerminal(
        ["push", `asked-${answer}/numpy`, "--public"],
        author.env,
        "Push anyway? [y/N]",
        answer,
      );
      expect(result).toEqual({ code, screen: expect.stringContaining(`of secret/${answer}`) });
      expect((await author.json(["search", "--owner", `asked-${answer}`])).repositories).toMatchObject(found);
    });
  });
});

it("searches across pages, and shows private repositories only to who may read them", async () => {
  const { author, base } = await newAuthor("search");
  await author.push(base.snapshot, "finds/warm:v1", { isPublic: true, description: "Warm café & friends" });
  for (const name of ["a", "b", "c", "d"]) await author.push(base.snapshot, `finds/${name}`);
  const smallPages = await faultyFront(hub.url, (req) => {
    req.url = req.url.replace(/limit=\d+/, "limit=2");
    return false;
  });
  const some = await author.json([
    "search",
    "--owner",
    "finds",
    "--sort",
    "name",
    "--limit",
    "3",
    "--hub",
    smallPages.url,
  ]);
  expect([some.repositories.map(({ name }) => name), some.has_more]).toEqual([
    ["finds/a", "finds/b", "finds/c"],
    true,
  ]);

  const visitor = await newUser(hub.url);
  expect((await visitor.ok(["search", "finds"])).stdout).toMatch(
    /^NAME .*\nfinds\/warm:v1 +\S+ KiB +0 +public +[\d-]+ +Warm café & friends\n$/,
  );
  expect(await visitor.ok(["search", "nothing&owner=finds"])).toMatchObject({
    stdout: "",
    stderr: expect.stringContaining("Nothing found"),
  });
  await expect(author.push(base.snapshot, "finds/warm", { description: "two\nlines" })).rejects.toThrow(
    /one line/,
  );
});

it("describes a snapshot on the hub as it does locally, without fetching a blob", async () => {
  const { author, numpy, pandas } = await newAuthor("info");
  await author.push(numpy.snapshot, "info/numpy");
  await author.push(pandas.snapshot, "info/pandas");
  const front = await faultyFront(hub.url);
  const reader = await newUser(front.url, { FORKD_HUB_TOKEN: hub.token });
  await reader.pull("info/numpy");
  front.requests.length = 0;

  const remote = await reader.json(["snapshot-info", "info/pandas"]);
  expect(comparable(remote)).toEqual(comparable(await author.json(["snapshot-info", "pandas"])));
  expect(remote).toMatchObject({ remote: true, download_bytes: bytesOf(pandas.snapshot.links[2]) });
  expect((await reader.ok(["snapshot-info", "info/numpy", "--remote"])).stdout).toMatch(
    /to_download: 0 B\n.*info\/numpy:latest +eval import numpy/s,
  );
  expect(front.seen("GET", "/blobs/")).toEqual([]);
  expectFailure(await reader.run(["snapshot-info", "info/pandas:v9"]), "FORKD_NO_SUCH_TAG", "does not exist");
});

function comparable({ digest, bootable, chain_depth, files, own_bytes, stored_bytes, platform, links }) {
  const untagged = links.map((link) => ({ ...link, tags: [] }));
  return { digest, bootable, chain_depth, files, own_bytes, stored_bytes, platform, links: untagged };
}

describeWithPeers(["crane", "docker-registry"], "a snapshot that crane copied to docker-registry", () => {
  it("is described, pulled and restored from there", async () => {
    const registry = await startDockerRegistry();
    onTestFinished(registry.stop);
    const { author, pandas } = await newAuthor("mirror");
    await author.push(pandas.snapshot, "mirror/pandas", { isPublic: true });
    const reader = await newUser(hub.url);
    const copy = `${registry.host}/mirrors/of/pandas:v1`;
    await promisify(execFile)(findPeer("crane"), ["copy", `${hub.host}/mirror/pandas`, copy], {
      env: reader.env,
    });

    expect(comparable(await reader.json(["snapshot-info", copy]))).toEqual(
      comparable(await author.json(["snapshot-info", "pandas"])),
    );
    expect((await reader.json(["pull", copy, "--restore"])).digest).toBe(pandas.snapshot.digest);
    expect(await reader.exported(copy)).toEqual(fingerprints(pandas.files));
    expectFailure(
      await reader.run(["search", "--hub", registry.host]),
      "FORKD_HUB_REFUSED",
      "is not a forkd hub",
    );
  });
});

describe("a hub's generated admin token", () => {
  it("is found by the same user, and shown to no proxy and no other owner of the port", async () => {
    const XDG_STATE_HOME = tempDir();
    const own = await startTestHub({ env: { FORKD_HUB_ADMIN_TOKEN: "", XDG_STATE_HOME } });
    const proxy = await forwardProxy(own.host);
    const user = await newUser(own.url, { XDG_STATE_HOME, HTTP_PROXY: proxy.url });
    const [base] = await makeChain(user.store, { tags: ["base"] });
    await user.push(base.snapshot, "demo/base");
    await user.pull("demo/base", { hub: own.url.replace("127.0.0.1", "localhost") });
    expect(proxy.requests).toEqual([]);

    const recordOf = ({ url }) => localHubRecordPath(Number(new URL(url).port), { XDG_STATE_HOME });
    const record = JSON.parse(readFileSync(recordOf(own), "utf8"));
    await own.stop();
    const squatter = await serve((_, res) => res.writeHead(401, { "forkd-hub": "1" }).end('{"proof":"x"}'));
    writeFileSync(recordOf(squatter), JSON.stringify({ ...record, url: squatter.url }));
    const env = { ...user.env, HTTP_PROXY: "" };
    await expect(user.pull("demo/base", { hub: squatter.url, env })).rejects.toThrow(/wants credentials/);
    expect(squatter.seen("GET", "challenge=")).not.toEqual([]);
    expect(squatter.requests.filter((request) => request.headers.authorization)).toEqual([]);
  });
});
