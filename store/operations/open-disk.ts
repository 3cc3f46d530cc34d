import { open, rm } from "node:fs/promises";
import type { RegistryOptions } from "../../registry/settings.js";
import { isBareTag, parseReference } from "../../schemas/reference.js";
import { FrameMemory } from "../disk/frame-memory.js";
import { type DiskMap, type FrameSource, mapDisk } from "../disk/snapshot-disk.js";
import type { DecryptOptions } from "../encrypt/keys.js";
import type { Frame } from "../format/link-index.js";
import { FrameCache } from "../lazy/frame-cache.js";
import { requireBlob } from "../local/blobs.js";
import { temporaryPath } from "../local/durable.js";
import { keysOf } from "../local/holds.js";
import { openLayout } from "../local/layout.js";
import type { Lease } from "../local/lease.js";
import { withReader } from "../local/reader.js";
import type { Store } from "../open-store.js";
import { loadChain } from "../read/chain.js";
import type { Snapshot } from "../snapshot.js";
import type { PlatformChoice } from "../transfer/choose-platform.js";
import { candidateNames, noSuchTag, tryHub } from "./find-tag.js";

export interface DiskOptions extends RegistryOptions, DecryptOptions, PlatformChoice {
  /** Asks the registry even about a reference that was fetched. */
  remote?: boolean | undefined;
}

export interface OpenDisk {
  name: string;
  snapshot: Snapshot;
  map: DiskMap;
  frames: FrameSource;
  /** Of blobs, from a registry, so far. */
  fetchedBytes(): number;
}

type Work<T> = (disk: OpenDisk) => Promise<T>;

/** Runs `work` on the disk of a tag or a reference. Of one that is not here, only the frames that it reads are fetched. */
export async function withDisk<T>(
  store: Store,
  typed: string,
  options: DiskOptions,
  work: Work<T>,
): Promise<T> {
  for (const name of options.remote ? [] : candidateNames(typed, options.hub)) {
    const snapshot = await store.getTag(name);
    if (!snapshot) continue;
    return withReader(await openLayout(store.home), async (reader) => {
      await reader.hold(keysOf(snapshot.links));
      return work(await storedDisk(store, reader, name, snapshot));
    });
  }
  if (isBareTag(typed.trim()) && !options.remote) throw noSuchTag(store, typed, options.hub);
  const lease = await store.lease();
  return withRemoteDisk(store, lease, typed, options, work).finally(() => lease.close());
}

/** `lease` holds the snapshot. */
export async function storedDisk(
  store: Store,
  lease: Pick<Lease, "scratch">,
  name: string,
  snapshot: Snapshot,
): Promise<OpenDisk> {
  const layout = await openLayout(store.home);
  const chain = await loadChain(layout, snapshot);
  const cache = new FrameCache(layout, store.cache, chain);
  const obtain = async (frame: Frame): Promise<void> => requireBlob(layout, cache.blobOf(frame).ref);
  return {
    name,
    snapshot,
    map: mapDisk(chain),
    frames: framesOf(cache, lease, obtain),
    fetchedBytes: () => 0,
  };
}

async function withRemoteDisk<T>(
  store: Store,
  lease: Lease,
  typed: string,
  options: DiskOptions,
  work: Work<T>,
): Promise<T> {
  // Loading the HTTP client takes a tenth of a second.
  const { withRegistry } = await import("../../registry/with-registry.js");
  const { findRemote, partOf } = await import("../transfer/find-remote.js");
  const { fetchSnapshot } = await import("../transfer/fetch-snapshot.js");
  const { openRemoteFrames } = await import("../lazy/remote-frames.js");
  const reference = parseReference(typed);
  const [{ repository }, { scratch }, { signal, onProgress }] = [reference, lease, options];
  return withRegistry(reference, options, async (registry) => {
    const find = () => findRemote(registry, reference, scratch, options);
    const { name, snapshot, origin, encrypted } = await (options.remote
      ? find()
      : tryHub(store, typed, options.hub, find));
    await lease.hold(snapshot);
    if (encrypted) {
      // A ciphertext cannot be read by range.
      const source = { store, registry: origin, repository, signal, onProgress, read: async () => {} };
      const label = `Pulling the disk of ${name}`;
      const bytes = await fetchSnapshot({ ...source, snapshot: partOf(snapshot, "disk"), label });
      return work({ ...(await storedDisk(store, lease, name, snapshot)), fetchedBytes: () => bytes });
    }
    const abort = new AbortController();
    try {
      const remote = { snapshot, registry, repository, name, scratch };
      const { chain, cache, fetcher, indexBytes } = await openRemoteFrames(store, remote, abort.signal);
      const frames = framesOf(cache, lease, (frame) => {
        cache.lookAgain(frame);
        return fetcher.fetchNow([frame]);
      });
      const fetchedBytes = () => indexBytes + fetcher.fetchedBytes;
      return await work({ name, snapshot, map: mapDisk(chain), frames, fetchedBytes });
    } finally {
      abort.abort();
    }
  });
}

/** `obtain` puts a frame into the cache, or throws. */
function framesOf(
  cache: FrameCache,
  { scratch }: Pick<Lease, "scratch">,
  obtain: (frame: Frame) => Promise<void>,
): FrameSource {
  return new FrameMemory().over(async (frame) => {
    // The cache decodes into files, on the addon's threads.
    const path = temporaryPath(scratch);
    const file = await open(path, "wx+", 0o600);
    try {
      do await obtain(frame);
      while (!(await cache.decode(frame, Uint32Array.of(file.fd, 0, 0, frame.pages))));
      return await file.readFile();
    } finally {
      await file.close();
      await rm(path);
    }
  });
}
