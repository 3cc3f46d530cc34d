import { randomInt } from "node:crypto";
import { bytesOf } from "../format/encode-index.js";
import { HASH_BYTES, MAX_DATA_PAGES, overLimit, word } from "../format/link-index.js";

export const HASH_WORDS = HASH_BYTES / 4;

/** Whether this is what a scan gives for a page of zeros, in place of a hash. */
export function isZeroMark(hashes: Uint32Array, at: number): boolean {
  for (let i = 0; i < HASH_WORDS; i++) if (hashes[at + i] !== 0) return false;
  return true;
}

/**
 * The SHA-256 of every stored page of a chain, by chain page, and a table that finds a page by it.
 * Equal SHA-256s count as equal pages, as they do for blobs and link ids, so no ancestor is decompressed.
 * Methods take a hash as the words of `hashes` from `at` on.
 */
export class PageDirectory {
  readonly #hashes: Uint32Array;
  /** Open addressing. A slot holds a chain page plus one, or 0. */
  readonly #slots: Uint32Array;
  readonly #shift: number;
  /** Keeps a guest from choosing pages that all land in one slot. */
  readonly #salts = [randomInt(2 ** 32) | 1, randomInt(2 ** 32) | 1] as const;
  #count: number;

  /** Leaves room for `inherited` pages, which the caller fills in through `bytes`, and `added` more. */
  constructor(inherited: number, added: number) {
    const capacity = Math.min(inherited + added, MAX_DATA_PAGES);
    const bits = Math.ceil(Math.log2(capacity * 1.5 + 2));
    this.#hashes = new Uint32Array(capacity * HASH_WORDS);
    this.#slots = new Uint32Array(2 ** bits);
    this.#shift = 32 - bits;
    this.#count = inherited;
  }

  get count(): number {
    return this.#count;
  }

  /** A view of the hashes of the chain pages from `first` up to `end`. */
  bytes(first: number, end: number): Uint8Array {
    return bytesOf(this.#hashes.subarray(first * HASH_WORDS, end * HASH_WORDS));
  }

  /** Lets `findOrAdd` find these inherited pages. */
  offer(first: number, end: number): void {
    for (let page = first; page < end; page++) {
      this.#slots[this.#probe(this.#hashes, page * HASH_WORDS)] ||= page + 1;
    }
  }

  holds(page: number, hashes: Uint32Array, at: number): boolean {
    const own = this.#hashes;
    for (let i = 0; i < HASH_WORDS; i++) if (own[page * HASH_WORDS + i] !== hashes[at + i]) return false;
    return true;
  }

  /** The chain page with this hash. If there is none, it becomes the next one, and this returns undefined. */
  findOrAdd(hashes: Uint32Array, at: number): number | undefined {
    const slot = this.#probe(hashes, at);
    if (this.#slots[slot]) return word(this.#slots, slot) - 1;
    if (this.#count === MAX_DATA_PAGES) throw overLimit("the chain stores too many pages", MAX_DATA_PAGES);
    for (let i = 0; i < HASH_WORDS; i++) this.#hashes[this.#count * HASH_WORDS + i] = word(hashes, at + i);
    this.#slots[slot] = ++this.#count;
    return undefined;
  }

  /** The slot that has this hash, or else the free one where it belongs. */
  #probe(hashes: Uint32Array, at: number): number {
    const slots = this.#slots;
    const mixed =
      Math.imul(word(hashes, at), this.#salts[0]) + Math.imul(word(hashes, at + 1), this.#salts[1]);
    let slot = mixed >>> this.#shift;
    while (slots[slot] && !this.holds(word(slots, slot) - 1, hashes, at))
      slot = (slot + 1) & (slots.length - 1);
    return slot;
  }
}
