import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { packagePath } from "../../store/package-root.js";
import { findPeer } from "../support/peers.js";
import { tempDir } from "../support/temp.js";

const REQUIRED = { "image.repository": "registry.test/forkd", "hub.storage": "s3://bucket/hub" };

/** Runs a command of Helm's on the chart. Without a `kubeconfig` it knows no cluster. */
export async function helm(command, values = {}, kubeconfig = "/dev/null") {
  const settings = Object.entries({ ...REQUIRED, ...values }).map(
    ([name, value]) => `--set-json=${name}=${JSON.stringify(value)}`,
  );
  const args = [...command.split(" "), packagePath("deploy/chart"), ...settings];
  const env = { HOME: tempDir(), KUBECONFIG: kubeconfig };
  return (await promisify(execFile)(findPeer("helm"), args, { env })).stdout;
}
