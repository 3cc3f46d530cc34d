import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { output, ROOT, run } from "../run.js";
import { CYLINDERS } from "./disks.js";
import { installBochs } from "./install-bochs.js";

/**
 * @typedef {object} Parts A PC with one CPU, two IDE disks, an e1000 on a user-mode network, and a serial console.
 * @property {string} folder Where the emulator runs. It holds system.img and home.img.
 * @property {string} downloads
 * @property {string} vmlinuz
 * @property {string} initrd
 * @property {string} console The TCP address that the serial port connects to.
 */

const KERNEL_ARGUMENTS =
  "console=ttyS0,115200 loglevel=4 panic=-1 mitigations=off cryptomgr.notests nowatchdog no_timer_check tsc=reliable";
/** Bochs counts time in instructions, and this many are a millisecond. */
const BOCHS_KHZ = 400_000;
/** Bochs 3.1 lists critical fixes to these. */
const BOCHS_FAULTY = "avx512 avx512cd avx512dq avx512bw avx512vbmi avx512ifma52 bmi1 bmi2 pku xsavec xsaves";

/**
 * Each writes what its emulator needs, and returns the command that runs until the machine powers off or resets.
 * @type {Record<import("./machines.js").Machine["emulator"], (parts: Parts) => string[]>}
 */
export const EMULATORS = { qemu, bochs };

/**
 * A machine with AMD-V that boots this kernel, and still lacks its disks, network and console.
 * @param {Pick<Parts, "vmlinuz" | "initrd">} kernel
 */
export function bareQemu({ vmlinuz, initrd }) {
  // QEMU passes on this host's TSC, and a kernel on a busy host would measure it wrongly.
  const khz = output([join(ROOT, "build/native/forkd-vmm"), "tsc-khz"]).trim();
  return [
    ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,-la57", "-m", "4096"],
    ["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"],
    ["-kernel", vmlinuz, "-initrd", initrd, "-append", `${KERNEL_ARGUMENTS} tsc_early_khz=${khz}`],
  ].flat();
}

/** @param {Parts} parts */
function qemu(parts) {
  return [
    [...bareQemu(parts), "-serial", `tcp:${parts.console}`],
    ["system.img", "home.img"].flatMap((disk) => ["-drive", `file=${disk},format=raw,cache=unsafe`]),
    ["-nic", "user,model=e1000,ipv6=off"],
  ].flat();
}

/** @param {Parts} parts */
function bochs({ folder, downloads, vmlinuz, initrd, console }) {
  const { command, share } = installBochs(downloads);
  const iso = join(folder, "iso");
  mkdirSync(iso, { recursive: true });
  const files = {
    vmlinuz,
    initrd,
    "isolinux.bin": "/usr/lib/ISOLINUX/isolinux.bin",
    "ldlinux.c32": "/usr/lib/syslinux/modules/bios/ldlinux.c32",
  };
  for (const [name, source] of Object.entries(files)) cpSync(source, join(iso, name));
  // Bochs reports a TSC frequency that is not its own.
  const commandLine = `${KERNEL_ARGUMENTS} tsc_early_khz=${BOCHS_KHZ}`;
  writeFileSync(join(iso, "isolinux.cfg"), `default vmlinuz initrd=initrd ${commandLine}\n`);
  const bootable = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"];
  run(["xorrisofs", "-quiet", "-o", "boot.iso", ...bootable, "iso"], { cwd: folder });

  // Bochs has no IA32_MISC_ENABLE, and without its bit 0 the machine's own Linux would hide erms from KVM.
  // The columns are index, type, and two halves each of the value, the reserved bits and the ignored bits.
  writeFileSync(join(folder, "msrs.def"), "0x1a0 0 0 1 0 0 0 0\n");
  const geometry = `cylinders=${CYLINDERS}, heads=16, spt=63`;
  const settings = [
    "memory: guest=2048, host=2048",
    // Its SHA instructions spare the emulator most of the work of hashing pages.
    `cpu: model=corei3_cnl, ips=${BOCHS_KHZ * 1000}, reset_on_triple_fault=0, exclude_features="${BOCHS_FAULTY}"`,
    "cpu: msrs=msrs.def",
    `romimage: file="${share}/bochs/BIOS-bochs-latest", options=fastboot`,
    `vgaromimage: file="${share}/vgabios/vgabios.bin"`,
    "display_library: term",
    "pci: enabled=1, chipset=i440fx, slot1=e1000",
    "e1000: enabled=1, mac=52:54:00:12:34:56, ethmod=slirp",
    `ata0-master: type=disk, path=system.img, mode=flat, ${geometry}`,
    `ata1-master: type=disk, path=home.img, mode=flat, ${geometry}`,
    "ata0-slave: type=cdrom, path=boot.iso, status=inserted",
    "boot: cdrom",
    `com1: enabled=1, mode=socket-client, dev=${console}`,
    "clock: sync=none, time0=utc",
    "speaker: enabled=0",
    "sound: driver=dummy",
    "log: bochs.log",
    "error: action=ignore",
  ];
  writeFileSync(join(folder, "bochsrc"), `${settings.join("\n")}\n`);
  // Left by a run that was killed.
  for (const lock of ["system.img.lock", "home.img.lock"]) rmSync(join(folder, lock), { force: true });
  return [...command, "-q", "-f", "bochsrc"];
}
