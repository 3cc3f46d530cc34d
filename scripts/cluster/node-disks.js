import { existsSync, mkdirSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { buildDebianRoot } from "../debian-root.js";
import { format } from "../hosts/disks.js";
import { hostKernel } from "../hosts/host-kernel.js";
import { findProgram, ROOT, run, say } from "../run.js";
import { AS_ROOT } from "./images.js";

export const CLUSTER_CACHE = join(ROOT, ".cache/cluster");

const DEVICE_PLUGIN = "github.com/squat/generic-device-plugin@v0.0.0-20260515115838-2cc50b05d4d2";
const PACKAGES = ["apparmor", "containerd", "containernetworking-plugins", "mount", "nftables", "runc"];
/** The node's devices, and what containerd, the pods' network and kube-proxy need. */
const MODULES =
  `virtio_pci virtio_blk virtio_net overlay veth nf_conntrack_netlink nft_chain_nat nft_ct nft_fib_ipv4
  nft_fib_ipv6 nft_masq nft_nat nft_numgen nft_reject_ipv4 nft_reject_ipv6`.split(/\s+/);

export function nodeKernel() {
  return hostKernel("6.12", CLUSTER_CACHE, MODULES);
}

/**
 * Writes system.img, which has Debian 12 and a node's programs, and if it is missing home.img, which has the images.
 * @param {string} images
 */
export function writeNodeDisks(images) {
  nodeKernel();
  const [debian, root] = [join(CLUSTER_CACHE, "node-root"), join(CLUSTER_CACHE, "system.root")];
  if (!existsSync(debian)) {
    say("Building a Debian root with containerd");
    buildDebianRoot(debian, "bookworm", ["--variant=essential", `--include=${PACKAGES}`]);
  }
  rmSync(root, { recursive: true, force: true });
  mkdirSync(join(root, "dev"), { recursive: true });
  run(["tar", "-xpf", join(debian, "root.tar"), "--no-same-owner", "--exclude=./dev", "-C", root]);
  const programs = ["busybox", "coredns", "kube-proxy", "kubelet"].map((name) => findProgram(name) ?? name);
  run([
    "cp",
    ...[...programs, devicePlugin()].map((path) => realpathSync(path)),
    join(root, "usr/local/bin"),
  ]);
  run(["cp", "-R", `${ROOT}/scripts/cluster/node/.`, root]);
  const disk = join(CLUSTER_CACHE, "system.img");
  rmSync(disk, { force: true });
  format(disk, ["-L", "system", "-O", "^has_journal", "-d", root]);
  rmSync(root, { recursive: true });
  const home = join(CLUSTER_CACHE, "home.img");
  if (!existsSync(home)) writeImageDisk(home, join(debian, "root.tar"), images);
}

/**
 * @param {string} disk
 * @param {string} debian
 * @param {string} images
 */
function writeImageDisk(disk, debian, images) {
  const apart = ["unshare", "--net", "--pid", "--kill-child"];
  run([...AS_ROOT, ...apart, "sh", join(ROOT, "scripts/cluster/fill-store.sh"), debian, images, disk]);
}

function devicePlugin() {
  const folder = join(ROOT, ".cache/tools/bin");
  const program = join(folder, "generic-device-plugin");
  if (!existsSync(program)) {
    say("Compiling the device plugin");
    const env = { ...process.env, CGO_ENABLED: "0", GOBIN: folder };
    run([findProgram("go") ?? "go", "install", DEVICE_PLUGIN], { env });
  }
  return program;
}
