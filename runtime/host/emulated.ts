import { execFile } from "node:child_process";
import { existsSync, realpathSync, statSync } from "node:fs";
import { truncate, writeFile } from "node:fs/promises";
import { totalmem } from "node:os";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { promisify } from "node:util";
import { ForkdError } from "../../schemas/errors.js";
import type { Kernel } from "../kernel/kernel-folder.js";
import { requireProgram } from "./find-program.js";
import { type Host, type SharedFile, spawnNative } from "./host.js";
import { nativeProgram } from "./native-program.js";
import { connectQmp, type Qmp } from "./qmp.js";
import { LOAD_ARGUMENTS, resumeHost, STATE_VARIABLE, savedHostPath, saveHost } from "./saved-host.js";

export const QEMU = "qemu-system-x86_64";
const MAX_DEFAULT_MEMORY_MIB = 4096;
/** Linux gives a higher one another number than QEMU does. */
const LUNS = 256;
const TARGETS = 256;
const COMMAND_LINE = [
  "console=ttyS0 loglevel=3 panic=-1 reboot=t mitigations=off cryptomgr.notests nowatchdog audit=0",
  "tsc=reliable no_timer_check pci=off init_on_alloc=0 scsi_mod.scan=manual",
  // Free pages that the kernel keeps at hand do not count as available, so it is to keep few.
  "sysctl.vm.percpu_pagelist_high_fraction=4096 psi=0",
  "kvm.halt_poll_ns=0 -- emulated-host",
].join(" ");

/**
 * The supervisor as PID 1 of a QEMU machine with emulated AMD-V. Files reach it as SCSI disks that are
 * plugged in while it runs, which needs no root and no file server, and moves pages at native speed.
 * It boots once, and from then on resumes from the state that it had then.
 */
export async function startEmulatedHost(scratch: string, kernel: Kernel): Promise<Host> {
  const qemu = requireProgram(QEMU, "qemu-system-x86", "to run guests without VT-x or AMD-V");
  const [initramfs, tscKhz] = await Promise.all([kernel.initramfs("vmm"), measureTscKhz()]);
  const initrd = join(scratch, "emulated-host.cpio");
  await writeFile(initrd, initramfs);
  const machine = machineArguments();
  const commandLine = `tsc_early_khz=${tscKhz} ${COMMAND_LINE}`;
  const boot = ["-kernel", kernel.vmlinux, "-initrd", initrd, "-append", commandLine];
  const versions = [qemu, kernel.vmlinux].map((path) => `${realpathSync(path)} ${statSync(path).ctimeMs}`);
  // Each measurement of the TSC differs by a few kHz.
  const path = savedHostPath([
    ...versions,
    ...machine,
    COMMAND_LINE,
    `${Math.round(tscKhz / 1e3)}`,
    initramfs,
  ]);

  const start = (...more: string[]): Host & { qmp: Qmp } => {
    const command = ["tether", String(process.pid), qemu, ...machine, ...boot, ...more];
    const env = { ...process.env, [STATE_VARIABLE]: path };
    const { child, sockets, ended } = spawnNative("vmm", command, 2, env);
    const [stream, monitor] = sockets as [Duplex, Duplex];
    const qmp = connectQmp(monitor, ended);
    // It holds nothing that has to be saved.
    const stop = (): boolean => child.kill("SIGKILL");
    const share = diskPlugger(qmp);
    return { route: "emulated", stream, scratch, overlayFolder: "/overlays", share, ended, stop, qmp };
  };

  if (existsSync(path)) {
    const host = start(...LOAD_ARGUMENTS);
    try {
      await resumeHost(host.qmp);
      return { ...host, isListening: Promise.resolve() };
    } catch {
      host.stop();
      await host.ended;
    }
  }
  const host = start();
  // Linux drops what reaches a virtio port before it is opened, so the supervisor speaks first.
  const spoke = new Promise((resolve) => host.stream.once("data", resolve));
  return { ...host, isListening: spoke.then(() => saveHost(host.qmp, path)) };
}

function machineArguments(): string[] {
  return [
    // Each child adds 2 MiB of translated code, which QEMU drops only when this cache is full: by default at 1 GiB.
    ["-machine", "microvm,pcie=off,rtc=off", "-accel", "tcg,tb-size=256"],
    // One CPU: with two, nested guests have been seen to stall.
    ["-cpu", process.env.FORKD_EMULATED_CPU?.trim() || "max,-la57", "-smp", "1", "-m", String(memoryMib())],
    ["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio"],
    ["-chardev", "socket,id=supervisor,fd=3", "-chardev", "socket,id=qmp,fd=4", "-mon", "qmp,mode=control"],
    ["-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=supervisor"],
    ["-device", "virtio-scsi-device"],
  ].flat();
}

async function measureTscKhz(): Promise<number> {
  return Number((await promisify(execFile)(nativeProgram("vmm"), ["tsc-khz"])).stdout);
}

function memoryMib(): number {
  const typed = process.env.FORKD_EMULATED_MEMORY_MIB?.trim();
  if (!typed) return Math.min(MAX_DEFAULT_MEMORY_MIB, Math.floor(totalmem() / 2 ** 21));
  if (/^\d{3,7}$/.test(typed)) return Number(typed);
  throw new ForkdError("FORKD_BAD_INPUT", `FORKD_EMULATED_MEMORY_MIB is ${JSON.stringify(typed)}`, {
    hint: "Set it to a number of MiB, such as 8192.",
  });
}

function diskPlugger(qmp: Qmp): Host["share"] {
  let last = -1;
  const inUse = new Set<number>();
  return async (path, { writableSize, isLazy } = {}): Promise<SharedFile> => {
    // Each disk gets a new address, so that the kernel cannot take it for one that it is still removing.
    do last = (last + 1) % (TARGETS * LUNS);
    while (inUse.has(last));
    const address = last;
    const [id, target, lun] = [`disk${address}`, Math.floor(address / LUNS), address % LUNS];
    if (writableSize !== undefined) await truncate(path, writableSize);
    await qmp("blockdev-add", {
      driver: "file",
      "node-name": id,
      filename: path,
      "read-only": writableSize === undefined,
      locking: "off",
    });
    // By default a full disk would stop the whole machine.
    await qmp("device_add", { driver: "scsi-hd", id, drive: id, "scsi-id": target, lun, werror: "report" });
    inUse.add(address);
    return {
      name: `${isLazy ? "lazy-" : ""}scsi:${target}:${lun}`,
      // If this fails, the host is gone, and its disks with it.
      release: () =>
        qmp("device_del", { id })
          .then(() => qmp("blockdev-del", { "node-name": id }))
          .then(
            () => void inUse.delete(address),
            () => {},
          ),
    };
  };
}
