import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import type { Digest } from "../../../schemas/digest.js";
import { hasErrno } from "../../../schemas/errors.js";

/** Bytes that can be read any number of times. */
export interface Content {
  size: number;
  read(): AsyncIterable<Buffer>;
}

/** Undefined unless `path` is a regular file. */
export function fileContent(path: string): Content | undefined {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) return undefined;
    return { size: stats.size, read: () => createReadStream(path, { highWaterMark: 2 ** 20 }) };
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR", "ENAMETOOLONG", "ERR_INVALID_ARG_VALUE")) return undefined;
    throw error;
  }
}

export async function digestOf(content: Content, signal: AbortSignal | undefined): Promise<Digest> {
  const hash = createHash("sha256");
  for await (const chunk of content.read()) {
    signal?.throwIfAborted();
    hash.update(chunk);
  }
  return `sha256:${hash.digest("hex")}`;
}
