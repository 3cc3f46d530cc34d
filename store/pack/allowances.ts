import { formatBytes } from "../../schemas/format-bytes.js";
import { PACK_ERRORS } from "./errors.js";

const MIB = 2 ** 20;
const GIB = 2 ** 30;

/** Each is `base` plus `ratio` times the pack's size. Of a long pipe, the bytes read so far count as its size. */
export const ALLOWANCES = {
  /** Full images are mostly zeros, which cost time but no space. */
  logical: { base: 8 * GIB, ratio: 4096 },
  written: { base: 4 * GIB, ratio: 200 },
  overhead: { base: 16 * MIB, ratio: 1 },
};

/** Something that an untrusted pack uses up. */
interface Allowance {
  spend(bytes: number): void;
  /** Refuses at once a claim that `spend` would refuse later. Without the pack's size, it cannot tell. */
  expect(bytes: number): void;
}

/** What one compressed file may cost. Each allowance grows with the bytes that the file really takes. */
export class Allowances {
  readonly logical = this.#allow("files", ALLOWANCES.logical);
  readonly written = this.#allow("data other than zeros", ALLOWANCES.written);
  readonly overhead = this.#allow("headers and unlisted files", ALLOWANCES.overhead);
  readonly #label: string;
  readonly #size: number | undefined;
  readonly #isSizeClaimed: boolean;
  #read = 0;

  constructor(label: string, size: number | undefined, isSizeClaimed: boolean) {
    this.#label = label;
    this.#size = size;
    this.#isSizeClaimed = isSizeClaimed;
  }

  earn(compressedBytes: number): void {
    this.#read += compressedBytes;
  }

  #allow(what: string, { base, ratio }: { base: number; ratio: number }): Allowance {
    let spent = 0;
    const check = (total: number, size: number): void => {
      if (total <= base + ratio * size) return;
      throw PACK_ERRORS.overLimit(
        `${this.#label} unpacks to too much: the limit for ${what} is ${formatBytes(base)} plus ${ratio === 1 ? "" : `${ratio} times `}its own size`,
      );
    };
    return {
      spend: (bytes) => {
        spent += bytes;
        check(spent, this.#isSizeClaimed ? this.#read : (this.#size ?? this.#read));
      },
      expect: (bytes) => check(spent + bytes, this.#size ?? Number.POSITIVE_INFINITY),
    };
  }
}
