import { spawn } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, fetch } from "undici";
import { freePort, launchOnFreePort } from "../../scripts/servers/launch.js";
import { findPeer } from "../support/peers.js";
import { makeCertificates } from "../support/servers.js";
import { own } from "../support/services.js";
import { tempDir } from "../support/temp.js";

/** All that Services can be given. QEMU has to know them before it starts. */
export const NODE_PORTS = [30000, 30001];
const CONTROLLERS =
  "deployment,replicaset,endpointslice,disruption,job,cronjob,serviceaccount,garbagecollector";

function start(name, flags) {
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const child = spawn(findPeer(name), args, { env: {}, stdio: ["ignore", "ignore", "pipe"] });
  own(child);
  return child;
}

/** A real etcd, API server, controller manager and scheduler on loopback, until the test file ends. */
export async function startControlPlane() {
  const [folder, tls, token] = [tempDir(), makeCertificates(), randomBytes(16).toString("hex")];
  const write = (name, text) => {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
    return join(folder, name);
  };
  const peer = `http://127.0.0.1:${await freePort()}`;
  const etcd = await launchOnFreePort(
    (port) =>
      start("etcd", {
        "data-dir": join(folder, "etcd"),
        "listen-client-urls": `http://127.0.0.1:${port}`,
        "advertise-client-urls": `http://127.0.0.1:${port}`,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": `default=${peer}`,
      }),
    async (port) => (await fetch(`http://127.0.0.1:${port}/health`)).ok,
  );

  const dispatcher = new Agent({ connect: { ca: tls.caText } });
  const send = (port, method, path, body) => {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const headers = { authorization: `Bearer ${token}`, "content-type": type };
    return fetch(`https://127.0.0.1:${port}${path}`, {
      method,
      headers,
      dispatcher,
      body: JSON.stringify(body),
    });
  };
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const accountKey = write("accounts.key", privateKey.export({ type: "sec1", format: "pem" }));
  const { port } = await launchOnFreePort(
    (port) =>
      start("kube-apiserver", {
        "etcd-servers": `http://127.0.0.1:${etcd.port}`,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": tls.certificate,
        "tls-private-key-file": tls.key,
        "token-auth-file": write("tokens.csv", `${token},admin,admin,system:masters\n`),
        "service-account-key-file": accountKey,
        "service-account-signing-key-file": accountKey,
        "service-account-issuer": "https://127.0.0.1",
        "service-cluster-ip-range": "10.96.0.0/24",
        "service-node-port-range": NODE_PORTS.join("-"),
        // The controller that would lift this taint also evicts the pods of a node that is merely slow.
        "disable-admission-plugins": "TaintNodesByCondition",
      }),
    async (port) => (await send(port, "GET", "/readyz")).ok,
  );
  const kubeconfigFor = (url) => {
    const trust = { "certificate-authority-data": btoa(tls.caText), "tls-server-name": "127.0.0.1" };
    return JSON.stringify({
      ...{ apiVersion: "v1", kind: "Config", "current-context": "test" },
      clusters: [{ name: "test", cluster: { server: url, ...trust } }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    });
  };
  const url = `https://127.0.0.1:${port}`;
  const kubeconfig = write("kubeconfig", kubeconfigFor(url));
  const alone = { kubeconfig, "secure-port": 0, "leader-elect": false };
  start("kube-controller-manager", { ...alone, controllers: CONTROLLERS }).stderr.resume();
  start("kube-scheduler", alone).stderr.resume();

  return {
    url,
    kubeconfig,
    kubeconfigFor,
    /** Gives the answer's JSON. A refusal is a `Status`, with `code` and `message`. */
    api: async (...request) => (await send(port, ...request)).json(),
  };
}
