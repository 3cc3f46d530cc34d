/** The byte encoding of the supervisor's and the agent's protocols; native/common/wire.h is its twin. */

const HEADER_SIZE = 12;

export interface Frame {
  type: number;
  id: number;
  payload: Buffer;
}

/** Thrown for bytes that break the encoding. Whoever reads from a guest turns it into that guest's failure. */
export class WireError extends Error {}

export function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

export function u64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, BigInt(value)));
  return bytes;
}

/** Bytes after their count. */
export function sized(value: string | Uint8Array): Buffer {
  const bytes = typeof value === "string" ? Buffer.from(value) : value;
  return Buffer.concat([u32(bytes.length), bytes]);
}

export function textList(items: string[]): Buffer {
  return Buffer.concat([u32(items.length), ...items.map(sized)]);
}

export function timespec(ms: number): Buffer {
  const seconds = Math.floor(ms / 1000);
  return Buffer.concat([u64(seconds), u64(Math.floor((ms - seconds * 1000) * 1e6))]);
}

export function encodeFrame(type: number, id: number, parts: Uint8Array[]): Buffer {
  return Buffer.concat([frameHeader(type, id, parts), ...parts]);
}

export function frameHeader(type: number, id: number, parts: Uint8Array[]): Buffer {
  const header = Buffer.allocUnsafe(HEADER_SIZE);
  header.writeUInt32LE(parts.reduce((sum, { length }) => sum + length, 0));
  header.writeUInt32LE(type, 4);
  header.writeUInt32LE(id, 8);
  return header;
}

/** Reads untrusted bytes, and never passes their end. */
export class Reader {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  take(size: number): Buffer {
    if (size > this.#rest.length) throw new WireError("a message is cut short");
    const taken = this.#rest.subarray(0, size);
    this.#rest = this.#rest.subarray(size);
    return taken;
  }

  u32(): number {
    return this.take(4).readUInt32LE();
  }

  i32(): number {
    return this.take(4).readInt32LE();
  }

  i64(): bigint {
    return this.take(8).readBigInt64LE();
  }

  sized(): Buffer {
    return this.take(this.u32());
  }

  text(): string {
    return this.sized().toString();
  }

  /** `item` must take at least one byte. */
  list<T>(item: () => T): T[] {
    const items: T[] = [];
    for (let left = this.u32(); left > 0; left--) items.push(item());
    return items;
  }

  rest(): Buffer {
    return this.take(this.#rest.length);
  }
}

/** Cuts a byte stream into frames, in time and memory proportional to the bytes, however they arrive. */
export class FrameSplitter {
  readonly #maxPayload: number;
  /** A header or frame that is still incomplete, and how much of it is there. */
  #partial: Buffer | undefined;
  #filled = 0;

  constructor(maxPayload: number) {
    this.#maxPayload = maxPayload;
  }

  *push(chunk: Buffer): Generator<Frame> {
    for (let rest = chunk; rest.length > 0; ) {
      let frame: Buffer;
      if (!this.#partial && rest.length >= HEADER_SIZE && rest.length >= this.#sizeOf(rest)) {
        frame = rest.subarray(0, this.#sizeOf(rest));
        rest = rest.subarray(frame.length);
      } else {
        frame = this.#partial ??= Buffer.allocUnsafe(HEADER_SIZE);
        const copied = rest.copy(frame, this.#filled);
        rest = rest.subarray(copied);
        this.#filled += copied;
        if (this.#filled < frame.length) return;
        if (this.#sizeOf(frame) > frame.length) {
          this.#partial = Buffer.allocUnsafe(this.#sizeOf(frame));
          frame.copy(this.#partial);
          continue;
        }
        this.#partial = undefined;
        this.#filled = 0;
      }
      yield { type: frame.readUInt32LE(4), id: frame.readUInt32LE(8), payload: frame.subarray(HEADER_SIZE) };
    }
  }

  #sizeOf(header: Buffer): number {
    const length = header.readUInt32LE(0);
    if (length > this.#maxPayload) {
      throw new WireError(`a message has ${length} bytes; the limit is ${this.#maxPayload}`);
    }
    return HEADER_SIZE + length;
  }
}
