import { statSync } from "node:fs";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { type ImageName, parseImageName } from "./container/image-name.js";

/** `select` picks one of several images in a layout or archive. */
export type Source = { path: string; select?: string } | { name: ImageName };

const URL_FORM = /^\s*(docker|https?):\/\//i;
const LOCAL_PREFIX = /^(oci|oci-archive|docker-archive|dir):(?=.*[/.])/;
const FILE_ENDING = /\.(tar|t?gz|t?zst|zstd|t?xz|bz2|zip|ext[234]|img|raw|qcow2|oci)$/i;

/** Tells a path from an image name, touching no network. A mistyped path must not reach a registry. */
export function locateSource(source: string): Source {
  if (URL_FORM.test(source) && !FILE_ENDING.test(source)) return { name: parseImageName(source) };
  if (exists(source)) return { path: source };

  const trimmed = source.trim();
  const text = trimmed.replace(LOCAL_PREFIX, "");
  const isLocal = text !== trimmed || text.includes("\\");
  if (exists(text)) return { path: text };
  for (const { index } of text.matchAll(/:/g)) {
    const path = text.slice(0, index);
    if ((isLocal || looksLikePath(path)) && exists(path)) return { path, select: text.slice(index + 1) };
  }
  if (
    !isLocal &&
    !looksLikePath(text.replace(/[:@][^/]*$/, "")) &&
    !FILE_ENDING.test(text.split(":")[0] ?? "")
  ) {
    return { name: parseImageName(source) };
  }
  throw new ForkdError("FORKD_BAD_INPUT", `there is no file or directory ${JSON.stringify(source)}`, {
    hint: URL_FORM.test(source)
      ? "Download the file first, and give its path."
      : "Check the path. If it names an image in a registry, put docker:// before it.",
  });
}

function looksLikePath(text: string): boolean {
  if (/^[./~]|\/$|^([\w-]+\/)*rootfs$/.test(text) || FILE_ENDING.test(text)) return true;
  const [first = "", ...rest] = text.split("/");
  return rest.length > 0 && exists(first);
}

function exists(path: string): boolean {
  try {
    statSync(path);
    return true;
  } catch (error) {
    // Anything else, such as a folder that may not be searched, is reported when the path is opened.
    return !hasErrno(error, "ENOENT", "ENOTDIR", "ENAMETOOLONG", "ERR_INVALID_ARG_VALUE");
  }
}
