import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { findProgram, output, ROOT, RUNS_GUESTS, readIfThere } from "../run.js";

/**
 * @typedef {object} Program
 * @property {string} name A command, or the path of a file.
 * @property {string} [debian] Its package in Debian and Ubuntu.
 * @property {string} [conda] Its package in conda-forge.
 * @property {string} [service] A unit that its Debian package would start at every boot.
 * @property {() => boolean} [isThere] For what is not on the PATH.
 */

/** @type {Program[]} */
const BUILD = [
  { name: "g++", debian: "g++" },
  { name: "make", debian: "make" },
  { name: "python3", debian: "python3" },
];

/** @type {Program[]} */
const GUESTS = [
  { name: "the static C and C++ libraries", debian: "libc6-dev", isThere: hasStaticLibraries },
  { name: "libslirp.so.0", debian: "libslirp0", isThere: hasSlirp },
  { name: "/usr/include/fuse3/fuse_lowlevel.h", debian: "libfuse3-dev" },
  { name: "/usr/include/slirp/libslirp.h", debian: "libslirp-dev" },
];

/** @type {Program[]} */
const EMULATED_HOST = [{ name: "qemu-system-x86_64", debian: "qemu-system-x86" }];

/** @type {Program[]} */
const DEMO_ROOT = [
  { name: "apt-get", debian: "apt" },
  { name: "mmdebstrap", debian: "mmdebstrap" },
  { name: "/usr/share/keyrings/debian-archive-keyring.gpg", debian: "debian-archive-keyring" },
];

/** What stands in for root in mmdebstrap. @type {Program[]} */
const DEMO_ROOT_AS_USER = [
  { name: "newuidmap", debian: "uidmap" },
  { name: "fakeroot", debian: "fakeroot" },
  { name: "fakechroot", debian: "fakechroot" },
];

/** Outside programs that only tests and checks use. @type {Program[]} */
export const PEERS = [
  { name: "minio", conda: "minio-server" },
  { name: "oras", conda: "oras" },
  { name: "crane", conda: "crane" },
  { name: "cosign", conda: "cosign" },
  { name: "helm", conda: "kubernetes-helm" },
  // Like Ubuntu 22.04's 4.6.1, it cannot forward from a Unix socket.
  { name: join(ROOT, ".cache/tools/lib/libslirp.so.0"), conda: "libslirp=4.4.0" },
  { name: "age", debian: "age" },
  { name: "skopeo", debian: "skopeo" },
  { name: "buildah", debian: "buildah" },
  { name: "docker-registry", debian: "docker-registry", service: "docker-registry" },
  { name: "postgres", debian: "postgresql", service: "postgresql", isThere: hasPostgres },
  { name: "pgbouncer", debian: "pgbouncer", service: "pgbouncer" },
  { name: "chromium", debian: "chromium" },
  { name: "nginx", debian: "nginx", service: "nginx" },
  { name: "clang-format", debian: "clang-format" },
  { name: "clang++", debian: "clang" },
  { name: "libFuzzer", debian: "libclang-rt-dev", isThere: hasLibFuzzer },
  { name: "e2fsck", debian: "e2fsprogs" },
  { name: "openssl", debian: "openssl" },
  { name: "zstd", debian: "zstd" },
  { name: "xz", debian: "xz-utils" },
  { name: "dpkg-deb", debian: "dpkg" },
  { name: "ensurepip", debian: "python3-venv", isThere: hasEnsurepip },
  { name: "zsh", debian: "zsh" },
  { name: "fusermount3", debian: "fuse3" },
  { name: "modprobe", debian: "kmod" },
  { name: "runc", debian: "runc" },
  { name: "g++-11", debian: "g++-11" },
  { name: "aarch64-linux-gnu-g++", debian: "g++-aarch64-linux-gnu" },
  { name: "busybox", debian: "busybox-static" },
];

/** What `npm run bench` measures forkd beside, and with. @type {Program[]} */
export const BENCH_PEERS = [
  ...[...EMULATED_HOST, ...PEERS].filter(({ name }) =>
    /^(qemu-.*|oras|docker-registry|zstd|postgres)$/.test(name),
  ),
  { name: "restic", debian: "restic" },
  { name: "casync", debian: "casync" },
  { name: "wrk", debian: "wrk" },
  { name: "time", debian: "time" },
];

/** What builds the machines of `npm run test:hosts`. @type {Program[]} */
const WHOLE_MACHINES = [
  { name: "/usr/share/doc/busybox-static", debian: "busybox-static" },
  { name: "cpio", debian: "cpio" },
  { name: "depmod", debian: "kmod" },
  { name: "mke2fs", debian: "e2fsprogs" },
  { name: "fakeroot", debian: "fakeroot" },
];

/** What `npm run test:cluster` needs besides the peers. @type {Program[]} */
export const CLUSTER = [
  ...WHOLE_MACHINES,
  { name: "etcd", conda: "etcd" },
  // Later ones need a later containerd than Debian 12's.
  { name: "kubelet", conda: "kubernetes-server=1.34" },
  { name: "coredns", conda: "coredns" },
  { name: "prometheus", conda: "prometheus" },
  { name: "go", conda: "go-nocgo" },
];

/** What makes the CD that Bochs boots. @type {Program[]} */
const BOCHS = [
  { name: "/usr/lib/ISOLINUX/isolinux.bin", debian: "isolinux" },
  { name: "/usr/lib/syslinux/modules/bios/ldlinux.c32", debian: "syslinux-common" },
  { name: "xorrisofs", debian: "xorriso" },
];

/** @param {{ emulator: string }[]} machines */
export function hostTestPrograms(machines) {
  const needsBochs = machines.some(({ emulator }) => emulator === "bochs");
  return [...WHOLE_MACHINES, ...EMULATED_HOST, ...(needsBochs ? BOCHS : [])];
}

function hasSlirp() {
  const folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
  return folders.some((folder) => existsSync(`${folder}/libslirp.so.0`));
}

function hasStaticLibraries() {
  return ["libc.a", "libstdc++.a"].every((name) =>
    existsSync(output(["g++", `-print-file-name=${name}`]).trim()),
  );
}

function hasLibFuzzer() {
  return existsSync(output(["clang++", "--print-file-name=include/fuzzer/FuzzedDataProvider.h"]).trim());
}

function hasEnsurepip() {
  return output(["python3", "-m", "ensurepip", "--version"]) !== "";
}

function hasPostgres() {
  const folder = "/usr/lib/postgresql";
  return (
    existsSync(folder) &&
    readdirSync(folder).some((version) => existsSync(`${folder}/${version}/bin/postgres`))
  );
}

/**
 * What the set-up cannot do without. The tests use the emulated host even where the hardware would do.
 * @param {"demo" | "tests"} purpose
 */
export function requiredPrograms(purpose) {
  if (!RUNS_GUESTS) return BUILD;
  const hasHardware = /^flags.*\b(vmx|svm)\b/m.test(readIfThere("/proc/cpuinfo"));
  return [
    ...BUILD,
    ...GUESTS,
    ...(purpose === "demo" && hasHardware ? [] : EMULATED_HOST),
    ...DEMO_ROOT,
    ...(process.getuid?.() === 0 ? [] : DEMO_ROOT_AS_USER),
  ];
}

/** @param {Program} program */
export function isMissing({ name, isThere }) {
  return !(name.startsWith("/") ? existsSync(name) : findProgram(name) || isThere?.());
}
