import { createWriteStream, existsSync, realpathSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { ForkdError } from "../../schemas/errors.js";
import { type BlobRef, blobsOf, type Manifest, machineLinks } from "../../schemas/manifest.js";
import { meter } from "../../schemas/meter.js";
import { bareTagOf, type PackFormat, packFileName } from "../../schemas/pack.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { sha256 } from "../../schemas/sha256.js";
import type { Encryption } from "../encrypt/keys.js";
import { PAGE_BYTES } from "../format/link-index.js";
import type { Chunks } from "../format/write-archive.js";
import { packedBlobs, writePack } from "../format/write-pack.js";
import { blobPath, requireBlob } from "../local/blobs.js";
import { checkSpace, renameDurably } from "../local/durable.js";
import { type Holder, keysOf } from "../local/holds.js";
import { openLayout } from "../local/layout.js";
import { withLockFile } from "../local/locks.js";
import { withReader } from "../local/reader.js";
import type { Store } from "../open-store.js";
import { loadChain } from "../read/chain.js";
import { keptSignatures } from "../sign/kept.js";
import type { Snapshot } from "../snapshot.js";
import { readChunks } from "./stage-file.js";

const MAX_LABEL_LENGTH = 10_000;

export interface PackOptions extends WorkOptions {
  /** The name that unpacking gives it. */
  tag: string;
  description?: string | undefined;
  baseImage?: string | undefined;
  /** By default `v3`. The others are for forkd 0.5, and take only imported snapshots. */
  format?: PackFormat | undefined;
  /** A snapshot that the receiver has. Links that it shares are left out. */
  since?: Pick<Manifest, "links"> | undefined;
  /** Makes the whole pack one age file. */
  encryption?: Encryption | undefined;
}

export interface PackResult {
  /** Undefined for a stream. */
  path: string | undefined;
  /** The disk of a forkd 0.5 pack, if it lies beside it. */
  sidecarPath: string | undefined;
  bytes: number;
  /** The ids of the links that were left out. */
  needs: string[];
}

/** `out` is a file, a folder or a stream, which is left open. A file appears only when it is whole. */
export async function packTo(
  store: Store,
  snapshot: Snapshot,
  out: string | NodeJS.WritableStream,
  options: PackOptions & { isSingleFile?: boolean },
): Promise<PackResult> {
  const { tag, description, baseImage, format = "v3", since, signal, encryption } = options;
  checkOptions(options);
  const labels = { tag, description, base_image: baseImage };
  const needs = machineLinks(snapshot.links).flatMap(({ id }, position) =>
    since?.links[position]?.id === id ? [id] : [],
  );
  const path =
    typeof out === "string" ? outputPath(out, packFileName(tag) + (encryption ? ".age" : "")) : undefined;
  // Renaming a file onto a device or a pipe would replace it.
  const isFile = path !== undefined && (statSync(path, { throwIfNoEntry: false })?.isFile() ?? true);
  const result: PackResult = { path, sidecarPath: undefined, bytes: 0, needs };

  const open = async (holder: Holder): Promise<AsyncIterable<Buffer>> => {
    if (format !== "v3") {
      const writeSidecar = (name: string, content: Chunks): Promise<void> => {
        result.sidecarPath = join(dirname(path as string), name);
        return writeWhole(result.sidecarPath, content, signal);
      };
      const { writeLegacyPack } = await import("../legacy/write-legacy.js");
      return writeLegacyPack(holder, {
        ...options,
        ...labels,
        tag: bareTagOf(tag),
        snapshot,
        format,
        writeSidecar: isFile && !options.isSingleFile ? writeSidecar : undefined,
      });
    }
    const signatures = await keptSignatures(store, snapshot);
    const plan = { ...labels, signatures, manifestBytes: snapshot.manifestBytes, omitted: needs.length };
    const total = packedBlobs(plan).reduce((sum, { size }) => sum + size, 0);
    if (isFile) checkSpace(dirname(path), total);
    const advance = meter("Packing", total, options);
    return writePack(plan, async function* ({ digest }: BlobRef) {
      for await (const chunk of readChunks(blobPath(holder.layout, digest))) {
        advance(chunk.length);
        yield chunk;
      }
    });
  };
  async function* counted(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      result.bytes += chunk.length;
      yield chunk;
    }
  }

  const write = async (holder: Holder): Promise<void> => {
    await holder.hold(keysOf(snapshot.links));
    for (const blob of blobsOf({ links: snapshot.links.slice(needs.length) }))
      requireBlob(holder.layout, blob);
    const plain = await open(holder);
    const content = counted(
      encryption ? (await import("../encrypt/stream.js")).encryptStream(plain, encryption) : plain,
    );
    if (isFile) await writeWhole(path, content, signal);
    else if (path) await pipeline(content, createWriteStream(path), { signal });
    else await pipeline(content, out as NodeJS.WritableStream, { signal, end: false });
  };
  const layout = await openLayout(store.home);
  // forkd 0.5's formats are written from one flattened link at a time.
  const scratchBytes = format === "v3" ? 0 : (await loadChain(layout, snapshot)).dataPages * PAGE_BYTES;
  await withReader(layout, write, scratchBytes);
  return result;
}

function checkOptions({ format = "v3", since, description, baseImage, encryption }: PackOptions): void {
  if (encryption && format !== "v3")
    throw new ForkdError("FORKD_USAGE", "forkd 0.5 has no encrypted packs", {
      hint: "Leave out --encrypt or --format.",
    });
  if (since && format !== "v3") {
    throw new ForkdError("FORKD_USAGE", "forkd 0.5 has no thin packs", {
      hint: "Leave out --since or --format.",
    });
  }
  if ([description, baseImage].some((text = "") => text.length > MAX_LABEL_LENGTH)) {
    throw new ForkdError(
      "FORKD_LIMIT",
      `a description or base image has at most ${MAX_LABEL_LENGTH} characters`,
      {
        hint: "Shorten it.",
      },
    );
  }
}

function outputPath(out: string, defaultName: string): string {
  const isFolder = out.endsWith("/") || statSync(resolve(out), { throwIfNoEntry: false })?.isDirectory();
  const path = isFolder ? resolve(out, defaultName) : resolve(out);
  if (existsSync(dirname(path))) return path;
  throw new ForkdError("FORKD_BAD_INPUT", `the folder ${dirname(path)} does not exist`, {
    hint: "Make it, or choose another place with --out.",
  });
}

async function writeWhole(given: string, content: Chunks, signal: AbortSignal | undefined): Promise<void> {
  const path = existsSync(given) ? realpathSync(given) : given;
  // Always the same name, so that the next run clears what a killed one left.
  const partial = join(dirname(path), `.forkd-pack-${sha256(basename(path)).toString("hex", 0, 8)}`);
  const write = async (): Promise<void> => {
    await rm(partial, { force: true });
    try {
      // Memory holds secrets.
      await pipeline(content, createWriteStream(partial, { flags: "wx", mode: 0o600 }), { signal });
      await renameDurably(partial, path);
    } finally {
      await rm(partial, { force: true });
    }
  };
  await withLockFile(`${partial}.lock`, write, { signal });
}
