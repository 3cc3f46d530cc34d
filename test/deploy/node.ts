import { spawn } from "node:child_process";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { nativeProgram } from "../../runtime/host/native-program.js";
import { CLUSTER_CACHE, nodeKernel } from "../../scripts/cluster/node-disks.js";
import { bareQemu } from "../../scripts/hosts/emulators.js";
import { freePort } from "../../scripts/servers/launch.js";
import { findPeer } from "../support/peers.js";
import { own } from "../support/services.js";

const SHELL_PORT = 2323;
/** Where the node finds the servers of this host's loopback. */
const OUTSIDE = "10.0.2.100";

/** A URL of this host's loopback, as the node and its pods write it. */
export const fromNode = (url) => url.replace("127.0.0.1", OUTSIDE);

/**
 * Boots the node that `npm run test:cluster` has built, until the test file ends. It reaches the servers at the URLs
 * `reaches` and nothing else, and this host reaches its `ports`.
 */
export async function bootNode({ reaches, ports }) {
  const forwarded = new Map();
  for (const port of [SHELL_PORT, ...ports]) forwarded.set(port, await freePort());
  const relay = (port) => `guestfwd=tcp:${OUTSIDE}:${port}-cmd:${findPeer("busybox")} nc 127.0.0.1 ${port}`;
  const network = [
    "user,model=virtio-net-pci,ipv6=off,restrict=on",
    ...reaches.map((url) => relay(new URL(url).port)),
    ...[...forwarded].map(([inner, outer]) => `hostfwd=tcp:127.0.0.1:${outer}-10.0.2.15:${inner}`),
  ];
  const command = [
    ...bareQemu(nodeKernel()),
    ...["system.img", "home.img"].flatMap((disk) => [
      "-drive",
      `file=${disk},format=raw,if=virtio,snapshot=on`,
    ]),
    ...["-nic", network.join(), "-serial", "stdio"],
  ];
  const qemu = spawn(nativeProgram("vmm"), ["tether", String(process.pid), ...command], {
    cwd: CLUSTER_CACHE,
    stdio: ["ignore", "pipe", "inherit"],
  });
  own(qemu);
  await new Promise((resolve, reject) => {
    qemu.once("exit", () => reject(new Error("The node ended while it booted")));
    createInterface({ input: qemu.stdout }).on("line", (line) =>
      line.includes("The node is up") ? resolve() : console.error(`node: ${line}`),
    );
  });

  return {
    urlOf: (port) => `http://127.0.0.1:${forwarded.get(port)}`,
    /** Runs a script as the node's root, and gives what it prints. */
    async sh(script) {
      const socket = connect(forwarded.get(SHELL_PORT), "127.0.0.1");
      socket.write(`(\n${script}\n) </dev/null 2>&1; echo "exit $?"; exit\n`);
      const printed = await text(socket);
      if (!printed.endsWith("exit 0\n")) throw new Error(`This failed on the node: ${script}\n${printed}`);
      return printed.slice(0, -"exit 0\n".length);
    },
  };
}
