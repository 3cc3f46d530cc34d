import { isDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl, qualify } from "../../schemas/hub-url.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { formatReference, isLocalTag, parseReference, type Reference } from "../../schemas/reference.js";
import type { Lease } from "../../store/local/lease.js";
import type { Store } from "../../store/open-store.js";
import { mayBeOnHub, noSuchTag, otherVersions, tryHub } from "../../store/operations/find-tag.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { PullOptions } from "../../store/transfer/pull.js";
import type { Downloads, Fetched } from "../lazy/downloads.js";

export type PullPolicy = "missing" | "always" | "never";

export interface FindOptions extends WorkOptions {
  /** By default `FORKD_HUB_URL`. */
  hub?: string | undefined;
  /** By default `FORKD_HUB_TOKEN`. */
  token?: string | undefined;
  /** When to ask the hub; by default `missing`. A local tag is the user's own, and is never replaced. */
  pull?: PullPolicy | undefined;
  /** @internal Sees a remote manifest before any blob is fetched, and throws to refuse it. */
  accept?: PullOptions["accept"];
  /** @internal Chooses among the snapshots of a platform index. */
  hostVendor?: PullOptions["hostVendor"];
  /** @internal Fetches a missing snapshot lazily. Only `onFetched` then tells that it is not whole. */
  downloads?: Downloads | undefined;
  /** @internal */
  onFetched?: ((fetched: Fetched) => void) | undefined;
}

/** Fetches under way in this process. Each resolves to the failure that its followers share, if any. */
const fetches = new Map<string, Promise<unknown>>();

/** Finds a local tag or a reference, fetching and restoring it if need be. The lease holds the result. */
export async function findSnapshot(
  store: Store,
  lease: Lease,
  name: string,
  options: FindOptions = {},
): Promise<Snapshot> {
  const typed = name.trim();
  const { pull = "missing" } = options;
  const hub = (options.hub ?? process.env.FORKD_HUB_URL)?.trim();
  const isLocal = isLocalTag(typed);
  const local = isLocal && (await holdTag(store, lease, typed));
  if (local) return local;
  if (isLocal && !mayBeOnHub(typed)) throw noSuchTag(store, typed, hub);

  const reference = qualify(parseReference(typed), parseHubUrl(hub));
  const remembered = formatReference(reference);
  const usePresent = async (): Promise<Snapshot | undefined> =>
    pull === "always" && !isDigest(reference.version) ? undefined : holdTag(store, lease, remembered);
  const present = await usePresent();
  if (present) return present;
  if (pull === "never") {
    throw new ForkdError(
      "FORKD_NO_SUCH_TAG",
      `${isLocal ? typed : remembered} is not in the local store${otherVersions(store, typed, hub)}, and fetching is off`,
      { hint: `Run \`forkd pull ${typed}\`, or leave out --pull never.` },
    );
  }

  return tryHub(store, typed, hub, async ({ failFast = false }) => {
    const settings = { ...options, failFast };
    if (!options.downloads) return fetchOnce(store, lease, reference, usePresent, settings);
    const fetched = await options.downloads.start(lease, reference, pull === "always", settings);
    options.onFetched?.(fetched);
    return fetched.snapshot;
  });
}

/** Callers in this process follow the first one, and other processes wait at the store's lock. */
async function fetchOnce(
  store: Store,
  lease: Lease,
  reference: Reference,
  usePresent: () => Promise<Snapshot | undefined>,
  options: FindOptions & { failFast: boolean },
): Promise<Snapshot> {
  const { signal } = options;
  const name = formatReference(reference);
  const key = JSON.stringify([store.home, name, options.hub, options.token]);
  for (let other = fetches.get(key); other; other = fetches.get(key)) {
    const failure = await abortable(other, signal);
    if (failure) throw failure;
    const present = await usePresent();
    if (present) return present;
  }

  let isRefused = false;
  const accept: PullOptions["accept"] = async (snapshot, fetchOnly) => {
    isRefused = true;
    await options.accept?.(snapshot, fetchOnly);
    isRefused = false;
  };
  const fetch = async (): Promise<Snapshot> => {
    const present = await usePresent();
    if (present) return present;
    // Loaded only now, so that a present tag does not pay for an HTTP client.
    const { pullReference } = await import("../../store/transfer/pull-target.js");
    const { snapshot, downloadedBytes } = await pullReference(store, lease, reference, {
      ...options,
      accept,
      restore: true,
    });
    options.onFetched?.({ snapshot, bytes: () => downloadedBytes });
    return snapshot;
  };
  const fetching = store.withLock(`fetch ${name}`, fetch, signal).finally(() => fetches.delete(key));
  // One caller's abort or refusal says nothing about what the next one wants.
  const shared = (error: unknown): unknown => (signal?.aborted || isRefused ? undefined : error);
  fetches.set(
    key,
    fetching.then(() => undefined, shared),
  );
  return fetching;
}

/** A tag can be removed and pruned between reading and holding it, so it is read again. */
export async function holdTag(store: Store, lease: Lease, name: string): Promise<Snapshot | undefined> {
  for (let snapshot = await store.getTag(name); snapshot; ) {
    await lease.hold(snapshot);
    const now = await store.getTag(name);
    if (now?.digest === snapshot.digest) return snapshot;
    snapshot = now;
  }
  return undefined;
}

function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
