import { Readable } from "node:stream";
import type { CompletedPart, S3 } from "@aws-sdk/client-s3";

/** S3 wants at least 5 MiB and at most 10,000 parts, and R2 wants them all of one size. */
const PART_BYTES = 8 << 20;
const MIN_STREAMED_BYTES = 1 << 20;
const MAX_STREAMED_BYTES = 5 * 2 ** 30;

interface Target {
  Bucket: string;
  Key: string;
}

/** Streams a body of known size straight through. Any other is sent in parts, which the SDK can retry. */
export function writeObject(
  s3: S3,
  target: Target,
  body: AsyncIterable<Uint8Array>,
  size: number | undefined,
): Promise<void> {
  const canStream = size !== undefined && size > MIN_STREAMED_BYTES && size <= MAX_STREAMED_BYTES;
  return canStream ? writeStreamed(s3, target, body, size) : writeInParts(s3, target, body);
}

async function writeStreamed(
  s3: S3,
  target: Target,
  body: AsyncIterable<Uint8Array>,
  size: number,
): Promise<void> {
  // The SDK pipes the body, so it would wait for ever on one that fails.
  const stop = new AbortController();
  const stream = Readable.from(body, { objectMode: false }).on("error", () => stop.abort());
  try {
    await s3.putObject({ ...target, Body: stream, ContentLength: size }, { abortSignal: stop.signal });
  } finally {
    stream.destroy();
  }
}

async function writeInParts(s3: S3, target: Target, body: AsyncIterable<Uint8Array>): Promise<void> {
  const Parts: CompletedPart[] = [];
  let UploadId: string | undefined;
  try {
    for await (const Body of partsOf(body)) {
      if (UploadId === undefined && Body.length < PART_BYTES) {
        await s3.putObject({ ...target, Body });
        return;
      }
      if (Body.length === 0) break;
      UploadId ??= (await s3.createMultipartUpload(target)).UploadId;
      const PartNumber = Parts.length + 1;
      const { ETag } = await s3.uploadPart({ ...target, UploadId, PartNumber, Body });
      Parts.push({ PartNumber, ETag });
    }
    await s3.completeMultipartUpload({ ...target, UploadId, MultipartUpload: { Parts } });
  } catch (error) {
    // If this fails too, collection clears the parts.
    if (UploadId !== undefined) await s3.abortMultipartUpload({ ...target, UploadId }).catch(() => {});
    throw error;
  }
}

/** The last part is short, and may be empty. */
async function* partsOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let chunks: Uint8Array[] = [];
  let length = 0;
  for await (let chunk of body) {
    while (length + chunk.length >= PART_BYTES) {
      const taken = PART_BYTES - length;
      const part = Buffer.concat([...chunks, chunk.subarray(0, taken)]);
      chunk = chunk.subarray(taken);
      chunks = [];
      length = 0;
      yield part;
    }
    chunks.push(chunk);
    length += chunk.length;
  }
  yield Buffer.concat(chunks);
}
