import type { Digest } from "../../schemas/digest.js";
import type { BlobRef } from "../../schemas/manifest.js";
import type { WorkOptions } from "../../schemas/progress.js";

/** Sums many blobs into one progress bar, which never goes backwards and ends only at `finish`. */
export class Tally {
  readonly #label: string;
  readonly #onProgress: WorkOptions["onProgress"];
  readonly #furthest = new Map<Digest, number>();
  #done = 0;
  #total: number;

  constructor(label: string, blobs: BlobRef[], onProgress: WorkOptions["onProgress"]) {
    this.#label = label;
    this.#onProgress = onProgress;
    this.#total = totalSize(blobs);
  }

  advance({ digest }: BlobRef, done: number): void {
    const gain = done - (this.#furthest.get(digest) ?? 0);
    if (gain <= 0) return;
    this.#furthest.set(digest, done);
    this.#done += gain;
    if (this.#done < this.#total) this.#report();
  }

  /** The other side has this blob already. */
  skip(blob: BlobRef): void {
    this.#total -= blob.size;
  }

  finish(): void {
    this.#done = this.#total;
    if (this.#total > 0) this.#report();
  }

  #report(): void {
    this.#onProgress?.({ kind: "bytes", label: this.#label, done: this.#done, total: this.#total });
  }
}

export function totalSize(blobs: BlobRef[]): number {
  return blobs.reduce((sum, blob) => sum + blob.size, 0);
}
