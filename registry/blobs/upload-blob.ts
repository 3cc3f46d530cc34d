import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { BlobRef } from "../../schemas/manifest.js";
import { followUrl } from "../follow-url.js";
import type { Body } from "../http/connections.js";
import type { Reply } from "../http/reply.js";
import { pullScope, pushScope, type Request, type Transport } from "../http/transport.js";
import { hasStatus, RegistryError, redact } from "../registry-error.js";
import type { BlobOptions } from "./download-blob.js";

/** After a fault, requests shrink towards this size, so that the next fault costs less. */
const SMALLEST_CHUNK = 256 << 10;
/** GHCR takes a whole blob of any size, but answers 416 to a larger chunk than this. */
const SAFE_CHUNK = 4 << 20;
const CHUNKS_REFUSED = [400, 405, 501];
const MAX_MOUNT_SOURCES = 3;

export interface UploadOptions extends BlobOptions {
  /** Repositories of this registry that may hold the blob. With none, the registry is asked to look itself. */
  mountFrom?: string[] | undefined;
}

/** Puts a blob into a repository: by a mount if possible, else in one request, or in chunks after a fault. */
export class BlobUpload {
  readonly #transport: Transport;
  readonly #repository: string;
  readonly #blob: BlobRef;
  /** The blob's path, or its bytes. */
  readonly #source: string | Uint8Array;
  readonly #options: UploadOptions;
  /** Where the open upload continues. Each answer replaces it, which keeps a signed address fresh. */
  #location: URL | undefined;
  #offset = 0;
  #chunkBytes: number;
  #minChunkBytes = 0;
  #takesChunks = true;
  /** Failures since the last accepted chunk that a smaller request could not have avoided. */
  #deadEnds = 0;

  constructor(
    transport: Transport,
    repository: string,
    blob: BlobRef,
    source: string | Uint8Array,
    options: UploadOptions,
  ) {
    this.#transport = transport;
    this.#repository = repository;
    this.#blob = blob;
    this.#source = source;
    this.#options = options;
    this.#chunkBytes = transport.limits.chunkBytes;
  }

  async run(): Promise<"mounted" | "uploaded"> {
    if (await this.#mount()) return "mounted";
    let isFirst = true;
    await this.#transport.retry(
      async () => {
        if (!isFirst) await this.#findOffset();
        isFirst = false;
        if (!this.#location) this.#begin(await this.#send({ method: "POST", url: this.#uploadsUrl() }));
        await this.#sendRest();
      },
      { signal: this.#options.signal, position: () => this.#offset },
    );
    return "uploaded";
  }

  /** Sends none of the blob's bytes. */
  async mountOnly(): Promise<boolean> {
    const isMounted = await this.#mount();
    await this.#cancel();
    return isMounted;
  }

  /** A mount that does not come off opens an upload instead, which is then used. */
  async #mount(): Promise<boolean> {
    const { mountFrom, signal } = this.#options;
    if (!mountFrom) return false;
    for (const from of mountFrom.length > 0 ? mountFrom.slice(0, MAX_MOUNT_SOURCES) : [undefined]) {
      await this.#cancel();
      const url = this.#uploadsUrl();
      url.search = `${new URLSearchParams({ mount: this.#blob.digest, ...(from && { from }) })}`;
      const scopes = [pushScope(this.#repository), ...(from ? [pullScope(from)] : [])];
      try {
        const reply = await this.#transport.call({ method: "POST", url, scopes, signal });
        if (reply.status === 201) return true;
        this.#begin(reply);
      } catch (error) {
        if (!hasStatus(error, 400, 401, 403, 404, 405)) throw error;
      }
    }
    return false;
  }

  #begin(reply: Reply): void {
    this.#location = locationOf(reply);
    this.#offset = 0;
    this.#minChunkBytes = Number(reply.header("oci-chunk-min-length")) || 0;
  }

  async #sendRest(): Promise<void> {
    const { digest, size } = this.#blob;
    const chunkBytes = Math.max(this.#chunkBytes, this.#minChunkBytes);
    const isWhole = this.#offset === 0 && size <= chunkBytes;
    const headers = { "content-type": "application/octet-stream" };
    let length = size;
    try {
      while (!isWhole && this.#offset < size) {
        length = Math.min(chunkBytes, size - this.#offset);
        const reply = await this.#send({
          method: "PATCH",
          url: this.#location as URL,
          headers: { ...headers, "content-range": `${this.#offset}-${this.#offset + length - 1}` },
          body: this.#body(this.#offset, length),
        });
        this.#location = locationOf(reply);
        this.#offset += length;
        this.#deadEnds = 0;
      }
      if (!isWhole) length = 0;
      const url = new URL(this.#location as URL);
      // Appended by hand, because encoding the query again could break its signature.
      url.search += `${url.search ? "&" : ""}digest=${encodeURIComponent(digest)}`;
      await this.#send({ method: "PUT", url, headers, body: this.#body(0, isWhole ? size : 0) });
    } catch (error) {
      throw error instanceof RegistryError ? this.#adaptTo(error, length, isWhole) : error;
    }
  }

  /** Prepares the next attempt after a request of `length` bytes failed. Returns the error to throw. */
  #adaptTo(error: RegistryError, length: number, wasWhole: boolean): RegistryError {
    const { code, message, hint, ociCodes, status } = error;
    const retryable = (): RegistryError =>
      new RegistryError(code, message, { hint, status, isRetryable: true });
    if (status === 413) {
      // A hub that explains itself limits whole blobs, which smaller requests do not change.
      const isExplained = this.#transport.isHub && ociCodes.length > 0;
      const size = `${formatBytes(length)} (${length} bytes)`;
      return new RegistryError(code, `a request of ${size} is too large: ${message}`, {
        hint: isExplained
          ? hint
          : "Raise the body limit of the registry or its proxy, or set FORKD_UPLOAD_CHUNK_MIB below it.",
        status,
      });
    }
    const hasExpired = status === 403 && (!ociCodes.includes("DENIED") || /expire/i.test(message));
    const isLost = status === 404 || status === 410 || status === 416;
    if (!wasWhole && status === 416 && length > SAFE_CHUNK) {
      this.#chunkBytes = SAFE_CHUNK;
      return retryable();
    }
    if (!wasWhole && this.#stopsChunking(error, length)) return retryable();
    if (ociCodes.includes("DIGEST_INVALID")) {
      return new RegistryError(
        "FORKD_CORRUPT",
        `blob ${this.#blob.digest} does not match its digest on arrival: ${message}`,
        {
          hint: "Run `forkd verify` to check the local copy, then push again.",
        },
      );
    }
    if (!wasWhole && CHUNKS_REFUSED.includes(status ?? 0)) {
      const size = formatBytes(this.#chunkBytes);
      return new RegistryError(code, `an upload in chunks of ${size} was refused: ${message}`, {
        hint: "Raise FORKD_UPLOAD_CHUNK_MIB, or unset it. ECR, for one, wants at least 5.",
        status,
      });
    }
    if (!error.isRetryable && !hasExpired && !isLost) return error;
    if (this.#takesChunks && status !== 429 && !isLost && length > 0) {
      // A power of two, so that a blob of just over 16 MiB goes in chunks of 4 MiB, and not of just over.
      const quarter = 2 ** Math.floor(Math.log2(length / 4));
      this.#chunkBytes = Math.min(this.#chunkBytes, Math.max(quarter, SMALLEST_CHUNK));
    }
    return error.isRetryable ? error : retryable();
  }

  /**
   * Chunks after a fault are only a precaution, so this starts over without them if they are what fails. ECR
   * wants 5 MiB in each, and may say so only at the closing request, or just hang up.
   */
  #stopsChunking(error: RegistryError, length: number): boolean {
    const { limits, isHub } = this.#transport;
    if (this.#chunkBytes >= limits.chunkBytes) return false;
    const isRefused = CHUNKS_REFUSED.includes(error.status ?? 0);
    // In the middle of an upload the registry has shown that it takes such chunks.
    const isAtAnEnd = length === 0 || (length <= SMALLEST_CHUNK && this.#offset <= SAFE_CHUNK);
    if (!isHub && (error.status === 416 || (error.isRetryable && error.status !== 429 && isAtAnEnd)))
      this.#deadEnds++;
    if (!isRefused && this.#deadEnds < 2) return false;
    this.#takesChunks = !isRefused && error.status !== 416;
    this.#chunkBytes = limits.chunkBytes;
    this.#location = undefined;
    this.#deadEnds = 0;
    return true;
  }

  /** Asks how much of the upload the registry has, and forgets an upload that cannot go on. */
  async #findOffset(): Promise<void> {
    if (!this.#location) return;
    try {
      const reply = await this.#send({ method: "GET", url: this.#location });
      const last = Number(/^(?:bytes=)?0-(\d+)$/.exec(reply.header("range") ?? "")?.[1]);
      if (reply.header("location")) this.#location = locationOf(reply);
      // "0-0" stands for both no byte and one, so that upload is not worth keeping.
      if (last > 0 && last < this.#blob.size && this.#takesChunks) {
        this.#offset = last + 1;
        return;
      }
      await this.#cancel();
    } catch (error) {
      // While the registry itself is in trouble, the upload may well have survived.
      const isOwn = this.#location?.origin === this.#transport.base.origin;
      if (!(error instanceof RegistryError) || (error.isRetryable && isOwn)) throw error;
    }
    this.#location = undefined;
  }

  async #cancel(): Promise<void> {
    const url = this.#location;
    this.#location = undefined;
    // A courtesy only: registries clear abandoned uploads by themselves.
    if (url) await this.#send({ method: "DELETE", url }).catch(() => {});
  }

  #body(start: number, size: number): Body {
    const source = this.#source;
    if (size === 0) return new Uint8Array();
    if (typeof source !== "string") return source.subarray(start, start + size);
    const { onBytes } = this.#options;
    async function* read(path: string): AsyncGenerator<Buffer> {
      let position = start;
      for await (const chunk of createReadStream(path, {
        start,
        end: start + size - 1,
        highWaterMark: 1 << 20,
      })) {
        yield chunk;
        position += chunk.length;
        onBytes?.(position);
      }
    }
    return { size, open: () => Readable.from(read(source), { objectMode: false }) };
  }

  #uploadsUrl(): URL {
    return this.#transport.url(`v2/${this.#repository}/blobs/uploads/`);
  }

  #send(request: Omit<Request, "scopes">): Promise<Reply> {
    const { signal } = this.#options;
    return this.#transport.sendForHeaders({ ...request, scopes: [pushScope(this.#repository)], signal });
  }
}

function locationOf(reply: Reply): URL {
  const location = reply.header("location");
  if (location) return followUrl(location, reply.url);
  throw new RegistryError("FORKD_HUB_REFUSED", `${redact(reply.url)} did not say where to upload`, {
    hint: "Check that the address is that of a hub or an OCI registry.",
  });
}
