import { callHub } from "../../registry/call-hub.js";
import type { Registry } from "../../registry/registry.js";
import { hasStatus } from "../../registry/registry-error.js";
import type { Digest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { repositorySchema } from "../../schemas/hub-api/repositories.js";
import { ownEncryption } from "../../store/encrypt/keys.js";
import { markEncrypted } from "../../store/local/came-encrypted.js";
import { openLayout } from "../../store/local/layout.js";
import { withReader } from "../../store/local/reader.js";
import type { Store } from "../../store/open-store.js";
import type { Snapshot } from "../../store/snapshot.js";
import { sendEncrypted } from "../../store/transfer/push-encrypted.js";
import { sendSnapshot } from "../../store/transfer/send-snapshot.js";

interface Upload {
  store: Store;
  registry: Registry;
  repository: string;
  /** The caller holds it. */
  snapshot: Snapshot;
  /** Whether its sandbox came from an encrypted snapshot. */
  isEncrypted: boolean;
  /** Hears its digest in the repository, before it is there. */
  byDigest(digest: Digest): Promise<void>;
}

/** Puts a sandbox's snapshot into the fleet's repository, unless that would show it to more than could read it. */
export async function upload(job: Upload): Promise<void> {
  const { store, registry, repository, snapshot, isEncrypted, byDigest } = job;
  await checkPrivate(registry, repository);
  const reference = { host: registry.host, repository, version: snapshot.digest };
  if (!isEncrypted) {
    await byDigest(snapshot.digest);
    return void (await sendSnapshot(store, snapshot, registry, reference, { headers: {} }));
  }
  const encryption = await ownEncryption(process.env);
  if (!encryption) {
    const message =
      "the sandbox came from an encrypted snapshot, and this node has no key to encrypt it with";
    throw new ForkdError("FORKD_CANNOT_DECRYPT", message, {
      hint: "It runs on. Give every node the same FORKD_IDENTITY, or the same FORKD_PASSPHRASE.",
    });
  }
  await markEncrypted(store.home, snapshot);
  await withReader(await openLayout(store.home), (reader) =>
    sendEncrypted(reader, snapshot, registry, reference, { headers: {}, encryption, byDigest }),
  );
}

async function checkPrivate(registry: Registry, repository: string): Promise<void> {
  const path = `repositories/${repository}`;
  const found = await callHub(registry, { method: "GET", path, answer: repositorySchema }).catch((error) =>
    hasStatus(error, 404) ? undefined : Promise.reject(error),
  );
  if (found?.visibility !== "public") return;
  throw new ForkdError("FORKD_HUB_REFUSED", `${repository} is public, and would show a sandbox to all`, {
    hint: "Make it private again.",
  });
}
