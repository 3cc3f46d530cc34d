import { digestHex } from "../../schemas/digest.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { type BlobRef, blobsOf } from "../../schemas/manifest.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Registry } from "../registry/registry.js";
import type { Lease, ReadOptions, Snapshot, Store } from "../types.js";
import { Arrivals } from "./arrivals.js";
import { Meter } from "./meter.js";
import { runTogether } from "./run-together.js";
import { bytesToFetch, checkSpace, diskFull } from "./space.js";

const PARALLEL_INDEXES = 16;
const PARALLEL_BLOBS = 4;

export interface FetchJob extends WorkOptions {
  store: Store;
  /** Holds `snapshot` already. */
  lease: Lease;
  snapshot: Snapshot;
  registry: Registry;
  repository: string;
  label: string;
  /** Verifies or restores the snapshot while it arrives. May be called again. */
  read(options: ReadOptions): Promise<unknown>;
}

/** Downloads the blobs that the store lacks. Returns how many bytes it had to fetch. */
export async function fetchSnapshot(job: FetchJob): Promise<number> {
  const { store, lease, snapshot, registry, repository, signal, onProgress } = job;
  const all = blobsOf(snapshot);
  const isPresent = await Promise.all(all.map((blob) => store.blobs.has(blob)));
  const missing = all.filter((_, at) => !isPresent[at]);
  await checkSpace(store, missing);

  const meter = new Meter(job.label, missing, onProgress);
  const arrivals = new Arrivals(store.blobs, lease.scratch, missing);
  let fetchedBytes = 0;

  const fetchBlob = async (blob: BlobRef, signal: AbortSignal): Promise<void> => {
    const download = async (): Promise<void> => {
      // Another pull may have stored it while this one waited for the lock.
      if (await store.blobs.has(blob)) return meter.skip(blob);
      const lacking = await bytesToFetch(store, [blob]);
      const path = store.blobs.partialPath(blob.digest);
      const onBytes = (done: number): void => {
        meter.advance(blob, done);
        arrivals.grew(blob, done);
      };
      await registry.downloadBlob(repository, blob, path, { signal, onBytes });
      await store.blobs.adopt(path, blob);
      fetchedBytes += lacking;
    };
    await store.withLock(`download-${digestHex(blob.digest)}`, download, signal);
    arrivals.stored(blob);
  };
  const downloading = async (signal: AbortSignal): Promise<void> => {
    const indexes = new Set(snapshot.links.map((link) => link.index.digest));
    const isIndex = (blob: BlobRef): boolean => indexes.has(blob.digest);
    const data = missing.filter((blob) => !isIndex(blob));
    try {
      await runTogether(missing.filter(isIndex), PARALLEL_INDEXES, signal, fetchBlob);
      await runTogether(data, PARALLEL_BLOBS, signal, fetchBlob);
      meter.finish();
    } catch (cause) {
      const error = hasErrno(cause, "ENOSPC", "EDQUOT") ? await diskFull(store, missing, cause) : cause;
      arrivals.failed(error);
      throw error;
    }
  };

  let hasReadBadBytes = false;
  const reading = async (signal: AbortSignal): Promise<void> => {
    // The store waits for its readers to end before it throws, so they must not wait for the network.
    signal.addEventListener("abort", () => arrivals.failed(signal.reason));
    const following = {
      waitForBlob: (blob: BlobRef) => arrivals.wait(blob, Number.POSITIVE_INFINITY),
      waitForBytes: (blob: BlobRef, end: number) => arrivals.wait(blob, end),
    };
    try {
      await job.read({ signal, onProgress, ...(missing.length > 0 && following) });
    } catch (error) {
      // The download may go on to reject those bytes and fetch them again.
      hasReadBadBytes = missing.length > 0 && error instanceof ForkdError && error.code === "FORKD_CORRUPT";
      if (!hasReadBadBytes) throw error;
    }
  };

  try {
    await runTogether([downloading, reading], 2, signal, (task, signal) => task(signal));
  } finally {
    await arrivals.close();
  }
  if (hasReadBadBytes) await job.read({ signal, onProgress });
  return fetchedBytes;
}
