import { readFileSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { encodeManifest, MEDIA_TYPES } from "../../schemas/manifest.js";
import { makeChain, tempStore } from "../support/snapshots.js";
import { artifactOf, descriptorOf, digestOf, indexOf, OCI_INDEX } from "./client.js";
import { newHub, onEachBackEnd } from "./fixture.js";

const DOCKER = "application/vnd.docker.distribution.manifest.v2+json";

onEachBackEnd("manifests", (backEnds) => {
  let admin;
  beforeAll(async () => {
    ({ admin } = await newHub(backEnds));
  });

  /** Follows Link headers, and gives the `field` of each page. */
  async function pagesOf(path, field) {
    const { json, headers } = await admin.ok("GET", path);
    const next = /^<(.+)>; rel="next"$/.exec(headers.link ?? "")?.[1];
    return [json[field], ...(next ? await pagesOf(next, field) : [])];
  }

  it("serves the exact bytes by tag and by digest", async () => {
    const manifest = `${JSON.stringify(JSON.parse(artifactOf(["é"], { unknown: 1 })), null, "\t")}\r\n`;
    const { digest } = await admin.push("a/exact", "v1", manifest, ["{}", "é"]);
    const headers = {
      "content-type": MEDIA_TYPES.manifest,
      "content-length": String(manifest.length),
      "docker-content-digest": digest,
    };
    for (const version of ["v1", digest]) {
      const path = `/v2/a/exact/manifests/${version}`;
      expect(await admin.ok("GET", path)).toMatchObject({ headers, bytes: Buffer.from(manifest) });
      expect(await admin.ok("HEAD", path)).toMatchObject({ headers });
      expect(await admin.outcome("GET", path, undefined, { "if-none-match": `"${digest}"` })).toBe("304");
    }
    expect(await admin.outcome("GET", "/v2/a/exact/manifests/v2")).toBe("404 MANIFEST_UNKNOWN");
    expect(await admin.outcome("GET", "/v2/a/exact/manifests/.INVALID")).toBe("404 MANIFEST_UNKNOWN");
    expect(await admin.outcome("GET", "/v2/a/exact/manifests/sha256:bad")).toBe("400 DIGEST_INVALID");
    expect(await admin.outcome("GET", "/v2/a/absent/manifests/v1")).toBe("404 NAME_UNKNOWN");
  });

  it.each([
    "solo",
    "a/blobs",
    "a/blobs/uploads",
    "manifests/manifests/x",
    "a/tags/list",
    "a/referrers",
    "v2/a.b__c--d",
  ])("serves a repository named %s", async (name) => {
    const { digest } = await admin.pushArtifact(name, "list", [name]);
    await admin.ok("PUT", `${await admin.beginUpload(name)}?digest=${digestOf("x")}`, "x");
    expect(await admin.pull(name, "list")).toBe(digest);
    expect(await admin.tags(name)).toEqual(["list"]);
    expect((await admin.api("GET", `/repositories/${name}/-/tags/list`)).digest).toBe(digest);
    expect((await admin.api("GET", `/repositories/${encodeURIComponent(name)}`)).name).toBe(name);
  });

  it("lists every blob that the repository lacks, even one that another holds, and makes no tag", async () => {
    await admin.pushBlob("a/elsewhere", "one");
    await admin.pushBlob("a/lacking", "{}");
    const { status, json } = await admin.putManifest("a/lacking", "v1", artifactOf(["one", "two"]));
    expect(status).toBe(400);
    expect(json.errors).toMatchObject(
      ["one", "two"].map((text) => ({ code: "MANIFEST_BLOB_UNKNOWN", detail: { digest: digestOf(text) } })),
    );
    expect(await admin.tags("a/lacking")).toEqual([]);
  });

  it.each([
    ["no JSON", "{"],
    ["null", "null"],
    ["a byte-order mark", `\uFEFF${artifactOf([])}`],
    ["schema 1", artifactOf([], { schemaVersion: 1 })],
    ["no config", artifactOf([], { config: undefined })],
    ["a wrong size", artifactOf([], { config: { ...descriptorOf("{}"), size: 3 } })],
    ["a negative size", artifactOf([], { config: { ...descriptorOf("{}"), size: -1 } })],
    ["a media type that a browser would run", artifactOf([], { mediaType: "text/html" })],
    ["an index's fields too", artifactOf([], { manifests: [] })],
    ["a NUL in its type", artifactOf([], { artifactType: "a/\0" })],
    ["a number as an annotation", artifactOf([], { annotations: { a: 1 } })],
  ])("refuses a manifest with %s", async (_, manifest) => {
    await admin.pushBlob("a/bad", "{}");
    expect((await admin.putManifest("a/bad", "v1", manifest)).outcome).toBe("400 MANIFEST_INVALID");
  });

  it("refuses a manifest under another digest or another media type", async () => {
    expect((await admin.putManifest("a/bad", digestOf("other"), artifactOf([]))).outcome).toBe(
      "400 DIGEST_INVALID",
    );
    const asIndex = { "content-type": OCI_INDEX };
    expect(await admin.outcome("PUT", "/v2/a/bad/manifests/v1", artifactOf([]), asIndex)).toBe(
      "400 MANIFEST_INVALID",
    );
  });

  it("takes Docker images with foreign layers, and indexes of what it holds", async () => {
    const config = descriptorOf("config", "application/vnd.docker.container.image.v1+json");
    const foreign = descriptorOf("far", "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip");
    const image = JSON.stringify({ schemaVersion: 2, mediaType: DOCKER, config, layers: [foreign] });
    expect((await admin.putManifest("a/multi", "v1", indexOf([image]))).outcome).toBe(
      "400 MANIFEST_BLOB_UNKNOWN",
    );
    const { digest } = await admin.push("a/multi", undefined, image, ["config"]);
    await admin.push("a/multi", "v1", indexOf([image]), []);
    expect((await admin.ok("GET", `/v2/a/multi/manifests/${digest}`)).headers["content-type"]).toBe(DOCKER);
    expect(await admin.api("GET", "/repositories/a/multi/-/tags/v1")).toMatchObject({
      kind: "index",
      bytes: 6,
    });
    expect(await admin.outcome("DELETE", `/v2/a/multi/manifests/${digest}`)).toBe("405 DENIED");
  });

  it("checks a snapshot's links against their indexes", async () => {
    const store = await tempStore();
    const [, , { snapshot }] = await makeChain(store);
    const [, other] = await makeChain(store, { tags: ["x", "y"], seed: "other" });
    await admin.pushSnapshot("a/chain", "good", store, snapshot);
    await admin.pushSnapshot("a/chain", "other", store, other.snapshot);
    const [base, numpy, pandas] = snapshot.links;
    const junk = descriptorOf(readFileSync(store.blobs.path(base.data[0].digest)));
    const forgeries = [
      [/its parent is/, [base, other.snapshot.links[1]]],
      [/its parent is/, [base, pandas]],
      [/its index has the id/, [base, { ...numpy, id: pandas.id }]],
      [/data blob/, [base, { ...numpy, data: [] }]],
      [/index is invalid/, [{ ...base, index: junk }]],
    ];
    for (const [message, links] of forgeries) {
      const { outcome, error } = await admin.putManifest("a/chain", "forged", encodeManifest({ links }));
      expect(outcome).toBe("400 MANIFEST_INVALID");
      expect(error.message).toMatch(message);
    }
    const newer = Buffer.from(snapshot.manifestBytes).toString().replace("snapshot.v1", "snapshot.v2");
    expect((await admin.putManifest("a/chain", "forged", newer)).error.message).toMatch(/format version 2/);
    expect(await admin.tags("a/chain")).toEqual(["good", "other"]);
  });

  it("pages through tags and repositories in byte order", async () => {
    const { manifest } = await admin.pushArtifact("z/tags", "b", []);
    for (const tag of ["a.1", "B", "a-2", "_c"]) await admin.putManifest("z/tags", tag, manifest);
    expect(await pagesOf("/v2/z/tags/tags/list?n=2", "tags")).toEqual([["B", "_c"], ["a-2", "a.1"], ["b"]]);
    expect(await pagesOf("/v2/z/tags/tags/list?last=a-2", "tags")).toEqual([["a.1", "b"]]);
    expect(await pagesOf("/v2/z/tags/tags/list?n=0", "tags")).toEqual([[]]);
    await admin.pushArtifact("z/tags2", "b", []);
    expect(await pagesOf("/v2/_catalog?n=1&last=z", "repositories")).toEqual([["z/tags"], ["z/tags2"]]);
  });

  it("lists referrers, by type and in pages, even before their subject exists", async () => {
    const subject = descriptorOf(artifactOf(["later"]), MEDIA_TYPES.manifest);
    const path = `/v2/a/signed/referrers/${subject.digest}`;
    await admin.pushBlob("a/signed", "{}");
    expect(await admin.ok("GET", path)).toMatchObject({
      headers: { "content-type": OCI_INDEX },
      json: { manifests: [] },
    });

    const signature = artifactOf([], {
      subject,
      artifactType: "application/sig+json",
      annotations: { by: "a\0b" },
    });
    const untyped = artifactOf([], { subject, artifactType: undefined });
    for (const manifest of [signature, untyped]) {
      expect((await admin.putManifest("a/signed", undefined, manifest)).headers["oci-subject"]).toBe(
        subject.digest,
      );
    }
    const expected = [
      {
        ...descriptorOf(signature, MEDIA_TYPES.manifest),
        artifactType: "application/sig+json",
        annotations: { by: "a\0b" },
      },
      { ...descriptorOf(untyped, MEDIA_TYPES.manifest), artifactType: MEDIA_TYPES.empty },
    ];
    const pages = await pagesOf(`${path}?n=1`, "manifests");
    expect(pages).toHaveLength(2);
    expect(pages.flat()).toEqual(expect.arrayContaining(expected));
    for (const type of ["application/sig+json", "application%2Fsig%2Bjson"]) {
      const filtered = await admin.ok("GET", `${path}?artifactType=${type}`);
      expect(filtered.json.manifests).toEqual([expected[0]]);
      expect(filtered.headers["oci-filters-applied"]).toBe("artifactType");
    }
    await admin.ok("DELETE", `/v2/a/signed/manifests/${digestOf(signature)}`);
    expect((await admin.ok("GET", path)).json.manifests).toEqual([expected[1]]);
  });

  it("deletes a tag alone, or a manifest with its tags", async () => {
    const { manifest, digest } = await admin.pushArtifact("a/delete", "one", ["x"]);
    for (const tag of ["two", "three"]) await admin.putManifest("a/delete", tag, manifest);
    expect(await admin.outcome("DELETE", "/v2/a/delete/manifests/one")).toBe("202");
    expect(await admin.tags("a/delete")).toEqual(["three", "two"]);
    expect(await admin.outcome("DELETE", `/v2/a/delete/manifests/${digest}`)).toBe("202");
    expect(await admin.tags("a/delete")).toEqual([]);
    for (const method of ["GET", "DELETE"]) {
      expect(await admin.outcome(method, `/v2/a/delete/manifests/${digest}`)).toBe("404 MANIFEST_UNKNOWN");
    }
  });

  it("keeps an immutable tag from every way of losing it", async () => {
    const { manifest, digest } = await admin.pushArtifact("a/fixed", "v1", ["x"]);
    await admin.api("PATCH", "/repositories/a/fixed/-/tags/v1", { immutable: true });
    expect((await admin.putManifest("a/fixed", "v1", artifactOf([]))).outcome).toBe("409 DENIED");
    expect(await admin.outcome("DELETE", "/v2/a/fixed/manifests/v1")).toBe("409 DENIED");
    expect(await admin.outcome("DELETE", `/v2/a/fixed/manifests/${digest}`)).toBe("409 DENIED");
    expect(await admin.outcome("DELETE", "/api/v1/repositories/a/fixed")).toBe("409 CONFLICT");
    expect((await admin.putManifest("a/fixed", "v1", manifest)).status).toBe(201);
    await admin.api("PATCH", "/repositories/a/fixed/-/tags/v1", { immutable: false });
    expect((await admin.putManifest("a/fixed", "v1", artifactOf([]))).status).toBe(201);
  });

  it("lets signature tags move where all others are immutable", async () => {
    await admin.api("PATCH", "/repositories/a/frozen", { immutable_tags: true });
    const { digest } = await admin.pushArtifact("a/frozen", "v1", ["x"]);
    const signatures = `${digest.replace(":", "-")}.sig`;
    for (const layers of [["first"], ["first", "second"]])
      await admin.pushArtifact("a/frozen", signatures, layers);
    expect((await admin.putManifest("a/frozen", "v1", artifactOf([]))).status).toBe(409);
    const unlock = await admin.outcome("PATCH", "/api/v1/repositories/a/frozen/-/tags/v1", {
      immutable: false,
    });
    expect(unlock).toBe("409 CONFLICT");
    expect((await admin.api("GET", "/repositories/a/frozen")).latest).toMatchObject({
      name: "v1",
      immutable: true,
    });
  });
});
