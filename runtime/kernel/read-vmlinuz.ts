import { ForkdError } from "../../schemas/errors.js";
import { decompress } from "./decompress.js";

const SECTOR = 512;

/** Takes the ELF kernel out of a bzImage: booting that saves decompressing it in every bake. */
export function readVmlinuz(image: Buffer, path: string): { release: string; elf: Buffer } {
  // Offsets are those of the kernel's boot protocol.
  if (image.length < 0x250 || image.toString("latin1", 0x202, 0x206) !== "HdrS") {
    throw badKernel(`${path} is not an x86 kernel image`);
  }
  const start = (image.readUInt8(0x1f1) + 1) * SECTOR + image.readUInt32LE(0x248);
  const elf = decompress(image.subarray(start, start + image.readUInt32LE(0x24c)));
  if (elf.toString("latin1", 0, 4) !== "\x7fELF") {
    throw badKernel(`${path} is not compressed with zstd, xz or gzip`);
  }
  const versionAt = SECTOR + image.readUInt16LE(0x20e);
  const release = /^[\w.+~-]+/.exec(image.toString("latin1", versionAt, versionAt + 128))?.[0];
  if (!release) throw badKernel(`${path} does not name its release`);
  return { release, elf };
}

export function badKernel(message: string): ForkdError {
  return new ForkdError("FORKD_BAD_INPUT", message, {
    hint: "Leave out --kernel and FORKD_KERNEL, or name a .deb of Debian's linux-image-*-cloud-amd64, or an installed /boot/vmlinuz-*.",
  });
}
