import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseLocalTag } from "../../schemas/reference.js";
import type { Engine } from "../engine.js";
import { buildDisk } from "../image/build-disk.js";
import { type BootSource, checkMachine, type MachineOptions, withBootedGuest } from "./boot.js";
import { type BakeOptions, type BakeResult, finishBake } from "./finish.js";
import { checkSteps } from "./steps.js";

export interface FromImageOptions extends BakeOptions, MachineOptions {
  /** By default 1536, or more if the image needs it. */
  diskMib?: number | undefined;
}

/** Builds a disk from an image, boots it, starts its Python if it has one, and stores the running machine. */
export async function fromImage(
  engine: Engine,
  image: string,
  options: FromImageOptions,
): Promise<BakeResult> {
  const tag = parseLocalTag(options.tag);
  checkMachine(options);
  checkSteps(options.steps ?? []);
  return engine.withLease(async (lease) => {
    const [disk, initrd] = [join(lease.scratch, "rootfs.ext4"), join(lease.scratch, "initrd")];
    const config = await buildDisk(image, {
      ...options,
      out: disk,
      scratch: lease.scratch,
      sizeMib: options.diskMib,
    });
    const kernel = await engine.hosts.kernel(options);
    await writeFile(initrd, await kernel.initramfs("guest"));
    const source: BootSource = {
      guest: "linux",
      files: { "rootfs.ext4": disk, vmlinux: kernel.vmlinux, initrd },
      image: { kind: "image", ...config, kernel: kernel.release },
    };
    options.onProgress?.({ kind: "notice", message: `Booting Linux ${kernel.release}` });
    return withBootedGuest(engine, lease, source, options, (guest) =>
      finishBake(engine.store, lease, guest, [{ kind: "boot" }], { ...options, tag }),
    );
  });
}
