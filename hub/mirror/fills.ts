import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Digest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import type { BlobRef } from "../../schemas/manifest.js";
import type { Queries } from "../db/database.js";
import { hashFor } from "../digests.js";
import { hubError, tryLater } from "../errors.js";
import type { Hub } from "../hub.js";
import { namespaceOf } from "../names.js";
import { openBlob, type StoredBlob } from "../registry/blobs.js";
import { newBlobKey, storeObject } from "../registry/objects.js";
import type { ByteRange, OpenObject } from "../storage/storage.js";
import { Fill, type Source } from "./fill.js";
import { takeFillLease } from "./fill-lease.js";
import { findMirrored, holdMirrored, shareMirrored } from "./rows.js";
import { Spool } from "./spool.js";
import type { Upstream } from "./upstream.js";

/** Each holds a file open. */
const MAX_FILLS = 512;
const BACKGROUND_FILLS = 2;
/** A range up to this size is what a guest waits for, and goes ahead of everything else. */
const MAX_URGENT_BYTES = 16 << 20;
/** The background waits until no range has come for `quietMs`, but for `longestMs` at most. */
const PAUSE = { quietMs: 250, longestMs: 2000 };
const POLL_MS = 50;

interface Running {
  fill: Promise<Fill>;
  /** Says that someone waits for the whole blob. */
  hurry(): void;
  /** Says that someone waits for it to be in the storage. */
  hurryStore(): void;
  stored: Promise<void>;
}

interface Setting {
  hub: Hub;
  upstream: Upstream;
  /** For spools. */
  folder: string;
  signal: AbortSignal;
  onStored(): void;
}

/** A mirror's blobs that are on their way from upstream to the storage, one fill for each digest. */
export class Fills {
  readonly #setting: Setting;
  readonly #running = new Map<Digest, Running>();
  readonly #inBackground = pLimit(BACKGROUND_FILLS);
  #quietAt = 0;

  constructor(setting: Setting) {
    this.#setting = setting;
  }

  async open(repository: string, blob: BlobRef, range: ByteRange | undefined): Promise<OpenObject> {
    const wanted = range ?? { start: 0, end: blob.size - 1 };
    const length = wanted.end + 1 - wanted.start;
    const inBulk = length === blob.size || length > MAX_URGENT_BYTES;
    const { fill, hurry } = this.#join(repository, blob);
    if (inBulk) hurry();
    else this.#quietAt = performance.now() + PAUSE.quietMs;
    return (await fill).open(wanted, inBulk);
  }

  /** Resolves once the repository holds the blob. */
  async store(repository: string, blob: BlobRef): Promise<void> {
    const { hub } = this.#setting;
    if (await shareMirrored(hub, repository, blob.digest)) return;
    const { hurryStore, stored } = this.#join(repository, blob);
    hurryStore();
    await stored;
    await shareMirrored(hub, repository, blob.digest);
  }

  /** Once the signal has fired: what has arrived whole is still stored. */
  async settle(): Promise<void> {
    const running = [...this.#running.values()];
    for (const { hurryStore } of running) hurryStore();
    await Promise.allSettled(running.map(({ stored }) => stored));
  }

  #join(repository: string, blob: BlobRef): Running {
    const { hub, upstream, folder, signal } = this.#setting;
    const known = this.#running.get(blob.digest);
    if (known) return known;
    signal.throwIfAborted();
    if (this.#running.size >= MAX_FILLS)
      throw tryLater("UNAVAILABLE", "the mirror is busy with other downloads", 1);
    if (blob.size > hub.maxBlobBytes) {
      throw hubError("SIZE_INVALID", `the blob has ${blob.size} bytes; the limit is ${hub.maxBlobBytes}`, {
        hint: "The hub's operator can raise it with --max-blob-size.",
      });
    }

    let [isHurried, isAwaited] = [false, false];
    let begin = (): void => {};
    const begun = new Promise<void>((resolve) => {
      begin = resolve;
    });
    const pace = async (): Promise<boolean> => {
      const latest = performance.now() + PAUSE.longestMs;
      while (!isHurried && performance.now() < Math.min(this.#quietAt, latest)) await sleep(POLL_MS);
      return isHurried;
    };
    const complete = async (fill: Fill): Promise<void> => {
      await fill.complete(pace);
      // Clients read the spool meanwhile, and hashing and copying it would slow their other blobs.
      await hub.downloads.lull(PAUSE.longestMs, () => isAwaited);
    };
    const run = async (fill: Fill): Promise<void> => {
      try {
        await begun;
        await this.#finish(repository, blob, fill, complete);
      } catch (error) {
        fill.fail(error);
        throw error;
      } finally {
        this.#running.delete(blob.digest);
        fill.release();
      }
    };
    const source = upstream.source(repository, blob);
    const fill = Spool.open(folder).then((spool) => new Fill(blob.size, spool, source));
    const stored = fill.then(run, (error) => {
      this.#running.delete(blob.digest);
      throw error;
    });
    const ended = stored.catch((error) => {
      if (!signal.aborted) hub.log.warn({ cause: error.message, repository, ...blob }, "a fill failed");
    });
    this.#inBackground(() => {
      begin();
      return ended;
    });
    const hurry = (): void => {
      isHurried = true;
      begin();
    };
    const hurryStore = (): void => {
      isAwaited = true;
      hurry();
    };
    const running = { fill, hurry, hurryStore, stored };
    this.#running.set(blob.digest, running);
    return running;
  }

  /** Of the replicas that want a blob, one fetches it, and the others read it from the storage. */
  async #finish(
    repository: string,
    blob: BlobRef,
    fill: Fill,
    complete: (fill: Fill) => Promise<void>,
  ): Promise<void> {
    const { hub, signal, onStored } = this.#setting;
    for (;;) {
      signal.throwIfAborted();
      const endLease = await takeFillLease(hub, namespaceOf(repository), blob.digest);
      if (endLease) {
        try {
          const stored = await findMirrored(hub.db.read, repository, blob.digest);
          fill.allowBulk(stored && storageSource(hub, stored));
          if (stored) return void (await shareMirrored(hub, repository, blob.digest));
          await complete(fill);
          await storeFill(hub, repository, blob, fill);
          return onStored();
        } finally {
          await endLease();
        }
      }
      await sleep(POLL_MS);
      fill.wake();
    }
  }
}

function storageSource(hub: Hub, blob: StoredBlob): Source {
  return {
    open: async (start, end) => ({
      firstByte: start,
      chunks: (await openBlob(hub, blob, { start, end: end - 1 })).body,
    }),
    retry: (attempt) => attempt(),
  };
}

/** Hashes the very bytes that go into the storage, where other repositories may come to share them. */
async function storeFill(hub: Hub, repository: string, { digest, size }: BlobRef, fill: Fill): Promise<void> {
  const hash = hashFor(digest);
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of fill.read({ start: 0, end: size - 1 })) {
      hash.update(chunk);
      yield chunk;
    }
  }
  const check = async (): Promise<void> => {
    const actual = hash.digest();
    if (actual !== digest) throw new ForkdError("FORKD_CORRUPT", `its blob ${digest} hashes to ${actual}`);
  };
  const key = newBlobKey(digest);
  const commit = async (tx: Queries): Promise<string[]> => {
    const old = await tx.selectFrom("blobs").selectAll().where("digest", "=", digest).executeTakeFirst();
    if (!old) await tx.insertInto("blobs").values({ digest, size, key, is_damaged: 0 }).execute();
    else if (old.is_damaged)
      await tx.updateTable("blobs").set({ key, is_damaged: 0 }).where("digest", "=", digest).execute();
    await holdMirrored(tx, repository, digest);
    return old ? [old.is_damaged ? old.key : key] : [];
  };
  await storeObject(hub, { key, upload: null, body: hashed(), size, check, commit });
}
