import { Readable } from "node:stream";
import {
  type DecryptOptions,
  damaged,
  decrypterFor,
  type Encryption,
  encrypterFor,
  findSecrets,
} from "./keys.js";

function toWeb(chunks: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> {
  return Readable.toWeb(Readable.from(chunks, { highWaterMark: 1 })) as ReadableStream<Uint8Array>;
}

function asBuffer({ buffer, byteOffset, byteLength }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength);
}

/** Makes one age file of a stream. */
export async function* encryptStream(
  chunks: AsyncIterable<Buffer>,
  encryption: Encryption,
): AsyncGenerator<Buffer> {
  for await (const chunk of await encrypterFor(encryption).encrypt(toWeb(chunks))) yield asBuffer(chunk);
}

/** `head` is the start of `chunks`, which hold the whole age file. */
export async function* decryptStream(
  head: Buffer,
  chunks: AsyncIterable<Buffer>,
  label: string,
  options: DecryptOptions,
): AsyncGenerator<Buffer> {
  const { secrets, explain } = await findSecrets(head, label, options);
  const plain = await decrypterFor(secrets)
    .decrypt(toWeb(chunks))
    .catch((error) => Promise.reject(explain(error)));
  try {
    for await (const chunk of plain) yield asBuffer(chunk);
  } catch (error) {
    throw "syscall" in Object(error) ? error : damaged(label, error);
  }
}
