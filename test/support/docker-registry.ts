import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { findPeer } from "./peers.js";
import { tempDir } from "./temp.js";

/** Starts Debian's docker-registry on a free loopback port. `auth` and `tls` are sections of its configuration. */
export async function startDockerRegistry({ auth, tls } = {}) {
  const folder = tempDir();
  const data = join(folder, "data");
  const config = {
    version: "0.1",
    log: { level: "info", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: data }, delete: { enabled: true } },
    http: { addr: "127.0.0.1:0", secret: "test", tls },
    auth,
  };
  writeFileSync(join(folder, "config.yml"), JSON.stringify(config));
  const child = spawn(findPeer("docker-registry"), ["serve", join(folder, "config.yml")], {
    env: {},
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const host = await new Promise((resolve, reject) => {
    let last = "";
    createInterface(child.stderr).on("line", (line) => {
      last = line;
      const address = /listening on (127\.0\.0\.1:\d+)/.exec(line)?.[1];
      if (address) resolve(address);
    });
    exited.then(() => reject(new Error(`docker-registry did not start: ${last}`)));
  });
  return {
    host,
    url: `${tls ? "https" : "http"}://${host}`,
    /** Where the registry keeps a blob, for tests that damage it. */
    blobPath: (digest) =>
      join(data, "docker/registry/v2/blobs/sha256", digest.slice(7, 9), digest.slice(7), "data"),
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
