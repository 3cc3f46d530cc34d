import { randomBytes, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { HttpError } from "../../../server/errors.js";
import type { Lease } from "../../../store/local/lease.js";
import type { Store } from "../../../store/open-store.js";

/** For all the builds that have not ended. */
export const MAX_UPLOAD_BYTES = 4 * 2 ** 30;

/** The archives that a template's builds copy from, by the client's hash. They go when its last build ends. */
export class Uploads {
  /** Lets its holder add to them, since the clients upload without their key. */
  readonly token = randomBytes(32).toString("hex");
  /** With those that are still arriving. */
  bytes = 0;
  readonly #store: Store;
  readonly #paths = new Map<string, string>();
  #lease: Promise<Lease> | undefined;
  readonly #closed = new AbortController();

  constructor(store: Store) {
    this.#store = store;
  }

  pathOf(hash: string): string | undefined {
    return this.#paths.get(hash);
  }

  /** `room` says how many more bytes may come. */
  async add(hash: string, chunks: AsyncIterable<Buffer>, room: () => number): Promise<void> {
    const { signal } = this.#closed;
    this.#lease ??= this.#store.lease();
    const { scratch } = await this.#lease;
    const partial = join(scratch, randomUUID());
    let size = 0;
    const count = (length: number): void => {
      checkRoom(length, room());
      size += length;
      this.bytes += length;
    };
    const counted = async function* (): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        count(chunk.length);
        yield chunk;
      }
    };
    try {
      await pipeline(counted, createWriteStream(partial, { mode: 0o600 }), { signal });
      await rename(partial, join(scratch, hash));
      this.#paths.set(hash, join(scratch, hash));
    } catch (error) {
      this.bytes -= size;
      await rm(partial, { force: true });
      signal.throwIfAborted();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closed.abort(new HttpError(404, "the build that these files are for has ended"));
    await (await this.#lease)?.close();
  }
}

export function checkRoom(bytes: number, room: number): void {
  if (bytes <= room) return;
  const limit = formatBytes(MAX_UPLOAD_BYTES);
  throw new HttpError(
    413,
    `the files of unfinished builds may take ${limit}. Copy less, or download it in a step`,
  );
}
