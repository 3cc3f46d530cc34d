import { randomBytes } from "node:crypto";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import { findPeer } from "./peers.js";
import { freePort, startOnFreePort } from "./services.js";
import { tempDir } from "./temp.js";

process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

let shared;

/** One real MinIO on loopback for the whole test file. */
export function sharedMinio() {
  shared ??= startMinio();
  return shared;
}

/** `s3` is the hub's option of that name, `env` the same as variables, and `client` the SDK. */
export async function startMinio() {
  const home = tempDir();
  const credentials = { accessKeyId: "forkd-test", secretAccessKey: randomBytes(16).toString("hex") };
  const { port, stop } = await startOnFreePort({
    program: findPeer("minio"),
    args: async (port) => [
      ...["server", `${home}/data`, "--quiet", "--address", `127.0.0.1:${port}`],
      ...["--console-address", `127.0.0.1:${await freePort()}`],
    ],
    options: {
      env: {
        HOME: home,
        MINIO_ROOT_USER: credentials.accessKeyId,
        MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
        MINIO_UPDATE: "off",
        MINIO_BROWSER: "off",
        MINIO_CALLHOME_ENABLE: "off",
      },
    },
    isReady: async (port) => (await fetch(`http://127.0.0.1:${port}/minio/health/cluster`)).ok,
  });
  const s3 = { endpoint: `http://127.0.0.1:${port}`, region: "us-east-1", credentials };
  const client = new S3({ ...s3, forcePathStyle: true });
  return {
    s3,
    client,
    stop,
    env: {
      AWS_ENDPOINT_URL: s3.endpoint,
      AWS_ENDPOINT_URL_S3: s3.endpoint,
      AWS_REGION: s3.region,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_SESSION_TOKEN: "",
      AWS_PROFILE: "",
      AWS_EC2_METADATA_DISABLED: "true",
    },
    async newBucket() {
      const Bucket = `test-${randomBytes(6).toString("hex")}`;
      await client.createBucket({ Bucket });
      return Bucket;
    },
    async list(Bucket) {
      const objects = [];
      for await (const page of paginateListObjectsV2({ client }, { Bucket }))
        objects.push(...(page.Contents ?? []));
      return objects;
    },
  };
}
