import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { cachedDebianRoot } from "../../scripts/debian-root.js";
import { CACHE, shellQuote } from "../../scripts/run.js";
import { startDockerRegistry } from "../support/docker-registry.js";
import { findPeer } from "../support/peers.js";
import { forwardProxy, makeCertificates } from "../support/servers.js";

const API = "registry-1.docker.io";
const PIP_SETTINGS = [
  "[install]",
  "no-index = yes",
  "find-links = /wheels",
  "break-system-packages = yes",
  "compile = no",
];

/** A tar of Debian with Python, whose pip finds the wheels of numpy and pandas without a network. */
export function pythonRoot() {
  const hooks = [
    `${shellQuote(findPeer("pip"))} download --quiet --only-binary=:all: --python-version 3.11 --dest "$1/wheels" numpy pandas`,
    `printf '%s\\n' '${PIP_SETTINGS.join("' '")}' >"$1/etc/pip.conf"`,
    'cd "$1" && rm -f etc/resolv.conf etc/apt/sources.list && echo forkd >etc/hostname',
  ];
  const options = [
    "--variant=essential",
    "--include=python3-pip,libstdc++6",
    ...hooks.map((hook) => `--customize-hook=${hook}`),
  ];
  return cachedDebianRoot(join(CACHE, "tutorial"), "bookworm", options, "pip, and wheels for it");
}

/** Until the test ends, serves `root` as Docker Hub's `image` to the programs that have the returned environment. */
export async function dockerHubWith(image, root) {
  const { ca, certificate, key } = makeCertificates(`IP:127.0.0.1,DNS:${API}`);
  const registry = await startDockerRegistry({ tls: { certificate, key } });
  onTestFinished(registry.stop);
  const push = ["append", "--insecure", "-f", root, "-t", `${registry.host}/library/${image}`];
  await promisify(execFile)(findPeer("crane"), push, { env: {} });
  const proxy = await forwardProxy(registry.host, { alias: `${API}:443` });
  return { https_proxy: proxy.url, HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: ca };
}
