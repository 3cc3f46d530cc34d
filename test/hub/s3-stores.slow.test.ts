// What differs between buckets, stores and their users' settings.
import dns from "node:dns";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { newBlobKey } from "../../hub/registry/objects.js";
import { openS3 } from "../../hub/storage/s3.js";
import { newHubPlace, startTestHub } from "../support/hub.js";
import { BUCKETS_DOMAIN } from "../support/minio.js";
import { describeWithPeers } from "../support/peers.js";
import { faultyFront, withBody } from "../support/servers.js";
import { noise } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { Client, digestOf } from "./client.js";
import { HOUR, newHub } from "./fixture.js";
import { hubBehindFront, s3Error } from "./s3-front.js";

const MIB = 1 << 20;

afterEach(() => vi.restoreAllMocks());

const setVersioning = ({ minio, bucket }, Status) =>
  minio.client.putBucketVersioning({ Bucket: bucket, VersioningConfiguration: { Status } });

async function versionsOf({ minio, bucket }) {
  const { Versions = [], DeleteMarkers = [] } = await minio.client.listObjectVersions({ Bucket: bucket });
  return [...Versions, ...DeleteMarkers]
    .map(({ Key }) => Key.slice("hub/".length))
    .filter((key) => key !== "hub-id");
}

describeWithPeers(["minio"], "a versioned bucket", () => {
  it.each(["Enabled", "Suspended"])(
    "keeps nothing of what is collected, with versioning %s",
    async (status) => {
      const hub = await hubBehindFront();
      await hub.admin.pushBlob("a/b", "from before versioning");
      await setVersioning(hub, "Enabled");
      await hub.admin.pushArtifact("a/b", "kept", []);
      await hub.admin.pushArtifact("a/b", "gone", ["memory"]);
      const upload = await hub.admin.beginUpload("a/b");
      await hub.admin.ok("PATCH", upload, "chunk");
      await hub.admin.ok("PUT", `${upload}?digest=${digestOf("chunk")}`);
      await hub.admin.ok("DELETE", "/v2/a/b/manifests/gone");
      await setVersioning(hub, status);

      const before = await versionsOf(hub);
      // The second "{}" and the chunk were deleted as soon as they had served.
      const freed_bytes = "from before versioning memory chunk chunk {}".length - 4;
      expect(await hub.collect({ dryRun: true })).toMatchObject({ freed_bytes });
      expect(await versionsOf(hub)).toEqual(before);
      const report = await hub.collect();
      expect(report).toMatchObject({ blobs: 3, old_versions: status === "Enabled" ? 5 : 4 });
      if (status === "Enabled") expect(report.freed_bytes).toBe(freed_bytes);
      expect(await versionsOf(hub)).toEqual([await hub.keyOf(digestOf("{}"))]);
      await hub.admin.pull("a/b", "kept");
    },
  );

  it("keeps the version that restores a blob which someone deleted by mistake", async () => {
    const hub = await newHub({ s3: true });
    await setVersioning(hub, "Enabled");
    await hub.admin.pushArtifact("a/b", "v1", []);
    const key = await hub.keyOf(digestOf("{}"));
    await hub.tamper(key, null);
    await hub.collect();
    expect(await versionsOf(hub)).toEqual([key, key]);
  });

  it("names the lifecycle rule if a lock or a policy keeps the versions", async () => {
    const place = await newHubPlace({ s3: true });
    const { client } = place.minio;
    await client.deleteBucket({ Bucket: place.bucket });
    await client.createBucket({ Bucket: place.bucket, ObjectLockEnabledForBucket: true });
    const hub = await newHub({ place });
    const Key = `hub/${await hub.keyOf(await hub.admin.pushBlob("a/b", "held"))}`;
    await client.putObjectLegalHold({ Bucket: place.bucket, Key, LegalHold: { Status: "ON" } });
    const locked = await hub.run(["gc", "--grace", "0", "--json"]);
    expect(locked).toMatchObject({ code: 0, json: { blobs: 1, freed_bytes: 0 } });
    expect(locked.stderr).toMatch(/^Warning: .* is versioned.*NoncurrentVersionExpiration/);
    expect(await hub.objects()).toEqual([]);

    const front = await faultyFront(
      place.minio.s3.endpoint,
      ({ url }, res) => /[?&]version(s|ing)\b/.test(url) && s3Error(res, 403, "AccessDenied"),
    );
    const s3 = { ...place.minio.s3, endpoint: front.url };
    expect((await (await newHub({ place }, { s3 })).collect()).warning).toMatch(/s3:ListBucketVersions/);
    // The same policy on a bucket without versioning is no cause for a warning.
    expect(await (await newHub({ s3: true }, { s3 })).collect()).not.toHaveProperty("warning");
  });
});

describeWithPeers(["minio"], "S3's settings", () => {
  it("signs for the profile's region beside an endpoint, and else for us-east-1", async () => {
    const place = await newHubPlace({ s3: true });
    const { accessKeyId, secretAccessKey } = place.minio.s3.credentials;
    const keys = `aws_access_key_id = ${accessKeyId}\naws_secret_access_key = ${secretAccessKey}\n`;
    const config = join(tempDir(), "config");
    writeFileSync(config, `[profile far]\nregion = eu-north-1\n${keys}`);
    const signedRegion = async (AWS_PROFILE) => {
      const env = {
        AWS_PROFILE,
        AWS_CONFIG_FILE: config,
        AWS_SHARED_CREDENTIALS_FILE: `${config}.none`,
        AWS_REGION: "",
        AWS_DEFAULT_REGION: "",
      };
      const { url, token, stop } = await startTestHub({ place, env, args: ["--redirect-downloads"] });
      const admin = new Client(url, token);
      const { headers } = await admin.call("GET", `/v2/a/b/blobs/${await admin.pushBlob("a/b", "x")}`);
      await stop();
      return new URL(headers.location).searchParams.get("X-Amz-Credential").split("/")[2];
    };
    expect([await signedRegion("far"), await signedRegion("")]).toEqual(["eu-north-1", "us-east-1"]);
  });

  it("puts the bucket in the path by default, and in the host if asked", async () => {
    const place = await newHubPlace({ s3: true });
    const { lookup } = dns;
    vi.spyOn(dns, "lookup").mockImplementation((_, ...rest) => lookup("127.0.0.1", ...rest));
    const endpoint = place.minio.s3.endpoint.replace("127.0.0.1", BUCKETS_DOMAIN);
    const hostOf = async (addressing) => {
      const hub = await newHub({ place }, { s3: { ...place.minio.s3, endpoint, addressing } });
      await hub.admin.pushArtifact("a/b", "v1", [String(addressing)]);
      await hub.admin.pull("a/b", "v1");
      return new URL(await hub.inner.storage.presign("hub-id")).hostname;
    };
    expect([await hostOf(undefined), await hostOf("virtual")]).toEqual([
      BUCKETS_DOMAIN,
      `${place.bucket}.${BUCKETS_DOMAIN}`,
    ]);
  });
});

describeWithPeers(["minio"], "a store", () => {
  it("that fails each request once still takes every upload, within R2's limits", async () => {
    const hub = await hubBehindFront();
    const failed = new Set();
    hub.front.fault = ({ method, url, socket }, res) => {
      if (/[?&]version(s|ing)\b/.test(url)) return s3Error(res, 501, "NotImplemented");
      if (method !== "PUT" || failed.has(url)) return false;
      failed.add(url);
      return failed.size % 2 ? s3Error(res, 500, "InternalError") : socket.destroy();
    };
    const layers = [2 * MIB, 8 * MIB, 24 * MIB + 1].map((size) => noise(size, size));
    await hub.admin.pushArtifact("a/b", "v1", layers);
    await hub.admin.pull("a/b", "v1");
    // R2 takes less than 5 GiB in one request, and parts of one size but for the last.
    const sizes = hub.front.seen("PUT", "/blobs/").map(({ headers }) => Number(headers["content-length"]));
    expect(sizes).toEqual([2, 2 * MIB, ...Array(4).fill(8 * MIB), 1].flatMap((size) => [size, size]));
    expect(await hub.collect()).not.toHaveProperty("old_versions");
  });

  it("that lists a multipart upload with no time has it aborted", async () => {
    const hub = await hubBehindFront();
    const Key = `hub/${newBlobKey(digestOf("never"))}`;
    const { UploadId } = await hub.minio.client.createMultipartUpload({ Bucket: hub.bucket, Key });
    const listed = `<Upload><Key>${Key}</Key><UploadId>${UploadId}</UploadId></Upload>`;
    hub.front.fault = ({ method, url }, res) =>
      method === "GET" &&
      /[?&]uploads\b/.test(url) &&
      res.end(`<ListMultipartUploadsResult>${listed}</ListMultipartUploadsResult>`);
    expect((await hub.collect({ graceMs: HOUR })).multipart_uploads).toBe(1);
    expect(
      (await hub.minio.client.listMultipartUploads({ Bucket: hub.bucket, Prefix: Key })).Uploads,
    ).toBeUndefined();
  });

  it("that is full gives 507, and one that cuts a body short is named as the cause", async () => {
    const hub = await hubBehindFront();
    const key = await hub.keyOf(await hub.admin.pushBlob("a/b", "whole"));
    hub.front.fault = ({ method }, res) => method === "PUT" && s3Error(res, 507, "XMinioStorageFull");
    expect(await hub.admin.outcome("POST", `/v2/a/b/blobs/uploads/?digest=${digestOf("x")}`, "x")).toBe(
      "507 NO_SPACE",
    );
    hub.front.fault = (_, res, forward) =>
      forward(withBody(res, (body) => res.write(body.subarray(0, 2), () => res.destroy())));
    const { body } = await openS3(hub.location.storage, hub.location.s3).read(key);
    await expect(body.toArray()).rejects.toMatchObject({ code: "FORKD_IO" });
  });
});
