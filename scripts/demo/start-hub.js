import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { findProgram, ROOT, ScriptError, say } from "../run.js";
import { CLI, cleanEnv } from "./forkd.js";

const BUCKET = "forkd-demo";

/** @type {import("node:child_process").ChildProcess[]} */
const servers = [];

/**
 * Runs the demo's hub on loopback, with its data under `folder`: in MinIO if that is installed.
 * @param {string} folder
 * @param {number} port 0 for any.
 * @returns {Promise<{ url: string, token: string, tokenFile: string, storage: string }>}
 */
export async function startHub(folder, port) {
  const minio = findProgram("minio");
  const data = join(folder, minio ? "hub-on-minio" : "hub");
  mkdirSync(data, { recursive: true });
  const args = ["hub", "serve", "--bind", `127.0.0.1:${port}`, "--data", data];
  if (minio) args.push("--storage", `s3://${BUCKET}/hub`);
  const env = { ...cleanEnv(), ...(minio && (await startMinio(minio, join(data, "minio")))) };

  say(`\n$ forkd ${args.join(" ")} &`);
  const hub = start([process.execPath, CLI, ...args, "--json", "--log-level", "warn"], env);
  for await (const line of createInterface(/** @type {import("node:stream").Readable} */ (hub.stdout))) {
    const { url, admin_token_file: tokenFile } = JSON.parse(line.endsWith("}") ? line : "{}");
    if (!url) break;
    const token = readFileSync(tokenFile, "utf8").trim();
    return { url, token, tokenFile, storage: minio ? "MinIO" : "a directory" };
  }
  throw new ScriptError("The hub did not start.");
}

/** The hub first, then its storage. */
export async function stopServers() {
  for (const server of servers.splice(0).reverse()) {
    if (server.kill()) await once(server, "exit");
  }
}

/**
 * Through the monitor's `tether`, so that a server ends with this script even if that is killed.
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} env
 */
function start(command, env) {
  const args = ["tether", String(process.pid), ...command];
  const server = spawn(join(ROOT, "build/native/forkd-vmm"), args, {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  servers.push(server);
  return server;
}

/**
 * Returns the variables that point the hub at it.
 * @param {string} program
 * @param {string} folder
 */
async function startMinio(program, folder) {
  mkdirSync(join(folder, "data", BUCKET), { recursive: true });
  const secretFile = join(folder, "secret");
  if (!existsSync(secretFile)) writeFileSync(secretFile, randomBytes(16).toString("hex"), { mode: 0o600 });
  const [user, secret] = ["forkd-demo", readFileSync(secretFile, "utf8")];
  const address = await freeAddress();
  const flags = ["--quiet", "--address", address, "--console-address", await freeAddress()];
  const minio = start([program, "server", join(folder, "data"), ...flags], {
    HOME: folder,
    MINIO_ROOT_USER: user,
    MINIO_ROOT_PASSWORD: secret,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
  });
  minio.stdout?.resume();

  const isUp = () =>
    fetch(`http://${address}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    );
  for (let tries = 0; !(await isUp()); tries++) {
    if (minio.exitCode !== null || tries > 600) throw new ScriptError("MinIO did not start.");
    await setTimeout(100);
  }
  return {
    AWS_ENDPOINT_URL: `http://${address}`,
    AWS_ENDPOINT_URL_S3: `http://${address}`,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: user,
    AWS_SECRET_ACCESS_KEY: secret,
    AWS_SESSION_TOKEN: "",
    AWS_PROFILE: "",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  };
}

async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}
