import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { launchOnFreePort } from "../../scripts/servers/launch.js";
import { packagePath } from "../../store/package-root.js";
import { findPeer } from "./peers.js";
import { own } from "./services.js";
import { tempDir } from "./temp.js";

/**
 * nginx with TLS on `port`, set up as docs/guides/hub.md says, which sends requests to the hubs at `hosts` in turn.
 * Each answer names its hub in the header `replica`.
 */
export async function startNginx(port, { certificate, key }, hosts) {
  const folder = tempDir();
  const [, location] = /```nginx\n(location \/ .*?)```/s.exec(
    readFileSync(packagePath("docs/guides/hub.md"), "utf8"),
  );
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${folder};`,
  );
  const config = `daemon off; master_process off; pid ${folder}/pid; events {}
    http {
      access_log off; ${temporary.join(" ")}
      upstream hubs { ${hosts.map((host) => `server ${host};`).join(" ")} }
      server {
        listen 127.0.0.1:${port} ssl; ssl_certificate ${certificate}; ssl_certificate_key ${key};
        add_header replica $upstream_addr always;
        ${location.replace("127.0.0.1:8890", "hubs")}
      }
    }`;
  writeFileSync(join(folder, "nginx.conf"), process.getuid() === 0 ? `user root; ${config}` : config);
  const start = () => {
    const child = spawn(findPeer("nginx"), ["-e", "stderr", "-p", folder, "-c", "nginx.conf"]);
    own(child);
    return child;
  };
  const isReady = () => {
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(() => socket.destroy());
  };
  await launchOnFreePort(start, isReady, port);
}
