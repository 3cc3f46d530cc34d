import {
  appendFileSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { findProgram, output, ROOT, run } from "../run.js";

/** Bochs takes a disk's size as cylinders, of 16 heads and 63 sectors each. This is 7.9 GiB, and sparse. */
export const CYLINDERS = 16383;
const DISK_KIB = (CYLINDERS * 16 * 63) / 2;
const BUSYBOX = "/bin/busybox";
const LIBRARIES = ["libslirp.so.0", "libfuse3.so.3"].map((name) => `/usr/lib/x86_64-linux-gnu/${name}`);
/** Busybox has these, and an installed forkd must do without them. */
const LEFT_OUT = /^(busybox|dpkg.*|.*xz.*|ar)$/;

/**
 * A machine's system: Node.js, the installed package and the steps.
 * @param {string} disk
 * @param {string | undefined} base A tar of a root file system. Without one the machine has only busybox, and
 * so no compiler, make, Python, apt, dpkg or xz.
 * @param {object} job Becomes /job.json.
 * @param {Record<string, string>} copies This host's files and folders, by their paths in the machine.
 */
export function writeSystemDisk(disk, base, job, copies) {
  const root = `${disk}.root`;
  rmSync(root, { recursive: true, force: true });
  /** @param {string} path */
  const place = (path) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  for (const folder of ["dev", "home", "proc", "sys", "tmp"]) mkdirSync(place(folder));
  if (base) run(["tar", "-xpf", base, "--no-same-owner", "--exclude=./dev", "-C", root]);
  else addBusybox(root);
  addBusybox(place("inputs/busybox"));
  const needed = output(["ldd", process.execPath, ...LIBRARIES]).match(/\/\S+(?= \(0x)/g) ?? [];
  const files = {
    ...Object.fromEntries([...LIBRARIES, ...needed].map((path) => [path, path])),
    [BUSYBOX]: BUSYBOX,
    "/bin/node": process.execPath,
    "/usr/bin/env": BUSYBOX,
    "/init": join(ROOT, "scripts/hosts/init.sh"),
    "/etc/systemd/system/steps.service": join(ROOT, "scripts/hosts/steps.service"),
    "/opt/forkd/hosts": join(ROOT, "test/hosts"),
    "/inputs/busybox/usr/bin": join(ROOT, "test/hosts/guest"),
    ...copies,
  };
  for (const [path, source] of Object.entries(files)) {
    // What the base has stays. It may be a symbolic link that leads out of the folder.
    if (!lstatSync(place(path), { throwIfNoEntry: false }))
      run(["cp", "-a", realpathSync(source), place(path)]);
  }
  symlinkSync("/opt/forkd/node_modules/.bin/forkd", place("/bin/forkd"));
  const additions = {
    "/etc/passwd": "user:*:1000:1000::/home/user:/bin/sh\n",
    "/etc/group": "kvm:x:900:user\nuser:x:1000:\n",
    "/etc/sudoers": "user ALL=(ALL) NOPASSWD: ALL\n",
    "/opt/forkd/package.json": '{ "type": "module" }',
    "/job.json": JSON.stringify(job),
  };
  for (const [path, text] of Object.entries(additions)) appendFileSync(place(path), text);
  run(["chmod", "-R", "a+rX", root]);
  rmSync(disk, { force: true });
  format(disk, ["-L", "system", "-O", "^has_journal", "-d", root]);
  rmSync(root, { recursive: true });
}

/**
 * The user's stores. A disk that is there is kept, so that a step can run again without a new bake.
 * @param {string} disk
 */
export function ensureHomeDisk(disk) {
  if (!existsSync(disk)) format(disk, ["-L", "home"]);
}

/** @param {string} root */
export function addBusybox(root) {
  cpSync(BUSYBOX, join(root, BUSYBOX));
  for (const name of output([BUSYBOX, "--list"]).trim().split("\n")) {
    if (!LEFT_OUT.test(name)) symlinkSync("busybox", join(root, "bin", name));
  }
}

/**
 * @param {string} disk
 * @param {string[]} options
 */
export function format(disk, options) {
  writeFileSync(disk, "");
  run(["truncate", `--size=${DISK_KIB}K`, disk]);
  // Under fakeroot the files are root's, whoever runs this.
  run(["fakeroot", findProgram("mke2fs") ?? "mke2fs", "-q", "-t", "ext4", ...options, disk]);
}
