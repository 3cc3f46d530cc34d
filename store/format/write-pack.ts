import { createHash } from "node:crypto";
import { stringify } from "smol-toml";
import { type Digest, digestHex } from "../../schemas/digest.js";
import { type BlobRef, blobsOf, EMPTY_CONFIG, MEDIA_TYPES, parseManifest } from "../../schemas/manifest.js";
import {
  bareTagOf,
  PACK_MANIFEST,
  PACK_VERSION,
  type PackLabels,
  REQUIRED_BY_LEGACY,
} from "../../schemas/pack.js";
import { digestOf } from "../../schemas/sha256.js";
import { corrupt } from "./link-index.js";
import { type Chunks, compress, type Member, smallMember, writeTar } from "./write-archive.js";

// docs/internals/formats.md specifies what this writes.

/** Blobs are compressed already, so a higher level would only cost time. */
const LEVEL = 1;

export interface PackPlan extends PackLabels {
  manifestBytes: Uint8Array;
  /** How many links, from the root on, the receiver has. */
  omitted: number;
  signatures?: string[];
}

export function blobMemberName(digest: Digest): string {
  return `blobs/sha256/${digestHex(digest)}`;
}

/** The blobs that a pack holds, in its order: indexes first, since nothing can be read without them. */
export function packedBlobs({
  manifestBytes,
  omitted,
}: Pick<PackPlan, "manifestBytes" | "omitted">): BlobRef[] {
  const links = parseManifest(manifestBytes).links.slice(omitted);
  return blobsOf({ links: [...links.map((link) => ({ ...link, data: [] })), ...links] });
}

/** The same plan always gives the same bytes. A blob that does not match its digest ends the stream with an error. */
export function writePack(plan: PackPlan, readBlob: (blob: BlobRef) => Chunks): AsyncGenerator<Buffer> {
  const { tag, description, base_image, manifestBytes, omitted } = plan;
  const digest = digestOf(manifestBytes);
  const needs = parseManifest(manifestBytes)
    .links.slice(0, omitted)
    .map((link) => link.id);
  const bare = bareTagOf(tag);
  const labels = { tag: bare, versioned_tag: bare === tag ? undefined : tag, description, base_image };
  const toml = {
    forkd_pack_version: PACK_VERSION,
    ...labels,
    ...REQUIRED_BY_LEGACY,
    manifest: digest,
    needs,
    signatures: plan.signatures?.length ? plan.signatures.toSorted() : undefined,
  };
  const descriptor = {
    mediaType: MEDIA_TYPES.manifest,
    artifactType: MEDIA_TYPES.snapshot,
    digest,
    size: manifestBytes.length,
    annotations: { "org.opencontainers.image.ref.name": bare },
  };
  const index = {
    schemaVersion: 2,
    mediaType: MEDIA_TYPES.ociIndex,
    manifests: [descriptor],
  };

  async function* members(): AsyncGenerator<Member> {
    yield smallMember(PACK_MANIFEST, stringify(toml));
    yield smallMember("oci-layout", JSON.stringify({ imageLayoutVersion: "1.0.0" }));
    yield smallMember("index.json", JSON.stringify(index));
    yield smallMember(blobMemberName(digest), manifestBytes);
    yield smallMember(blobMemberName(EMPTY_CONFIG.digest), EMPTY_CONFIG.text);
    for (const blob of packedBlobs(plan)) {
      yield { name: blobMemberName(blob.digest), size: blob.size, content: checked(blob, readBlob) };
    }
  }
  return compress(writeTar(members()), LEVEL);
}

async function* checked(blob: BlobRef, readBlob: (blob: BlobRef) => Chunks): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  for await (const chunk of readBlob(blob)) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest("hex") !== digestHex(blob.digest))
    throw corrupt(`blob ${blob.digest} does not match its digest`);
}
