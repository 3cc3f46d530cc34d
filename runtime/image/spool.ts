import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import { BLOCK, BlockWriter, isZero } from "./block-writer.js";
import type { Piece } from "./entry.js";

const PIECE_BLOCKS = 256;

/** `count` blocks of a file, from its block `first` on. */
export interface Run {
  first: number;
  count: number;
}

/** A file's blocks that are not all zero. They lie back to back in the spool, from block `start` on. */
export interface Spooled {
  start: number;
  blocks: number;
  runs: Run[];
}

/**
 * Holds file contents until the whole tree is known. An image's names never reach the host's file system:
 * this one nameless file is all that unpacking writes, and it goes when the process does.
 */
export class Spool {
  readonly #fd: number;
  readonly #writer: BlockWriter;
  readonly #partialBlock = Buffer.alloc(BLOCK);
  readonly #piece = Buffer.alloc(PIECE_BLOCKS * BLOCK);
  #blocks = 0;

  constructor(folder: string) {
    const path = join(folder, `spool-${randomUUID()}`);
    this.#fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    this.#writer = new BlockWriter(this.#fd);
  }

  /** The result depends on the bytes alone, not on how they were cut up or which zeros were holes. */
  async add(content: AsyncIterable<Piece>, signal: AbortSignal | undefined): Promise<Spooled> {
    const file: Spooled = { start: this.#blocks, blocks: 0, runs: [] };
    let partial: { index: number; bytes: Buffer } | undefined;
    for await (const { offset, data } of content) {
      signal?.throwIfAborted();
      for (let at = 0; at < data.length; ) {
        const index = Math.floor((offset + at) / BLOCK);
        const within = (offset + at) % BLOCK;
        const part = data.subarray(at, at + BLOCK - within);
        at += part.length;
        if (partial && partial.index !== index) {
          this.#append(file, partial.index, partial.bytes);
          partial = undefined;
        }
        if (part.length === BLOCK) this.#append(file, index, part);
        else {
          partial ??= { index, bytes: this.#partialBlock.fill(0) };
          part.copy(partial.bytes, within);
        }
      }
    }
    if (partial) this.#append(file, partial.index, partial.bytes);
    // A copy has no room to grow, which matters with a million files.
    file.runs = file.runs.slice();
    return file;
  }

  #append(file: Spooled, index: number, bytes: Buffer): void {
    if (isZero(bytes)) return;
    this.#writer.write(this.#blocks++, bytes);
    file.blocks++;
    const last = file.runs.at(-1);
    if (last && last.first + last.count === index) last.count++;
    else file.runs.push({ first: index, count: 1 });
  }

  /** The blocks of `file`, back to back. Each piece is overwritten by the next read. */
  *blocks(file: Pick<Spooled, "start" | "blocks">): Generator<Buffer> {
    this.#writer.flush();
    for (let done = 0; done < file.blocks; done += PIECE_BLOCKS) {
      const length = Math.min(PIECE_BLOCKS, file.blocks - done) * BLOCK;
      const bytes = this.#piece.subarray(0, length);
      if (readSync(this.#fd, bytes, 0, bytes.length, (file.start + done) * BLOCK) < bytes.length) {
        throw new ForkdError("FORKD_IO", "a temporary file was cut short while the disk was being built");
      }
      yield bytes;
    }
  }

  /** The `size` bytes that were added as `file`. */
  async *content(file: Spooled, size: number): AsyncGenerator<Buffer> {
    let offset = 0;
    let start = file.start;
    for (const { first, count } of [...file.runs, { first: Math.ceil(size / BLOCK), count: 0 }]) {
      for (const holeEnd = Math.min(size, first * BLOCK); offset < holeEnd; ) {
        const zeros = Buffer.alloc(Math.min(PIECE_BLOCKS * BLOCK, holeEnd - offset));
        offset += zeros.length;
        yield zeros;
      }
      for (const bytes of this.blocks({ start, blocks: count })) {
        yield Buffer.from(bytes.subarray(0, size - offset));
        offset += bytes.length;
      }
      start += count;
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
