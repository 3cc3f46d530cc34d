import { z } from "zod";
import { ForkdError } from "./errors.js";
import { type BlobRef, digestSchema, EMPTY_CONFIG, MEDIA_TYPES } from "./manifest.js";

// docs/internals/formats.md specifies these.

export const ENCRYPTED_TYPES = {
  artifact: "application/vnd.forkd.encrypted-snapshot.v1",
  contents: "application/vnd.forkd.encrypted-snapshot.contents.v1+age",
  blob: "application/vnd.forkd.encrypted-snapshot.blob.v1+age",
  /** A blob of a link that is public anyway. */
  plain: "application/vnd.forkd.encrypted-snapshot.public.v1+zstd",
} as const;

const MAX_CONTENTS_BYTES = 16 << 20;

const blobSchema = z.object({ digest: digestSchema, size: z.int().positive() });

/** The first layer of an encrypted snapshot, once decrypted. */
export const contentsSchema = z.object({
  /** The snapshot's own manifest, in base64. */
  manifest: z.base64(),
  /** The ciphertext of each blob, by the blob's digest. One that is not listed is public. */
  blobs: z.record(z.string(), blobSchema),
  /** With a passphrase, the age identities that the blobs are encrypted to. */
  identities: z.array(z.string()).max(1000),
});

export type Contents = z.infer<typeof contentsSchema>;

/** Says nothing but sizes: no platform, no link, and not which blob is what. */
export function encodeEncryptedManifest(contents: BlobRef, sealed: BlobRef[], plain: BlobRef[]): Uint8Array {
  const layers = (mediaType: string, blobs: BlobRef[]) =>
    blobs.map(({ digest, size }) => ({ mediaType, digest, size }));
  const manifest = {
    schemaVersion: 2,
    mediaType: MEDIA_TYPES.manifest,
    artifactType: ENCRYPTED_TYPES.artifact,
    config: layers(MEDIA_TYPES.empty, [EMPTY_CONFIG])[0],
    layers: [
      ...layers(ENCRYPTED_TYPES.contents, [contents]),
      ...layers(ENCRYPTED_TYPES.plain, plain),
      ...layers(
        ENCRYPTED_TYPES.blob,
        sealed.toSorted((a, b) => (a.digest < b.digest ? -1 : 1)),
      ),
    ],
  };
  return new TextEncoder().encode(JSON.stringify(manifest));
}

export function isEncryptedManifest(bytes: Uint8Array): boolean {
  return parse(bytes)?.artifactType === ENCRYPTED_TYPES.artifact;
}

/** Where the contents of an untrusted encrypted manifest are. */
export function contentsBlobOf(bytes: Uint8Array): BlobRef {
  const { data } = blobSchema.safeParse(parse(bytes)?.layers?.[0]);
  if (data && data.size <= MAX_CONTENTS_BYTES) return data;
  throw new ForkdError(
    "FORKD_BAD_MANIFEST",
    "the encrypted snapshot's first layer is not its table of contents",
    {
      hint: "Ask its publisher to push it again.",
    },
  );
}

function parse(bytes: Uint8Array): { artifactType?: unknown; layers?: unknown[] } | undefined {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return undefined;
  }
}
