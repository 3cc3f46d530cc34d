import { randomUUID } from "node:crypto";
import { linkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Digest } from "../../schemas/digest.js";
import type { BlobRef } from "../../schemas/manifest.js";
import type { Blobs } from "../types.js";

interface Arrival {
  size: number;
  /** A second name for the partial file, which stays when the store renames it. Null where that cannot be had. */
  alias: string | null | undefined;
  waiters: (() => void)[];
}

/** Lets a reader follow blobs while they are downloaded. */
export class Arrivals {
  readonly #blobs: Blobs;
  readonly #scratch: string;
  readonly #pending = new Map<Digest, Arrival>();
  readonly #aliases: string[] = [];
  #failure: { error: unknown } | undefined;

  constructor(blobs: Blobs, scratch: string, expected: BlobRef[]) {
    this.#blobs = blobs;
    this.#scratch = scratch;
    for (const { digest } of expected) this.#pending.set(digest, { size: 0, alias: undefined, waiters: [] });
  }

  /** Resolves with a path once the blob's bytes up to `end` are there. They may not be verified yet. */
  async wait({ digest }: BlobRef, end: number): Promise<string> {
    for (;;) {
      const arrival = this.#pending.get(digest);
      if (!arrival) return this.#blobs.path(digest);
      if (this.#failure) throw this.#failure.error;
      if (arrival.alias && arrival.size >= end) return arrival.alias;
      await new Promise<void>((resolve) => arrival.waiters.push(resolve));
    }
  }

  grew({ digest }: BlobRef, size: number): void {
    const arrival = this.#pending.get(digest);
    if (!arrival) return;
    if (arrival.alias === undefined) arrival.alias = this.#alias(digest);
    arrival.size = size;
    wake(arrival);
  }

  stored({ digest }: BlobRef): void {
    const arrival = this.#pending.get(digest);
    this.#pending.delete(digest);
    if (arrival) wake(arrival);
  }

  failed(error: unknown): void {
    this.#failure = { error };
    for (const arrival of this.#pending.values()) wake(arrival);
  }

  /** A lease may live long, and a second name would keep a pruned blob's space in use. */
  async close(): Promise<void> {
    await Promise.all(this.#aliases.map((alias) => rm(alias, { force: true })));
  }

  #alias(digest: Digest): string | null {
    const alias = join(this.#scratch, randomUUID());
    try {
      linkSync(this.#blobs.partialPath(digest), alias);
    } catch {
      // Without hard links, readers wait for the whole blob.
      return null;
    }
    this.#aliases.push(alias);
    return alias;
  }
}

function wake(arrival: Arrival): void {
  for (const waiter of arrival.waiters.splice(0)) waiter();
}
