import { ForkdError } from "../../schemas/errors.js";
import type { ArchiveErrors } from "../archive/entry.js";

export const PACK_ERRORS: ArchiveErrors = {
  damaged: (message) =>
    new ForkdError("FORKD_CORRUPT", message, { hint: "Copy or download the pack again, or make a new one." }),
  foreign: (message) =>
    new ForkdError("FORKD_BAD_INPUT", message, {
      hint: "Give a file that `forkd pack` wrote. Its tar may be plain, or compressed with zstd, gzip or xz.",
    }),
  overLimit: (message) =>
    new ForkdError("FORKD_LIMIT", message, {
      hint: "docs/reference/limits.md lists the limits. If you trust a forkd 0.5 pack, extract it with tar and run `forkd import`.",
    }),
};

/** Text from a pack or an index, safe to print. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text);
}
