import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";

/** Reads a small text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark. */
export async function readText(
  source: AsyncIterable<Buffer>,
  what: string,
  maxBytes: number,
): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of source) {
      size += chunk.length;
      if (size > maxBytes)
        throw new ForkdError("FORKD_LIMIT", `${what} is larger than ${formatBytes(maxBytes)}`);
      chunks.push(chunk);
    }
  } catch (error) {
    // Node's own message for this names no path.
    if (!hasErrno(error, "EISDIR")) throw error;
    throw new ForkdError("FORKD_IO", `${what} is a folder`, { hint: "Name a text file." });
  }
  const bytes = Buffer.concat(chunks);
  try {
    const text = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {}
  throw new ForkdError(
    "FORKD_BAD_INPUT",
    `${what} is not text in UTF-8, or in UTF-16 with a byte-order mark`,
    {
      hint: "Save it as UTF-8.",
    },
  );
}
