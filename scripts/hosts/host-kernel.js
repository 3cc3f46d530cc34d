import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram, output, ROOT, run, ScriptError, say } from "../run.js";

/** The devices that both emulators have. Only the KVM module of the machine's own vendor will load. */
const MODULES = ["ata_piix", "sd_mod", "crc32c_generic", "ext4", "e1000", "fuse", "kvm_amd", "kvm_intel"];

/**
 * Debian's general-purpose kernel of a series, and an initramfs that starts a machine from its first disk.
 * The package is downloaded once.
 * @param {string} series Such as 6.12.
 * @param {string} folder
 * @param {string[]} more Modules to load besides. A folder serves one such list.
 * @returns {{ vmlinuz: string, initrd: string }}
 */
export function hostKernel(series, folder, more = []) {
  const [kernel, initrd] = [join(folder, series), join(folder, `${series}.cpio`)];
  if (!existsSync(kernel)) download(series, kernel, [...MODULES, ...more]);
  const root = join(kernel, "initramfs");
  cpSync("/bin/busybox", join(root, "bin/busybox"));
  cpSync(join(ROOT, "scripts/hosts/initramfs.sh"), join(root, "init"));
  run(["sh", "-c", 'find . | cpio --quiet --create --format=newc >"$0"', initrd], { cwd: root });
  return { vmlinuz: join(kernel, "vmlinuz"), initrd };
}

/**
 * @param {string} series
 * @param {string} kernel
 * @param {string[]} modules
 */
function download(series, kernel, modules) {
  const pattern = `^linux-image-${series.replace(".", "\\.")}\\.[0-9]+[-+][a-z0-9]+-amd64-unsigned$`;
  const names = output(["apt-cache", "search", "--names-only", pattern]).match(/^\S+/gm) ?? [];
  const newest = names.sort(new Intl.Collator("en", { numeric: true }).compare).at(-1);
  if (!newest)
    throw new ScriptError(`apt offers no Debian kernel ${series}. Debian 12 has all that are needed.`);
  say(`Downloading ${newest}`);
  const work = `${kernel}.partial`;
  rmSync(work, { recursive: true, force: true });
  mkdirSync(join(work, "ready/initramfs/modules"), { recursive: true });
  run(["apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", newest], { cwd: work });
  run(["sh", "-c", "dpkg-deb --extract *.deb ."], { cwd: work });

  const [release] = readdirSync(join(work, "lib/modules"));
  run([findProgram("depmod") ?? "depmod", "--basedir", work, release]);
  const modprobe = [findProgram("modprobe") ?? "modprobe", "--dirname", work, "--set-version", release];
  const steps = output([...modprobe, "--config", "/dev/null", "--show-depends", "--all", ...modules]);
  for (const [index, path] of [...new Set(steps.match(/(?<=^insmod )\S+/gm))].entries()) {
    // Unpacked here, where that is quick. A module that is not compressed is only copied.
    const module = execFileSync("xz", ["--decompress", "--stdout", "--force", path], { maxBuffer: 2 ** 26 });
    writeFileSync(join(work, `ready/initramfs/modules/${100 + index}.ko`), module);
  }
  renameSync(join(work, `boot/vmlinuz-${release}`), join(work, "ready/vmlinuz"));
  renameSync(join(work, "ready"), kernel);
  rmSync(work, { recursive: true });
}
