import { ForkdError } from "../../schemas/errors.js";
import type { ArchiveErrors } from "../../store/archive/entry.js";

/** What `--kernel` takes, to end a sentence with. */
export const KERNEL_SOURCES =
  "a .deb of Debian's linux-image-*-cloud-amd64 (6.12 or later), its URL followed by #sha256=DIGEST, an installed /boot/vmlinuz-*, or a snapshot's tag or reference";

export function badKernel(
  message: string,
  hint = `Leave out --kernel and FORKD_KERNEL, or name ${KERNEL_SOURCES}.`,
): ForkdError {
  return new ForkdError("FORKD_BAD_INPUT", message, { hint });
}

export const KERNEL_ERRORS: ArchiveErrors = {
  damaged: badKernel,
  foreign: badKernel,
  overLimit: (message) =>
    new ForkdError("FORKD_LIMIT", message, {
      hint: "Check that this is a kernel, and not its debug symbols. docs/guides/baking.md lists the limits.",
    }),
};

/** For a copy of forkd that has no kernel of its own, and cannot get one. */
export function noKernel(reason: string, cause?: unknown): ForkdError {
  return new ForkdError("FORKD_HOST_UNFIT", `this copy of forkd came without a guest kernel, and ${reason}`, {
    hint: `Install forkd from its built package, which has one. Or set --kernel or FORKD_KERNEL to ${KERNEL_SOURCES}. A snapshot's kernel boots guests, but not the emulated host.`,
    cause,
  });
}
