import type { DecryptOptions } from "../encrypt/keys.js";
import type { Input } from "./source.js";

const AGE_MAGIC = "age-encryption.org/";
/** Enough to tell a passphrase from recipients. */
const HEAD_BYTES = 64;

/** The chunks of a pack, decrypted if it is an age file. */
export async function* unlock(
  { label, chunks }: Input,
  options: DecryptOptions,
  onEncrypted?: () => void,
): AsyncGenerator<Buffer> {
  const iterator = chunks[Symbol.asyncIterator]();
  try {
    let head = Buffer.alloc(0);
    while (head.length < HEAD_BYTES) {
      const { done, value } = await iterator.next();
      if (done) break;
      head = Buffer.concat([head, value]);
    }
    async function* whole(): AsyncGenerator<Buffer> {
      yield head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    }
    if (head.toString("latin1", 0, AGE_MAGIC.length) !== AGE_MAGIC) return yield* whole();
    onEncrypted?.();
    yield* (await import("../encrypt/stream.js")).decryptStream(head, whole(), label, options);
  } finally {
    await iterator.return?.();
  }
}
