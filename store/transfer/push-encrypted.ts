import { callHub } from "../../registry/call-hub.js";
import type { Registry } from "../../registry/registry.js";
import type { Digest } from "../../schemas/digest.js";
import { exposureSchema } from "../../schemas/hub-api/snapshots.js";
import { type BlobRef, blobsOf, EMPTY_CONFIG, machineLinks } from "../../schemas/manifest.js";
import { formatReference, type Reference } from "../../schemas/reference.js";
import { digestOf } from "../../schemas/sha256.js";
import type { Ciphertext } from "../encrypt/ciphertexts.js";
import type { Encryption } from "../encrypt/keys.js";
import { seal } from "../encrypt/seal.js";
import { inParallel } from "../in-parallel.js";
import type { Reader } from "../local/reader.js";
import type { Snapshot } from "../snapshot.js";
import {
  commit,
  PARALLEL_UPLOADS,
  putSnapshotManifest,
  type SendOptions,
  warnOfLayers,
} from "./send-snapshot.js";
import { Tally, totalSize } from "./tally.js";

interface EncryptedSendOptions extends SendOptions {
  encryption: Encryption;
  /** Stores the manifest by its digest, with no tag. Hears that digest before any ciphertext is uploaded. */
  byDigest?: (digest: Digest) => Promise<void>;
}

/** Sends a snapshot as ciphertext. No plain byte is ever uploaded, whatever the registry claims to be public. */
export async function sendEncrypted(
  reader: Reader,
  snapshot: Snapshot,
  registry: Registry,
  reference: Reference,
  options: EncryptedSendOptions,
): Promise<{ digest: Digest; uploadedBytes: number; reusedBytes: number }> {
  const { repository } = reference;
  const { isHub } = registry.transport;
  const publicLinks = isHub ? await mountPublicLinks(registry, repository, snapshot) : 0;
  if (publicLinks >= machineLinks(snapshot.links).length) {
    const message = `Warning: every link of this snapshot is public on ${registry.host} already, so encrypting hides none of it.`;
    options.onProgress?.({ kind: "notice", message });
  }
  const { manifestBytes, ciphertexts } = await seal(
    reader,
    snapshot,
    publicLinks,
    options.encryption,
    options,
  );
  const digest = digestOf(manifestBytes);
  await options.byDigest?.(digest);
  const target = options.byDigest ? { ...reference, version: digest } : reference;

  warnOfLayers(registry, ciphertexts.length, options);
  const tally = new Tally(`Pushing ${formatReference(reference)}`, ciphertexts, options.onProgress);
  const uploaded = new Set<BlobRef>();
  const ensure = async (blob: Ciphertext, signal: AbortSignal): Promise<void> => {
    const onBytes = (done: number): void => tally.advance(blob, done);
    const isThere =
      (!isHub && (await registry.hasBlob(repository, blob, { signal }))) ||
      (await registry.uploadBlob(repository, blob, blob.path, {
        signal,
        onBytes,
        mountFrom: isHub ? [] : undefined,
      })) === "mounted";
    if (isThere) tally.skip(blob);
    else uploaded.add(blob);
  };
  const sendAll = async (): Promise<void> => {
    await registry.uploadBlob(repository, EMPTY_CONFIG, Buffer.from(EMPTY_CONFIG.text));
    await inParallel(ciphertexts, PARALLEL_UPLOADS, ensure, options.signal);
  };
  await sendAll();
  await commit(
    () => putSnapshotManifest(registry, target, manifestBytes, options),
    async () => {
      if (publicLinks > 0) await mountPublicLinks(registry, repository, snapshot);
      await sendAll();
    },
  );
  tally.finish();
  const uploadedBytes = totalSize([...uploaded]);
  const total = totalSize([...ciphertexts, ...blobsOf({ links: snapshot.links.slice(0, publicLinks) })]);
  return { digest, uploadedBytes, reusedBytes: total - uploadedBytes };
}

/** How many links, from the root on, are public and could be mounted. The hub hears of one link more, and no other. */
async function mountPublicLinks(
  registry: Registry,
  repository: string,
  { links }: Snapshot,
): Promise<number> {
  for (const [position, link] of links.entries()) {
    const body = { links: [link.id] };
    const exposure = await callHub(registry, {
      method: "POST",
      path: "exposure",
      body,
      answer: exposureSchema,
    });
    if (!exposure.links[0]?.public) return position;
    const mounts = blobsOf({ links: [link] }).map((blob) => registry.mountBlob(repository, blob));
    if ((await Promise.all(mounts)).includes(false)) return position;
  }
  return links.length;
}
