import { expect, it } from "vitest";
import { newBlobKey } from "../../hub/registry/objects.js";
import { newHubPlace, startTestHub } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { until } from "../support/services.js";
import { noise } from "../support/snapshots.js";
import { artifactOf, Client, digestOf, pausedBody } from "./client.js";
import { HOUR, newHub } from "./fixture.js";
import { hubBehindFront, s3Error } from "./s3-front.js";

const MIB = 1 << 20;

/** Stands in for listing and deleting, with pages of `pageSize` keys and S3's cap on a deletion. */
function fakeListing(keys, { pageSize, failAt }) {
  return (req, res) => {
    const query = new URL(req.url, "http://s3").searchParams;
    if (query.has("delete")) {
      return req.toArray().then((chunks) => {
        const named = [...chunks.join("").matchAll(/<Key>(.*?)<\/Key>/g)];
        if (named.length > 1000) return s3Error(res, 400, "MalformedXML");
        for (const [, key] of named) keys.delete(key);
        res.end("<DeleteResult></DeleteResult>");
      });
    }
    if (query.get("prefix") !== "hub/blobs/") return false;
    const start = Number(query.get("continuation-token") ?? 0);
    if (start === failAt) return s3Error(res, 500, "InternalError");
    const end = start + pageSize;
    const contents = [...keys]
      .slice(start, end)
      .map(
        (key) =>
          `<Contents><Key>${key}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>`,
      );
    const next =
      end < keys.size
        ? `<IsTruncated>true</IsTruncated><NextContinuationToken>${end}</NextContinuationToken>`
        : "";
    res.end(`<ListBucketResult>${next}${contents.join("")}</ListBucketResult>`);
  };
}

function strayKeys(count) {
  return new Set(Array.from({ length: count }, (_, n) => `hub/${newBlobKey(digestOf(String(n)))}`));
}

describeWithPeers(["minio", "postgres"], "S3", () => {
  it("works with a store that refuses the SDK's default checksums, in presigned URLs too", async () => {
    const hub = await hubBehindFront({}, { redirectDownloads: true });
    hub.front.fault = ({ url, headers }, res) =>
      /x-amz-(sdk-)?checksum|x-amz-trailer|aws-chunked/i.test(url + JSON.stringify(headers)) &&
      s3Error(res, 400, "InvalidRequest");
    const bodies = [[noise(1, 10)], [noise(2, 2 * MIB)], [noise(3, 9 * MIB), "of unstated length"]];
    for (const [bytes, isStreamed] of bodies) {
      const path = `/v2/a/b/blobs/uploads/?digest=${digestOf(bytes)}`;
      const { headers } = await hub.admin.ok("POST", path, isStreamed ? new Blob([bytes]).stream() : bytes);
      const redirect = await hub.admin.call("GET", headers.location);
      expect(redirect.status).toBe(307);
      expect(digestOf((await hub.anonymous.ok("GET", redirect.headers.location)).bytes)).toBe(
        digestOf(bytes),
      );
      const part = await hub.anonymous.ok("GET", redirect.headers.location, undefined, {
        range: "bytes=2-5",
      });
      expect(part.bytes).toEqual(bytes.subarray(2, 6));
      expect((await hub.anonymous.call("GET", headers.location)).status).toBe(401);
    }
  });

  it("deletes from a store that knows only Content-MD5", async () => {
    const hub = await hubBehindFront();
    hub.front.fault = ({ url, headers }, res) =>
      url.includes("?delete") && (!headers["content-md5"] || headers["x-amz-checksum-crc32"])
        ? s3Error(res, 400, "MissingContentMD5")
        : false;
    await hub.admin.pushBlob("a/b", "garbage");
    await hub.collect();
    expect(await hub.objects()).toEqual([]);
  });

  it.each([
    [2500, 1000],
    [7, 2],
  ])("collects %i objects, listed %i to a page", async (count, pageSize) => {
    const hub = await hubBehindFront();
    const keys = strayKeys(count);
    hub.front.fault = fakeListing(keys, { pageSize });
    expect((await hub.collect()).stray_objects).toBe(count);
    expect(keys.size).toBe(0);
  });

  it("removes nothing at all if one page of a listing fails", async () => {
    const hub = await hubBehindFront();
    const digest = await hub.admin.pushBlob("a/b", "unused");
    const keys = strayKeys(7);
    hub.front.fault = fakeListing(keys, { pageSize: 2, failAt: 4 });
    await expect(hub.collect()).rejects.toMatchObject({
      code: "FORKD_IO",
      message: expect.stringMatching(/InternalError/),
    });
    expect(keys.size).toBe(7);
    await hub.admin.ok("GET", `/v2/a/b/blobs/${digest}`);
  });

  const isConditional = ({ headers }) => Boolean(headers["if-none-match"] ?? headers["if-match"]);
  const STORES = {
    ignores: (req, res) => isConditional(req) && req.resume().on("end", () => res.end()),
    "is not atomic in": (req, res) =>
      isConditional(req) && (req.socket.remotePort % 2 ? s3Error(res, 412, "PreconditionFailed") : res.end()),
    refuses: (req, res) => isConditional(req) && s3Error(res, 400, "NotImplemented"),
  };
  it.each(Object.keys(STORES))(
    "lets one of 32 publishers win an immutable tag, on a store that %s conditional writes",
    async (kind) => {
      const first = await hubBehindFront({ postgres: kind !== "ignores" });
      const replicas = [first, await newHub({ place: first.place })];
      first.front.fault = STORES[kind];
      await first.admin.api("PATCH", "/repositories/a/b", { immutable_tags: true });
      await first.admin.pushBlob("a/b", "{}");
      const layers = Array.from({ length: 32 }, (_, n) => `layer ${n}`);
      await Promise.all(layers.map((layer, n) => replicas[n % 2].admin.pushBlob("a/b", layer)));
      const answers = await Promise.all(
        layers.map((layer, n) => replicas[n % 2].admin.putManifest("a/b", "v1", artifactOf([layer]))),
      );
      expect(answers.map(({ status }) => status).sort()).toEqual([201, ...Array(31).fill(409)]);
      const winner = answers.find(({ status }) => status === 201).headers["docker-content-digest"];
      expect(await first.admin.pull("a/b", "v1")).toBe(winner);
      expect(first.front.requests.filter(isConditional)).toEqual([]);
    },
  );

  it.each([10, 2 * MIB])(
    "asks for %i bytes again while the store fails, and publishes nothing meanwhile",
    async (size) => {
      const hub = await hubBehindFront();
      const bytes = noise("parent", size);
      await hub.admin.pushBlob("a/b", "{}");
      hub.front.fault = (req, res) => req.method === "PUT" && s3Error(res, 500, "InternalError");
      const refused = await hub.admin.call("POST", `/v2/a/b/blobs/uploads/?digest=${digestOf(bytes)}`, bytes);
      expect(refused).toMatchObject({ outcome: "503 UNAVAILABLE", headers: { "retry-after": "1" } });
      expect(String(refused.bytes)).not.toContain(hub.bucket);
      expect((await hub.admin.putManifest("a/b", "v1", artifactOf([bytes]))).status).toBe(400);
      hub.front.fault = () => false;
      await hub.admin.pushArtifact("a/b", "v1", [bytes]);

      hub.front.fault = (_, res) => s3Error(res, 503, "SlowDown");
      expect(await hub.admin.outcome("GET", `/v2/a/b/blobs/${digestOf(bytes)}`)).toBe("503 UNAVAILABLE");
      expect(await hub.anonymous.call("GET", "/readyz")).toMatchObject({
        status: 503,
        json: { storage: false, database: true },
      });
      expect(await hub.anonymous.outcome("GET", "/healthz")).toBe("200");
      hub.front.fault = () => false;
      await hub.admin.pull("a/b", "v1");
    },
  );

  it("clears the multipart parts of a hub that was killed", async () => {
    const killed = await startTestHub({ s3: true });
    const hub = await newHub({ place: killed.place });
    const path = `/v2/a/b/blobs/uploads/?digest=${digestOf("never")}`;
    const sending = new Client(killed.url, killed.token)
      .call("POST", path, pausedBody(noise(1, 9 * MIB)).body)
      .catch(() => {});
    const { key } = await until(() =>
      hub.inner.db.read.selectFrom("pending_objects").select("key").executeTakeFirst(),
    );
    const unfinished = async () =>
      (await hub.minio.client.listMultipartUploads({ Bucket: hub.bucket, Prefix: `hub/${key}` })).Uploads ??
      [];
    await until(async () => (await unfinished()).length === 1);
    expect((await hub.collect()).multipart_uploads).toBe(0);
    await killed.stop();
    await sending;

    await hub.age(HOUR);
    expect((await hub.collect({ dryRun: true })).multipart_uploads).toBe(1);
    expect(await unfinished()).toHaveLength(1);
    expect((await hub.collect()).multipart_uploads).toBe(1);
    expect(await unfinished()).toEqual([]);
  });

  it("names a missing bucket, and refuses the bucket of another database", async () => {
    const { place } = await newHub({ s3: true });
    const elsewhere = (await newHubPlace()).location.data;
    const start = (location) => newHub({ place: { ...place, location: { ...place.location, ...location } } });
    await expect(start({ storage: "s3://no-such-bucket" })).rejects.toThrow(
      /s3:\/\/no-such-bucket failed: .*bucket does not exist/,
    );
    await expect(start({ data: elsewhere })).rejects.toThrow(/belongs to another hub's database/);
    await expect(start({ storage: undefined })).rejects.toThrow(/is not where this hub keeps its blobs/);
  });
});
