import { type Digest, isDigest } from "../schemas/digest.js";
import { ForkdError } from "../schemas/errors.js";
import { highestFirst, listSome } from "../schemas/list-some.js";
import { type BlobRef, MAX_MANIFEST_BYTES, MEDIA_TYPES } from "../schemas/manifest.js";
import { formatReference, isVersionTag, type Reference } from "../schemas/reference.js";
import { digestOf } from "../schemas/sha256.js";
import { type BlobOptions, downloadBlob } from "./blobs/download-blob.js";
import { type BlobPart, type BlobRange, requestBlob } from "./blobs/request-blob.js";
import { BlobUpload, type UploadOptions } from "./blobs/upload-blob.js";
import type { Reply } from "./http/reply.js";
import { pullScope, pushScope, type Transport } from "./http/transport.js";
import { hasStatus, RegistryError } from "./registry-error.js";

/** All are asked for, since a registry hides a manifest whose type the client does not list. */
const MANIFEST_TYPES = [
  MEDIA_TYPES.manifest,
  MEDIA_TYPES.ociIndex,
  "application/vnd.docker.distribution.manifest.v2+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
];

const MAX_TAG_LIST_BYTES = 1 << 20;

export interface RawManifest {
  bytes: Uint8Array;
  /** Computed from `bytes`. */
  digest: Digest;
  mediaType: string;
}

/** A client of the OCI Distribution API for one registry. Every call retries what is worth retrying. */
export class Registry {
  /** As references spell it. */
  readonly host: string;
  readonly transport: Transport;

  constructor(host: string, transport: Transport) {
    this.host = host;
    this.transport = transport;
  }

  /** `version` is a tag or a digest. Throws `FORKD_NO_SUCH_TAG` if there is no such manifest. */
  async getManifest(repository: string, version: string): Promise<RawManifest> {
    const { transport } = this;
    const reference = { host: this.host, repository, version };
    const name = formatReference(reference);
    const attempt = async (): Promise<RawManifest> => {
      const reply = await transport.send({
        method: "GET",
        url: transport.url(`v2/${repository}/manifests/${version}`),
        headers: { accept: MANIFEST_TYPES.join(", ") },
        scopes: [pullScope(repository)],
      });
      const bytes = await reply.bytes(MAX_MANIFEST_BYTES);
      const digest = digestOf(bytes);
      const claimed = isDigest(version) ? version : reply.header("docker-content-digest");
      if (isDigest(claimed) && claimed !== digest) {
        throw new ForkdError("FORKD_CORRUPT", `the manifest of ${name} hashes to ${digest}, not ${claimed}`, {
          hint: "Run the command again. If that does not help, ask its publisher to push it again.",
        });
      }
      const mediaType = reply.header("content-type")?.split(";")[0]?.trim() ?? "";
      if (mediaType === "text/html") {
        throw new ForkdError("FORKD_HUB_REFUSED", `${this.host} answered with a web page, not a manifest`, {
          hint: "Check the address, and whether a proxy wants you to sign in.",
        });
      }
      return { bytes, digest, mediaType };
    };
    return transport.retry(attempt).catch((cause) => {
      throw hasStatus(cause, 404) ? noSuchManifest(reference, cause) : cause;
    });
  }

  /** For a version that a user typed. If `error` says that it is missing, the result names those that exist. */
  async explainMissing(reference: Reference, error: unknown): Promise<unknown> {
    if (!hasStatus(error, 404)) return error;
    if (hasStatus(error.cause, 404) && error.cause.ociCodes.includes("NAME_UNKNOWN")) return error;
    const versions = await this.#versionsOf(reference.repository).catch((): string[] => []);
    if (versions.length === 0 || versions.includes(reference.version)) return error;
    const name = formatReference({ ...reference, host: this.host });
    return new RegistryError("FORKD_NO_SUCH_TAG", `${name} does not exist (only ${listSome(versions)})`, {
      hint: `Name one of those, as in ${formatReference({ ...reference, version: versions[0] as string })}.`,
      status: 404,
      cause: error,
    });
  }

  /** From the first page of its tags, without those under which signatures are kept. One attempt. */
  async #versionsOf(repository: string): Promise<string[]> {
    const url = this.transport.url(`v2/${repository}/tags/list`);
    const reply = await this.transport.send({ method: "GET", url, scopes: [pullScope(repository)] });
    const { tags } = (await reply.json(MAX_TAG_LIST_BYTES)) as { tags: unknown[] };
    return tags
      .filter(
        (tag): tag is string => typeof tag === "string" && isVersionTag(tag) && !tag.startsWith("sha256-"),
      )
      .sort(highestFirst);
  }

  /** The digest that a tag names, if the registry tells it in answer to HEAD. `getManifest` explains a refusal. */
  async resolveTag(repository: string, tag: string): Promise<Digest | undefined> {
    try {
      const reply = await this.transport.call({
        method: "HEAD",
        url: this.transport.url(`v2/${repository}/manifests/${tag}`),
        headers: { accept: MANIFEST_TYPES.join(", ") },
        scopes: [pullScope(repository)],
      });
      const digest = reply.header("docker-content-digest");
      return isDigest(digest) ? digest : undefined;
    } catch (error) {
      if (hasStatus(error, 400, 403, 404, 405, 501)) return undefined;
      throw error;
    }
  }

  putManifest(
    repository: string,
    version: string,
    bytes: Uint8Array,
    mediaType: string,
    headers: Record<string, string> = {},
  ): Promise<Reply> {
    return this.transport.call({
      method: "PUT",
      url: this.transport.url(`v2/${repository}/manifests/${version}`),
      headers: { ...headers, "content-type": mediaType },
      body: bytes,
      scopes: [pushScope(repository)],
    });
  }

  /** Asks with the right to push, since only a push needs to know. */
  async hasBlob(repository: string, blob: BlobRef, { signal }: BlobOptions = {}): Promise<boolean> {
    const url = this.transport.url(`v2/${repository}/blobs/${blob.digest}`);
    try {
      const scopes = [pushScope(repository)];
      const reply = await this.transport.call({ method: "HEAD", url, scopes, isVerified: true, signal });
      return Number(reply.header("content-length") ?? blob.size) === blob.size;
    } catch (error) {
      // An answer to HEAD has no body. If this is a refusal, the upload will get it with its reasons.
      if (hasStatus(error, 403, 404)) return false;
      throw error;
    }
  }

  /** Makes the file at `path` hold this blob, verified, continuing from what the file holds. */
  downloadBlob(repository: string, blob: BlobRef, path: string, options?: BlobOptions): Promise<void> {
    return downloadBlob(this.transport, repository, blob, path, options);
  }

  /** Unlike the other calls, this is one attempt: only the caller can tell what a second has to ask for. */
  requestBlob(repository: string, blob: BlobRef, range: BlobRange): Promise<BlobPart> {
    return requestBlob(this.transport, repository, blob, range);
  }

  /** `source` is the blob's path, or its bytes. */
  uploadBlob(
    repository: string,
    blob: BlobRef,
    source: string | Uint8Array,
    options: UploadOptions = {},
  ): Promise<"mounted" | "uploaded"> {
    return new BlobUpload(this.transport, repository, blob, source, options).run();
  }

  /** Whether a hub could give the repository a blob that it holds elsewhere. */
  mountBlob(repository: string, blob: BlobRef): Promise<boolean> {
    return new BlobUpload(this.transport, repository, blob, new Uint8Array(), { mountFrom: [] }).mountOnly();
  }

  /** Checks that this is a registry, and that it accepts the credentials. */
  async ping(): Promise<void> {
    await this.transport.call({ method: "GET", url: this.transport.url("v2/"), scopes: [] });
  }

  /** Whether this is a forkd hub, which has a catalogue and accounts. It tells anonymous callers too. */
  async isHub(): Promise<boolean> {
    try {
      await this.ping();
    } catch (error) {
      if (!hasStatus(error, 401) || this.transport.hasCredential) throw error;
    }
    return this.transport.isHub;
  }
}

export function noSuchManifest(reference: Reference, cause: unknown): RegistryError {
  return new RegistryError(
    "FORKD_NO_SUCH_TAG",
    `${formatReference(reference)} does not exist, or you may not read it`,
    {
      hint: "Check the name and version; `forkd search` lists a hub's snapshots. If it is private, run `forkd login`.",
      status: 404,
      cause,
    },
  );
}
