import { spawn } from "node:child_process";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { ByteReader } from "./byte-reader.js";
import { badImage } from "./entry.js";

const CHUNK = 2 ** 20;

type Chunks = AsyncIterable<Buffer>;

/** Undoes gzip, zstd or xz, told by content, in bounded memory. Anything else passes through. */
export async function* decompress(
  input: Chunks,
  label: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<Buffer> {
  for await (const chunk of unpack(input, label)) {
    signal?.throwIfAborted();
    yield chunk;
  }
}

async function* unpack(input: Chunks, label: string): AsyncGenerator<Buffer> {
  const reader = new ByteReader(input);
  try {
    const magic = (await reader.peek(6)).toString("hex");
    if (magic.startsWith("1f8b08")) yield* gunzip(reader.rest(), label);
    // The second form is a skippable frame, with which pzstd begins.
    else if (/^(28b52ffd|5.2a4d18)/.test(magic)) yield* unzstd(reader.rest(), label);
    else if (magic === "fd377a585a00") yield* unxz(reader.rest(), label);
    else if (/^(425a683.3141|504b0304)/.test(magic)) {
      const format = magic.startsWith("42") ? "bzip2" : "zip";
      throw badImage(
        `${label} is a ${format} file`,
        "Give a tar: plain, or compressed with gzip, zstd or xz.",
      );
    } else yield* reader.rest();
  } finally {
    await reader.close();
  }
}

function damaged(label: string, format: string, reason: string): ForkdError {
  return badImage(`${label} cannot be unpacked as ${format}: ${reason}`);
}

async function* gunzip(input: Chunks, label: string): AsyncGenerator<Buffer> {
  const output = createGunzip({ chunkSize: CHUNK });
  // A failure destroys `output`, and so reaches its reader.
  pipeline(input, output).catch(() => {});
  try {
    yield* output;
  } catch (error) {
    if (!hasErrno(error, "Z_DATA_ERROR", "Z_BUF_ERROR")) throw error;
    throw damaged(label, "gzip", (error as Error).message);
  }
}

async function* unzstd(input: Chunks, label: string): AsyncGenerator<Buffer> {
  const { default: zstd } = await import("zstd-napi/binding.js");
  // zstd's own limit on the window, 128 MiB, bounds the memory.
  const context = new zstd.DCtx();
  let midFrame = false;
  for await (let rest of input) {
    for (let full = false; rest.length > 0 || (full && midFrame); ) {
      const output = Buffer.allocUnsafe(CHUNK);
      let wanted: number, produced: number, consumed: number;
      try {
        [wanted, produced, consumed] = context.decompressStream(output, rest);
      } catch (error) {
        throw damaged(label, "zstd", (error as Error).message);
      }
      rest = rest.subarray(consumed);
      midFrame = wanted !== 0;
      full = produced === CHUNK;
      if (produced > 0) yield output.subarray(0, produced);
      if (full) await setImmediate();
    }
  }
  if (midFrame) throw damaged(label, "zstd", "unexpected end of file");
}

async function* unxz(input: Chunks, label: string): AsyncGenerator<Buffer> {
  const xz = spawn("xz", ["--decompress", "--memlimit-decompress=256MiB"]);
  const ended = new Promise<unknown>((resolve) => xz.on("error", resolve).on("close", resolve));
  const complaint = xz.stderr.toArray().catch(() => []);
  // If feeding fails, xz sees its input cut short and says so.
  pipeline(input, xz.stdin).catch(() => {});
  try {
    yield* xz.stdout;
    const status = await ended;
    if (status instanceof Error) {
      throw new ForkdError("FORKD_HOST_UNFIT", `${label} is compressed with xz, which is not installed`, {
        hint: "Install the package xz-utils.",
        cause: status,
      });
    }
    if (status !== 0) throw damaged(label, "xz", (await complaint).join("").trim());
  } finally {
    xz.kill();
  }
}
