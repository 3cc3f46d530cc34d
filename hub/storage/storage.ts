import type { Readable } from "node:stream";

/** Both ends count, as in HTTP. */
export interface ByteRange {
  start: number;
  end: number;
}

export interface StoredObject {
  key: string;
  size: number;
  modifiedAt: number;
}

export interface OpenObject {
  body: Readable;
  objectSize: number;
  /** In place of reading `body`: the same bytes, in one buffer that each step overwrites. */
  borrow?(): AsyncIterable<Buffer>;
}

/** What a killed write left that `list` does not show: the parts of an S3 multipart upload. */
export interface UnfinishedWrite {
  key: string;
  startedAt: number;
  abort(): Promise<void>;
}

/**
 * Objects under keys that the hub chooses. An object counts only once the database names its key, and a
 * blob's key is never reused. So no method needs to be atomic or conditional.
 */
export interface Storage {
  /** For messages. Holds no secret. */
  readonly location: string;
  /** Durable when it returns. If `body` throws, so does this, with the same error. */
  write(key: string, body: AsyncIterable<Uint8Array>, size: number | undefined): Promise<void>;
  /** Undefined if there is no such object. The caller reads the stream to its end, or destroys it. */
  read(key: string, range?: ByteRange): Promise<OpenObject | undefined>;
  sizeOf(key: string): Promise<number | undefined>;
  /** A missing object is no error. */
  remove(keys: string[]): Promise<void>;
  /** Every object in a top folder. Throws rather than leave one out. */
  list(folder: string): AsyncIterable<StoredObject>;
  /** Some stores answer only when `prefix` is a whole key. */
  listUnfinished(prefix: string): AsyncIterable<UnfinishedWrite>;
  /** A URL from which anyone can download the object for a few minutes. */
  presign?(key: string): Promise<string>;
  close(): void;
}
