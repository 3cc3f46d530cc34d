import { writeSync } from "node:fs";

export const BLOCK = 4096;

const ZEROS = Buffer.alloc(BLOCK);

/** Whether `bytes`, at most one block, are all zero. */
export function isZero(bytes: Buffer): boolean {
  return ZEROS.compare(bytes, 0, bytes.length, 0, bytes.length) === 0;
}

/** Writes blocks of a new file, gathering neighbours into large writes. Blocks never written stay holes. */
export class BlockWriter {
  readonly #fd: number;
  readonly #batch = Buffer.allocUnsafe(256 * BLOCK);
  #start = 0;
  #filled = 0;

  constructor(fd: number) {
    this.#fd = fd;
  }

  /** Puts `bytes` at the start of `block`, padded with zeros to whole blocks. */
  write(block: number, bytes: Buffer): void {
    if (block * BLOCK !== this.#start + this.#filled) {
      this.flush();
      this.#start = block * BLOCK;
    }
    for (let at = 0; at < bytes.length; ) {
      const copied = bytes.copy(this.#batch, this.#filled, at);
      const end = Math.ceil((this.#filled + copied) / BLOCK) * BLOCK;
      this.#batch.fill(0, this.#filled + copied, end);
      this.#filled = end;
      at += copied;
      if (end === this.#batch.length) this.flush();
    }
  }

  flush(): void {
    for (let at = 0; at < this.#filled; ) {
      at += writeSync(this.#fd, this.#batch, at, this.#filled - at, this.#start + at);
    }
    this.#start += this.#filled;
    this.#filled = 0;
  }
}
