import { stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { ByteReader } from "../archive/byte-reader.js";
import { decompress } from "../archive/decompress.js";
import { Allowances } from "./allowances.js";
import { PACK_ERRORS } from "./errors.js";
import { readChunks } from "./stage-file.js";

/** `zstd --long=31`, the most that zstd writes. The window's memory is touched only as the output grows. */
const MAX_WINDOW_LOG = 31;
/** Bombs are small. A stream that ends within this has a known size, and its claims are judged at once. */
const READ_AHEAD_BYTES = 8 << 20;

/** A compressed file, to be read once. */
export interface Input {
  /** Names it in messages, and so holds no secret. */
  label: string;
  size: number | undefined;
  /** A server said so, and only what it really sends earns an allowance. */
  isSizeClaimed?: boolean;
  chunks: AsyncIterable<Buffer>;
}

export interface PackSource extends Input {
  /** Opens a file that lies beside the pack, if there is one of that name. */
  beside(name: string): Promise<Input | undefined>;
  /** Runs once the pack has been read and before any tag is set, and throws to refuse it. */
  verify?(): Promise<void>;
}

export async function fileSource(path: string): Promise<PackSource> {
  const input = await openInput(path);
  if (input) return { ...input, beside: (name) => openInput(join(dirname(path), name)) };
  throw new ForkdError("FORKD_BAD_INPUT", `${path} does not exist`, {
    hint: "Give the path of a pack, or - for standard input.",
  });
}

/** A stream lies in no folder, so a sidecar is looked for in the current one. */
export async function streamSource(chunks: AsyncIterable<Buffer>, label: string): Promise<PackSource> {
  const reader = new ByteReader(chunks);
  const { length } = await reader.peek(READ_AHEAD_BYTES);
  async function* all(): AsyncGenerator<Buffer> {
    try {
      yield* reader.rest();
    } finally {
      await reader.close();
    }
  }
  return { label, size: length < READ_AHEAD_BYTES ? length : undefined, chunks: all(), beside: openInput };
}

async function openInput(path: string): Promise<Input | undefined> {
  const stats = await stat(path).catch((error) => {
    if (!hasErrno(error, "ENOENT", "ENOTDIR")) throw error;
  });
  if (!stats) return undefined;
  if (stats.isDirectory()) {
    throw new ForkdError("FORKD_BAD_INPUT", `${path} is a folder, not a pack`, {
      hint: "Store a folder of a machine's files with `forkd import`, or make a tar of an extracted pack from inside it.",
    });
  }
  return { label: path, size: stats.isFile() ? stats.size : undefined, chunks: readChunks(path) };
}

/** Decompresses an input, reporting progress. Its reader charges what comes out to `allowances`. */
export function expand(
  { label, size, isSizeClaimed = false, chunks }: Input,
  { onProgress, signal }: WorkOptions,
): { content: AsyncGenerator<Buffer>; allowances: Allowances } {
  const allowances = new Allowances(label, size, isSizeClaimed);
  async function* counted(): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      allowances.earn(chunk.length);
      done += chunk.length;
      if (size && done <= size) onProgress?.({ kind: "bytes", label: `Reading ${label}`, done, total: size });
      yield chunk;
    }
  }
  const options = { label, errors: PACK_ERRORS, signal, maxWindowLog: MAX_WINDOW_LOG };
  return { content: decompress(counted(), options), allowances };
}
