import { isDigest, shortDigest } from "./digest.js";
import { localTagOf, parseReference, type Reference } from "./reference.js";

export const PACK_VERSION = 3;
export const PACK_MANIFEST = "manifest.toml";
export const PACK_SUFFIX = ".forkd-snapshot.tar.zst";
export const MAX_TAG_LENGTH = 64;

/** `v3` is ours; the others are forkd 0.5's. */
export const PACK_FORMATS = ["v3", "v2", "v1"] as const;
export type PackFormat = (typeof PACK_FORMATS)[number];

/** forkd 0.5 looks at a pack's version only after it has found these. They are fixed, to keep packs reproducible. */
export const REQUIRED_BY_LEGACY = { created_at: "1970-01-01T00:00:00Z", forkd_version: "1.0.0" } as const;

/** What a pack's manifest says to people. */
export interface PackLabels {
  tag: string;
  description?: string | undefined;
  base_image?: string | undefined;
}

/** The local tag that a pack of this tag or reference suggests: `demo/py:v2` gives `py-v2`. */
export function packTagOf(name: string | Pick<Reference, "repository" | "version">): string {
  if (typeof name === "string") return localTagOf(name) ?? packTagOf(parseReference(name));
  const { repository, version } = name;
  const suffix = version === "latest" ? "" : `-${isDigest(version) ? shortDigest(version) : version}`;
  return `${repository.split("/").at(-1)}${suffix}`.slice(0, MAX_TAG_LENGTH);
}

/** For readers that know no versions in local tags, forkd 0.5 and 1.0.0: `py:v2` gives `py-v2`. */
export function bareTagOf(tag: string): string {
  return tag.replace(":", "-").slice(0, MAX_TAG_LENGTH);
}

/** As forkd 0.5 names it. */
export function packFileName(tag: string): string {
  return (tag.replace(/[^A-Za-z0-9]/g, "-").replace(/^-+|-+$/g, "") || "snapshot") + PACK_SUFFIX;
}

export function sidecarName(sha256: string): string {
  return `${sha256.slice(0, 16)}.rootfs.zst`;
}
