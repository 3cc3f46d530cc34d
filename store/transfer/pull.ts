import type { Registry } from "../../registry/registry.js";
import type { RegistryOptions } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { type Digest, shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { blobsOf } from "../../schemas/manifest.js";
import { type IndexSummary, summariseIndex } from "../../schemas/platform-index.js";
import type { Reference } from "../../schemas/reference.js";
import { digestOf } from "../../schemas/sha256.js";
import type { DecryptOptions } from "../encrypt/keys.js";
import type { RemoteSnapshot } from "../lazy/remote-frames.js";
import { markEncrypted } from "../local/came-encrypted.js";
import type { Lease } from "../local/lease.js";
import type { Store } from "../open-store.js";
import type { ReadOptions } from "../read/chain.js";
import { keepSignatures } from "../sign/kept.js";
import type { Snapshot } from "../snapshot.js";
import { chooseManifest, type PlatformChoice } from "./choose-platform.js";
import { fetchSnapshot } from "./fetch-snapshot.js";
import { findRemote, partOf } from "./find-remote.js";
import { Origins } from "./origins.js";
import { totalSize } from "./tally.js";

export interface PullOptions extends RegistryOptions, DecryptOptions, PlatformChoice {
  /** A local tag to give it. Otherwise it is kept under its reference, with its host. */
  tag?: string | undefined;
  /** Lets `tag` move from another snapshot. */
  force?: boolean | undefined;
  /** Also makes it ready to fork. */
  restore?: boolean | undefined;
  /** Takes a forkd 0.5 pack without the disk that belongs beside it. */
  withoutSidecar?: boolean | undefined;
  /** @internal Runs before any blob is fetched, and throws to refuse. A pack comes whole, without it. */
  accept?: ((snapshot: Snapshot, fetchOnly?: PartialFetch) => void | Promise<void>) | undefined;
  /** @internal Runs once the snapshot is accepted and held. The pull fetches what is still missing after it. */
  beforeBlobs?: ((remote: RemoteSnapshot | "encrypted") => Promise<void>) | undefined;
}

/** Fetches, and holds, as much as it takes to read a snapshot's recipes, or to boot its disk. */
export type PartialFetch = (part: "indexes" | "disk") => Promise<void>;

export interface PullResult {
  /** With its host. */
  reference: string;
  /** Its name in the store. */
  name: string;
  snapshot: Snapshot;
  /** The fingerprint of the key that signed it, if the trust policy asked for one. */
  signedBy?: Digest | undefined;
  /** The platform index that the snapshot was chosen from, if the reference names one. */
  index?: IndexSummary | undefined;
  downloadedBytes: number;
  /** What the store had already, whole or from an interrupted pull. */
  reusedBytes: number;
}

/** Pulls a snapshot that `lease` then holds. Its name appears or moves last, and only if all went well. */
export async function pullHeld(
  store: Store,
  lease: Lease,
  reference: Reference,
  options: PullOptions = {},
): Promise<PullResult> {
  const { tag, force, restore, signal, onProgress } = options;
  const { repository } = reference;
  return withRegistry(reference, options, async (registry) => {
    const found = await findRemote(registry, reference, lease.scratch, options);
    const { name: remote, snapshot, origin, index, encrypted, signedBy, signatures } = found;
    const source = { store, registry: origin, repository, signal, onProgress };
    const hold = async (): Promise<void> => {
      await lease.hold(snapshot);
      if (encrypted) await markEncrypted(store.home, snapshot);
    };
    await options.accept?.(snapshot, async (part) => {
      await hold();
      await fetchSnapshot({
        ...source,
        snapshot: partOf(snapshot, part),
        label: `Pulling the ${part} of ${remote}`,
        read: async () => {},
      });
    });

    // A reference follows its registry, but a local tag is the user's own.
    const replace = tag === undefined || force === true;
    const taken = replace ? undefined : await store.getTag(tag);
    if (taken && taken.digest !== snapshot.digest) {
      throw new ForkdError(
        "FORKD_TAG_EXISTS",
        `the tag ${tag} already names another snapshot, ${shortDigest(taken.digest)}`,
        {
          hint: "Choose another --tag, or replace it with --force.",
        },
      );
    }

    await hold();
    const lazy = { snapshot, registry, repository, name: remote, scratch: lease.scratch };
    const name = tag ?? remote;
    const named = async (): Promise<string | undefined> => (await store.summarizeTag(name))?.digest;
    const before = options.beforeBlobs && (await named());
    await options.beforeBlobs?.(encrypted ? "encrypted" : lazy);
    // A lazy fork may go on days later, and must not undo a pull of a newer version.
    const hasMoved = options.beforeBlobs && ![before, undefined, snapshot.digest].includes(await named());
    const isOvertaken = hasMoved && !(await isCurrent(registry, reference, snapshot, options));
    let downloadedBytes = 0;
    if (!encrypted && store.blobs.hasFrames(snapshot.links))
      downloadedBytes = await (await import("../lazy/remote-frames.js")).completeStartedBlobs(
        store,
        lazy,
        options,
      );
    // Both wait for each blob as they need it, and the tag is written only once all are stored.
    const read = async (arriving: ReadOptions): Promise<void> => {
      if (restore) await lease.restore(snapshot, arriving);
      if (!isOvertaken) await store.setTag(name, snapshot, { ...arriving, replace });
    };
    downloadedBytes += await fetchSnapshot({ ...source, snapshot, label: `Pulling ${remote}`, read });
    await keepSignatures(store, snapshot, await signatures);
    if (!registry.transport.isHub && !encrypted)
      await (await Origins.read(store.home, registry.host)).add(repository, snapshot);
    const reusedBytes = Math.max(totalSize(blobsOf(snapshot)) - downloadedBytes, 0);
    return {
      reference: remote,
      name,
      snapshot,
      signedBy,
      index: index && summariseIndex(index),
      downloadedBytes,
      reusedBytes,
    };
  });
}

/** Whether the registry says that `reference` still stands for this snapshot. */
function isCurrent(
  registry: Registry,
  reference: Reference,
  snapshot: Snapshot,
  options: PullOptions,
): Promise<boolean> {
  return chooseManifest(registry, reference, options).then(
    ({ bytes }) => digestOf(bytes) === snapshot.digest,
    () => false,
  );
}
