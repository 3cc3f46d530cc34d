import { isDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import type { Visibility } from "../../schemas/hub-api/repositories.js";
import { blobsOf } from "../../schemas/manifest.js";
import { formatReference, type Reference } from "../../schemas/reference.js";
import type { RegistryOptions } from "../registry/settings.js";
import { withRegistry } from "../registry/with-registry.js";
import type { Snapshot, Store } from "../types.js";
import { type Publication, prepareRepository } from "./prepare-repository.js";
import { sendSnapshot } from "./send-snapshot.js";
import { totalSize } from "./tally.js";

export type PushOptions = RegistryOptions & Publication;

export interface PushResult {
  /** With its host. */
  reference: string;
  /** Unknown on a registry that is no forkd hub. */
  visibility: Visibility | undefined;
  uploadedBytes: number;
  /** What the registry had already, in this repository or another. */
  reusedBytes: number;
}

/** Pushes a snapshot that the caller holds. */
export async function pushHeld(
  store: Store,
  snapshot: Snapshot,
  reference: Reference,
  options: PushOptions = {},
): Promise<PushResult> {
  const { repository, version } = reference;
  const { signal, onProgress } = options;
  if (isDigest(version) && version !== snapshot.digest) {
    throw new ForkdError(
      "FORKD_BAD_REFERENCE",
      `the snapshot's digest is ${snapshot.digest}, not ${version}`,
      {
        hint: `Push it under a version, such as ${repository}:latest.`,
      },
    );
  }
  await requireBlobs(store, snapshot);
  return withRegistry(reference.host, options, async (registry) => {
    const remote = { ...reference, host: registry.host };
    const visibility = await prepareRepository(registry, repository, snapshot, options);
    const uploadedBytes = await sendSnapshot(store, snapshot, registry, remote, { signal, onProgress });
    // What was once pulled under this name would now be out of date.
    const name = formatReference(remote);
    if (await store.getTag(name)) await store.setTag(name, snapshot, { replace: true });
    const reusedBytes = totalSize(blobsOf(snapshot)) - uploadedBytes;
    return { reference: name, visibility, uploadedBytes, reusedBytes };
  });
}

async function requireBlobs({ blobs }: Store, snapshot: Snapshot): Promise<void> {
  for (const blob of blobsOf(snapshot)) {
    if (await blobs.has(blob)) continue;
    throw new ForkdError("FORKD_MISSING_BLOB", `${blobs.path(blob.digest)} is missing or cut short`, {
      hint: "Run `forkd verify`, then pull or make the snapshot again.",
    });
  }
}
