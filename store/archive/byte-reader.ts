/** Reads exact amounts from a stream of chunks. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterable<Buffer>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** At most `limit` bytes, without copying. Empty only at the end. */
  async some(limit: number): Promise<Buffer> {
    while (this.#rest.length === 0) {
      const next = await this.#chunks.next();
      if (next.done) break;
      this.#rest = next.value;
    }
    const taken = this.#rest.subarray(0, limit);
    this.#rest = this.#rest.subarray(taken.length);
    return taken;
  }

  /** A copy of the next `length` bytes. Shorter only at the end. */
  async read(length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const part = await this.some(length - filled);
      if (part.length === 0) break;
      filled += part.copy(bytes, filled);
    }
    return bytes.subarray(0, filled);
  }

  /** Like `read`, but leaves the bytes to be read again. */
  async peek(length: number): Promise<Buffer> {
    const bytes = await this.read(length);
    this.#rest = Buffer.concat([bytes, this.#rest]);
    return bytes;
  }

  async *rest(): AsyncGenerator<Buffer> {
    for (let part = await this.some(Infinity); part.length > 0; part = await this.some(Infinity)) yield part;
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }
}
