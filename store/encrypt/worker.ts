import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { parentPort } from "node:worker_threads";
import type { Digest } from "../../schemas/digest.js";
import type { BlobRef } from "../../schemas/manifest.js";
import { decrypterFor, encrypterFor } from "./keys.js";

/** Encrypts or decrypts one file into another. */
export type CryptJob = { from: string; to: string } & ({ recipients: string[] } | { identities: string[] });
export type CryptAnswer = { read: BlobRef; written: BlobRef } | { failure: Record<string, unknown> };

function measured() {
  const hash = createHash("sha256");
  let size = 0;
  async function* through(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
  }
  return { through, result: (): BlobRef => ({ digest: `sha256:${hash.digest("hex")}` as Digest, size }) };
}

async function run(job: CryptJob): Promise<CryptAnswer> {
  const [read, written] = [measured(), measured()];
  const input = Readable.toWeb(
    Readable.from(read.through(createReadStream(job.from))),
  ) as ReadableStream<Uint8Array>;
  const output = await ("recipients" in job
    ? encrypterFor(job).encrypt(input)
    : decrypterFor(job).decrypt(input));
  await pipeline(written.through(output), createWriteStream(job.to, { mode: 0o600 }));
  return { read: read.result(), written: written.result() };
}

parentPort?.on("message", async (job: CryptJob) => {
  const answer = await run(job).catch(({ message, code, syscall }) => ({
    failure: { message, ...(syscall && { code, syscall }) },
  }));
  parentPort?.postMessage(answer);
});
