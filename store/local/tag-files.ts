import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Digest, isDigest } from "../../schemas/digest.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { BlobRef } from "../../schemas/manifest.js";
import { localTagOf } from "../../schemas/reference.js";
import { faultInBlob } from "./blobs.js";
import type { Layout } from "./layout.js";

/** A tag that a snapshot was made from, and the last link that it had then. */
export interface Base {
  tag: string;
  link: Digest;
}

/** A tag as its own file and the sizes of its blobs show it. */
export interface TagSummary {
  tag: string;
  /** Absent, and the other facts empty, if the tag's own file is damaged. */
  digest?: Digest;
  created_at_unix: number;
  /** `failed` means that a file is missing or cut short, and `warning` names it. */
  status: "ready" | "failed";
  warning?: string;
  /** False for a failed tag, and for files from another monitor. */
  bootable: boolean;
  chain_depth: number;
  /** Link ids, root first, without that of a working set. */
  links: Digest[];
  blobs: BlobRef[];
  files: { name: string; size: number }[];
  /** @internal */
  bases?: Base[];
}

const SUFFIX = ".json";
const MAX_PLAIN_NAME = 240;

/** One tag's file. All after `manifest` repeats what it and the indexes say, so that listing reads neither. */
export interface TagFile {
  name: string;
  created_at_unix: number;
  digest: Digest;
  /** The exact bytes, in base64. */
  manifest: string;
  links: Digest[];
  blobs: BlobRef[];
  files: { name: string; size: number }[];
  chain_depth: number;
  has_platform: boolean;
  /** Root first. Release 1.0.0 wrote none, and ignores them. */
  bases?: Base[] | undefined;
}

/** The name stays readable where it fits, so that a damaged file still says whose it was. */
export async function tagPath(layout: Layout, typed: string): Promise<string> {
  const name = withoutLatest(typed);
  const escaped = encodeURIComponent(name);
  if (escaped.length <= MAX_PLAIN_NAME) return join(layout.tags, escaped + SUFFIX);
  const { sha256 } = await import("../../schemas/sha256.js");
  return join(layout.tags, `long-${sha256(name).toString("hex")}${SUFFIX}`);
}

/** `small:latest` and `small` are one tag. A reference keeps its version. */
export function withoutLatest(name: string): string {
  return (name.endsWith(":latest") && localTagOf(name)) || name;
}

/** Reads no file, and so does not know the few names that are too long for one. */
export function tagNames(layout: Layout): string[] {
  return tagPaths(layout).map(nameIn);
}

export function tagPaths(layout: Layout): string[] {
  return readdirSync(layout.tags).flatMap((entry) =>
    entry.endsWith(SUFFIX) ? [join(layout.tags, entry)] : [],
  );
}

export function readTagFile(path: string): TagFile | undefined {
  let tag: TagFile | null;
  try {
    tag = JSON.parse(readFileSync(path, "utf8"));
  } catch (error) {
    if (hasErrno(error, "ENOENT")) return undefined;
    throw error instanceof SyntaxError ? damagedTag(path) : error;
  }
  // Checked by hand: loading zod would take longer than all the rest of `forkd images`.
  if (
    typeof tag?.name === "string" &&
    typeof tag.manifest === "string" &&
    isDigest(tag.digest) &&
    [tag.created_at_unix, tag.chain_depth].every(Number.isInteger) &&
    [tag.links, tag.blobs, tag.files].every(Array.isArray) &&
    tag.blobs.every((blob) => isDigest(blob?.digest)) &&
    tag.files.every((file) => Number.isInteger(file?.size)) &&
    (tag.bases === undefined || (Array.isArray(tag.bases) && tag.bases.every((base) => isDigest(base?.link))))
  ) {
    return tag;
  }
  throw damagedTag(path);
}

export function damagedTag(path: string): ForkdError {
  return new ForkdError("FORKD_CORRUPT", `${path} is damaged`, {
    hint: `Remove the tag with \`forkd rmi ${nameIn(path)}\`, or make it again with --force.`,
  });
}

/** Newest first, then by name. */
export function listTags(layout: Layout): TagSummary[] {
  return tagPaths(layout)
    .flatMap((path) => summarize(layout, path) ?? [])
    .sort((a, b) => b.created_at_unix - a.created_at_unix || (a.tag < b.tag ? -1 : 1));
}

export function summarize(layout: Layout, path: string): TagSummary | undefined {
  let tag: TagFile | undefined;
  try {
    tag = readTagFile(path);
  } catch (error) {
    if (!(error instanceof ForkdError)) throw error;
    const unknown = { created_at_unix: 0, links: [], blobs: [], files: [], chain_depth: 0 };
    return { tag: nameIn(path), ...unknown, status: "failed", bootable: false, warning: error.message };
  }
  if (!tag) return undefined;
  const { name, digest, created_at_unix, links, blobs, files, chain_depth, has_platform, bases } = tag;
  const fault = blobs.map((blob) => faultInBlob(layout, blob)).find(Boolean);
  return {
    ...{ tag: name, digest, created_at_unix, links, blobs, files, chain_depth },
    status: fault ? "failed" : "ready",
    bootable: has_platform && !fault,
    ...(fault && { warning: fault }),
    ...(bases && { bases }),
  };
}

function nameIn(path: string): string {
  const escaped = path.slice(path.lastIndexOf("/") + 1, -SUFFIX.length);
  return escaped.replace(/%([0-7][0-9A-F])/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}
