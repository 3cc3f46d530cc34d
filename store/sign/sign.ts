import { createPublicKey, type KeyObject } from "node:crypto";
import type { RegistryOptions } from "../../registry/settings.js";
import { type Digest, shortDigest } from "../../schemas/digest.js";
import { isEncryptedManifest } from "../../schemas/encrypted.js";
import { ForkdError } from "../../schemas/errors.js";
import { MEDIA_TYPES, parseManifest } from "../../schemas/manifest.js";
import {
  checkEntry,
  type PlatformSummary,
  readPlatformIndex,
  summariseEntry,
} from "../../schemas/platform-index.js";
import { formatReference, type Reference } from "../../schemas/reference.js";
import { readClaim, signDigest } from "../format/signature.js";
import type { Store } from "../open-store.js";
import type { Snapshot } from "../snapshot.js";
import { keepSignatures, keptSignatures } from "./kept.js";

/** Signs a snapshot in the store. The signature then goes along with each push and pack of it. */
export async function signLocal(store: Store, snapshot: Snapshot, key: KeyObject): Promise<void> {
  const kept = await keptSignatures(store, snapshot);
  await keepSignatures(store, snapshot, [signatureAmong(kept, snapshot.digest, key)]);
}

/**
 * Signs what a registry holds under a reference, and stores the signature beside it. Each snapshot of a platform
 * index is signed too: its signature travels with it, and outlasts the next change of the index.
 */
export async function signRemote(
  store: Store,
  reference: Reference,
  key: KeyObject,
  options: RegistryOptions,
): Promise<{ reference: string; digest: Digest; platforms?: PlatformSummary[] }> {
  const { withRegistry } = await import("../../registry/with-registry.js");
  const { fetchSignatures, sendSignatures } = await import("./remote.js");
  const { repository, version } = reference;
  return withRegistry(reference, options, async (registry) => {
    const name = formatReference({ ...reference, host: registry.host });
    const top = await registry.getManifest(repository, version).catch(async (error) => {
      throw await registry.explainMissing(reference, error);
    });
    const entries = readPlatformIndex(top.bytes);
    for (const entry of entries ?? [])
      checkEntry(entry, (await registry.getManifest(repository, entry.digest)).bytes);
    const isEncrypted = entries ? entries.some(({ encrypted }) => encrypted) : isEncryptedManifest(top.bytes);
    if (!entries && !isEncrypted) parseManifest(top.bytes);
    const whole = { digest: top.digest, size: top.bytes.length };
    const subjects = entries ? [...entries, { ...whole, mediaType: MEDIA_TYPES.ociIndex }] : [whole];

    const pulled = isEncrypted ? undefined : await store.getTag(name);
    if (pulled && !subjects.some(({ digest }) => digest === pulled.digest)) {
      throw new ForkdError(
        "FORKD_UNTRUSTED",
        `${name} is now ${shortDigest(top.digest)}, not the ${shortDigest(pulled.digest)} that you pulled`,
        { hint: `Name the one that you mean to sign, as ${repository}@DIGEST.` },
      );
    }
    const tags = await store.listTags();
    for (const subject of subjects) {
      const there = await fetchSignatures(registry, repository, subject.digest, { older: false });
      const signature = signatureAmong(there, subject.digest, key);
      await sendSignatures(registry, repository, subject, [signature]);
      const tag = tags.find((local) => local.digest === subject.digest);
      const local = tag && (await store.getTag(tag.tag));
      if (local) await keepSignatures(store, local, [signature]);
    }
    return {
      reference: name,
      digest: top.digest,
      ...(entries && { platforms: entries.map(summariseEntry) }),
    };
  });
}

/** Signing twice adds nothing. */
function signatureAmong(signatures: string[], digest: Digest, key: KeyObject): string {
  const isOurs = (text: string): boolean => {
    const claim = readClaim(text);
    return claim?.subject === digest && claim.isBundle && claim.isBy(createPublicKey(key));
  };
  return signatures.find(isOurs) ?? signDigest(digest, key);
}
