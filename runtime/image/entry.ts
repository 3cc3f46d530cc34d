import { ForkdError } from "../../schemas/errors.js";
import type { ArchiveErrors } from "../../store/archive/entry.js";
import { overLimit } from "./limits.js";

export { type Attributes, type Entry, type Piece, quote, type Special } from "../../store/archive/entry.js";

export function badImage(message: string, hint = "Make the image again, or get a fresh copy."): ForkdError {
  return new ForkdError("FORKD_BAD_IMAGE", message, { hint });
}

export const IMAGE_ERRORS: ArchiveErrors = {
  damaged: badImage,
  foreign: (message) =>
    badImage(
      message,
      "Give a container image, or a root file system as a directory, an ext4 image or a tar (plain, gzip, zstd or xz).",
    ),
  overLimit,
};
