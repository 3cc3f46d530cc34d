import { rmSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { blobsOf, EMPTY_CONFIG } from "../../../schemas/manifest.js";
import { asClient } from "../../registry/helpers.js";
import { startDockerRegistry } from "../../support/docker-registry.js";
import { describeWithPeers } from "../../support/peers.js";
import { deadHost, faultyFront, refuse, serve } from "../../support/servers.js";
import { until } from "../../support/services.js";
import { addSnapshot, fingerprints, flipByte, makeChain } from "../../support/snapshots.js";
import { bytesOf, digestsOf, digestsSeen, expectFailure, newUser } from "../../support/transfers.js";
import { githubToken, pagesWith } from "../secure/planted.js";

describeWithPeers(["docker-registry"], "forkd push to another registry", () => {
  let registry;
  beforeAll(async () => {
    registry = await startDockerRegistry();
  });
  afterAll(() => registry.stop());

  /** Each test has its own chain and its own `owner`. */
  async function setUp(owner) {
    const front = await faultyFront(registry.url);
    const user = await newUser(front.url, { FORKD_RETRIES: "1" });
    const [base, numpy, pandas] = await makeChain(user.store, { seed: owner });
    const uploads = () =>
      digestsSeen(front, "PUT", "/uploads/").filter((digest) => digest !== EMPTY_CONFIG.digest);
    const pulled = async (name) => {
      const reader = await newUser(registry.url);
      await reader.ok(["pull", name]);
      return reader.exported(name);
    };
    return { front, user, base, numpy, pandas, uploads, pulled };
  }
  const isUploadOf = (req, { digest }) => req.method === "PUT" && req.url.endsWith(digest.slice(7));

  it("warns of a secret, there and at a URL, and refuses before any upload if that is set", async () => {
    const { front, user } = await setUp("secret");
    const token = githubToken("pushed");
    await addSnapshot(user.store, {
      files: { "memory.bin": pagesWith("leaky", 2, { 100: token }) },
      tag: "leaky",
    });
    const bucket = await serve((req, res) =>
      req.resume().on("end", () => res.writeHead(req.method === "PUT" ? 200 : 404).end()),
    );
    for (const [target, server] of [
      ["secret/leaky", front],
      [`${bucket.url}/leaky?signature=s`, bucket],
    ]) {
      const args = ["push", "--tag", "leaky", target];
      expectFailure(
        await user.run(args, { FORKD_ON_SECRET: "refuse" }),
        "FORKD_SECRET_FOUND",
        /holds a secret/,
      );
      expect(server.seen("PUT")).toEqual([]);
      const { stderr } = await user.ok(args);
      expect(stderr).toMatch(/Warning: .* holds a secret:\n.*github-token.*\nFORKD_ON_SECRET=refuse/);
      expect(stderr).not.toContain(token);
      const [, fingerprint] = /fingerprint (\w{16})/.exec(stderr);
      await user.ok([...args, "--allow-secret", fingerprint], { FORKD_ON_SECRET: " Refuse" });
    }
    const args = ["push", "secret/leaky"];
    expect((await user.ok(args, { FORKD_ON_SECRET: "ignore" })).stderr).not.toContain("Warning");
    expectFailure(
      await user.run(args, { FORKD_ON_SECRET: "yes" }),
      "FORKD_BAD_INPUT",
      /warn, refuse or ignore/,
    );
  });

  it("says what to do where the registry limits a manifest's layers", async () => {
    const { front, user } = await setUp("layers");
    const message =
      "Invalid parameter at 'ImageManifest' failed to satisfy constraint: 'Limit on number of layers per image exceeded'";
    front.fault = (req, res) =>
      req.method === "PUT" && req.url.includes("/manifests/") && refuse(res, 405, "UNSUPPORTED", { message });
    expectFailure(
      await user.run(["push", "layers/pandas"]),
      "FORKD_LIMIT",
      /too many layers.*\n.*snapshot-compact/,
    );
  });

  it("sends only the last link where its parent is there, or can be mounted", async () => {
    const { front, user, numpy, pandas, uploads, pulled } = await setUp("delta");
    const [root, middle, last] = pandas.snapshot.links;
    await user.push(numpy.snapshot, "delta/stack:numpy");
    front.requests.length = 0;
    expect(await user.json(["push", "--tag", "pandas", "delta/stack:pandas"])).toEqual({
      reference: `${front.host}/delta/stack:pandas`,
      digest: pandas.snapshot.digest,
      visibility: null,
      encrypted: false,
      uploaded_bytes: bytesOf(last),
      reused_bytes: bytesOf(root, middle),
    });
    expect((await user.push(pandas.snapshot, "delta/other")).uploadedBytes).toBe(0);
    expect(uploads()).toEqual(digestsOf(last));
    expect(await pulled("delta/other")).toEqual(fingerprints(pandas.files));
  });

  it("mounts from where a parent was pulled, and uploads if it has gone from there", async () => {
    const { front, user, numpy, pandas } = await setUp("mount");
    await user.push(numpy.snapshot, "mount/numpy");
    const other = await newUser(front.url);
    await other.ok(["pull", "mount/numpy"]);
    await makeChain(other.store, { seed: "mount" });
    const { links } = pandas.snapshot;
    expect((await other.push(pandas.snapshot, "mount/pandas")).uploadedBytes).toBe(bytesOf(links[2]));
    front.fault = (req, res) => req.url.includes("from=") && refuse(res, 403, "DENIED");
    expect((await other.push(pandas.snapshot, "mount/again")).uploadedBytes).toBe(bytesOf(...links));
  });

  it("retries a parent's blob that fails, and names nothing until it is stored", async () => {
    const { front, user, pandas, uploads, pulled } = await setUp("parent");
    const [parentBlob] = pandas.snapshot.links[0].data;
    const others = blobsOf(pandas.snapshot).filter((blob) => blob.digest !== parentBlob.digest);
    const areOthersStored = () =>
      asClient(registry.url, {}, async (client) =>
        (await Promise.all(others.map((blob) => client.hasBlob("parent/pandas", blob)))).every(Boolean),
      );
    front.fault = (req, res) =>
      isUploadOf(req, parentBlob) &&
      until(areOthersStored).then(() => refuse(res, 500, "UNKNOWN", { message: "disk fault" }));
    expectFailure(await user.run(["push", "parent/pandas"]), "FORKD_TRANSFER_FAILED", "500: disk fault");
    expect(uploads().filter((digest) => digest === parentBlob.digest)).toHaveLength(2);
    expect(front.seen("PUT", "/manifests/")).toEqual([]);
    expect(await user.exported("pandas")).toEqual(fingerprints(pandas.files));

    front.fault = () => false;
    expect((await user.json(["push", "parent/pandas"])).uploaded_bytes).toBe(parentBlob.size);
    expect(await pulled("parent/pandas")).toEqual(fingerprints(pandas.files));
  });

  it("uploads again what was collected before the commit", async () => {
    const { front, user, pandas, uploads, pulled } = await setUp("collected");
    const [lost] = pandas.snapshot.links[1].data;
    front.fault = (req, _, forward) => {
      if (!req.url.includes("/manifests/") || front.seen("PUT", "/manifests/").length > 1) return false;
      rmSync(registry.blobPath(lost.digest));
      forward();
    };
    await user.push(pandas.snapshot, "collected/pandas");
    expect(uploads()).toEqual([...pandas.snapshot.links.flatMap(digestsOf), lost.digest].sort());
    expect(await pulled("collected/pandas")).toEqual(fingerprints(pandas.files));
  });

  it("gives up on a commit that never finds its blobs", async () => {
    const { front, user, base } = await setUp("never");
    front.fault = (req, res) => req.url.includes("/manifests/") && refuse(res, 400, "MANIFEST_BLOB_UNKNOWN");
    await expect(user.push(base.snapshot, "never/base")).rejects.toThrow(/manifest_blob_unknown/);
    expect(front.seen("PUT", "/manifests/")).toHaveLength(5);
  });

  it("publishes nothing from a damaged store, or to an unreachable hub", async () => {
    const { front, user, base } = await setUp("damaged");
    expectFailure(
      await user.run(["push", "damaged/base", "--hub", await deadHost()]),
      "FORKD_HUB_UNREACHABLE",
      "ECONNREFUSED",
    );
    const path = user.store.blobs.path(base.snapshot.links[0].data[0].digest);
    flipByte(path);
    expectFailure(await user.run(["push", "damaged/base"]), "FORKD_CORRUPT", "forkd verify");
    rmSync(path);
    expectFailure(await user.run(["push", "damaged/base"]), "FORKD_MISSING_BLOB", path);
    expect(front.seen("PUT", "/manifests/")).toEqual([]);
  });

  it("does not guess between two snapshots, and keeps what was pulled up to date", async () => {
    const { front, user, base, pandas } = await setUp("guess");
    expectFailure(await user.run(["push", "guess/scipy"]), "FORKD_NO_SUCH_TAG", "there is no tag scipy");
    await user.push(base.snapshot, "guess/pandas");
    await user.ok(["pull", "guess/pandas"]);
    expect(await user.run(["push", "guess/pandas"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("name different snapshots"),
    });

    const { stderr } = await user.ok(["push", "--tag", "pandas", "guess/pandas", "--public"]);
    expect(stderr).toContain("is not a forkd hub: set visibility");
    expect((await user.store.getTag(`${front.host}/guess/pandas:latest`)).digest).toBe(
      pandas.snapshot.digest,
    );
    await expect(user.push(base.snapshot, `guess/pandas@${pandas.snapshot.digest}`)).rejects.toThrow(
      /digest is/,
    );
  });
});
