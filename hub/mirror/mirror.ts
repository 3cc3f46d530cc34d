import { setMaxListeners } from "node:events";
import { hasStatus } from "../../registry/registry-error.js";
import { type Digest, digestHex, isDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import type { BlobRef } from "../../schemas/manifest.js";
import { HttpError } from "../../server/errors.js";
import { Outage } from "../../server/outage.js";
import { type Caller, requireRead } from "../accounts/access.js";
import { flag } from "../db/tables.js";
import { hubError } from "../errors.js";
import type { Hub } from "../hub.js";
import { checkRepositoryName, unknownVersion } from "../names.js";
import { inspectManifest } from "../registry/inspect-manifest.js";
import { isAttachmentTag } from "../registry/tags.js";
import { type Copier, copyReferrers, copyVersion, findHeld } from "./copy-manifests.js";
import { Eviction } from "./eviction.js";
import { Fills } from "./fills.js";
import type { MirrorApi, UpstreamBlob } from "./mirror-api.js";
import { findMirrored, shareMirrored } from "./rows.js";
import type { MirrorSettings } from "./settings.js";
import { Upstream } from "./upstream.js";

/** How long a client waits for a check, before it gets what the mirror holds. The check then goes on alone. */
const TIMEOUT_MS = { again: 3000, first: 20_000 };
/** After a check has failed or timed out, no client waits for one for this long. */
const DOWN_MS = 10_000;

type Due = keyof typeof TIMEOUT_MS;

/** A cache of one upstream registry, under one namespace. */
export class Mirror implements MirrorApi {
  readonly #hub: Hub;
  readonly #settings: MirrorSettings;
  readonly #copier: Copier;
  readonly #eviction: Eviction;
  readonly #stop = new AbortController();
  readonly #checks = new Map<string, Promise<unknown>>();
  #downUntil = 0;

  /** `folder` takes the blobs that are on their way. */
  constructor(hub: Hub, settings: MirrorSettings, folder: string) {
    const { signal } = this.#stop;
    setMaxListeners(0, signal);
    const upstream = new Upstream(settings, signal);
    const eviction = new Eviction(hub, settings);
    const fills = new Fills({ hub, upstream, folder, signal, onStored: () => eviction.grew() });
    this.#hub = hub;
    this.#settings = settings;
    this.#copier = { hub, upstream, fills };
    this.#eviction = eviction;
    // The size may be less than at the last start.
    eviction.grew();
  }

  async refreshManifest(caller: Caller, repository: string, version: string): Promise<void> {
    this.#admit(caller, repository);
    // The registry client knows a manifest only by its SHA-256.
    if (version.startsWith("sha512:")) return;
    const held = await findHeld(this.#hub.db.read, repository, version);
    if (held) this.#eviction.used(repository, held.digest);
    if (held && (isDigest(version) || held.is_immutable)) return;
    const due = await this.#checkDue(repository, version, held?.digest);
    if (!due) return;
    const check = this.#checkVersion(repository, version);
    // Clients look for a signature's tag on every pull, and most find none.
    if (held || isAttachmentTag(version)) return void (await this.#ifInTime(check, held ? "again" : due));
    const digest = await check.catch((error) => this.#blame(error, repository));
    if (!digest) throw unknownVersion(repository, version);
  }

  async refreshReferrers(caller: Caller, repository: string, subject: Digest): Promise<void> {
    this.#admit(caller, repository);
    const due = await this.#checkDue(repository, subject);
    if (due) await this.#ifInTime(this.#checkReferrers(repository, subject), due);
  }

  async findUpstreamBlob(
    caller: Caller,
    repository: string,
    digest: Digest,
  ): Promise<UpstreamBlob | undefined> {
    const blob = await this.#findMissing(caller, repository, digest);
    const { fills } = this.#copier;
    return (
      blob && {
        ...blob,
        open: async (range) =>
          fills.open(repository, blob, range).catch((error) => this.#blame(error, repository)),
      }
    );
  }

  async storeBlob(caller: Caller, repository: string, digest: Digest): Promise<void> {
    const blob = await this.#findMissing(caller, repository, digest);
    if (blob)
      await this.#copier.fills.store(repository, blob).catch((error) => this.#blame(error, repository));
  }

  async listTags(
    caller: Caller,
    repository: string,
    last: string,
    count: number,
  ): Promise<string[] | undefined> {
    this.#admit(caller, repository);
    return this.#ifInTime(this.#copier.upstream.tags(repository, last, count), "again");
  }

  async close(): Promise<void> {
    this.#stop.abort(hubError("UNAVAILABLE", "the hub is stopping"));
    await Promise.allSettled([...this.#checks.values(), this.#copier.fills.settle()]);
    await this.#eviction.flush();
    await this.#copier.upstream.close();
  }

  #admit(caller: Caller, repository: string): void {
    checkRepositoryName(repository);
    const { name, isPublic } = this.#settings;
    requireRead(caller, repository, repository === name ? undefined : { is_public: flag(isPublic) });
  }

  /** Undefined if the repository holds the blob, or could take it from another of the mirror. */
  async #findMissing(caller: Caller, repository: string, digest: Digest): Promise<BlobRef | undefined> {
    this.#admit(caller, repository);
    const { read } = this.#hub.db;
    if ((await findMirrored(read, repository, digest))?.repository === repository)
      return void this.#eviction.used(repository, digest);
    // A digest alone must not lead a token that is confined to one repository to another's blob.
    const size =
      (await this.#namedSize(repository, digest)) ?? (await this.#upstreamSize(repository, digest));
    return (await shareMirrored(this.#hub, repository, digest)) ? undefined : { digest, size };
  }

  async #namedSize(repository: string, digest: Digest): Promise<number | undefined> {
    const { read } = this.#hub.db;
    const naming = read
      .selectFrom("manifest_blobs")
      .select("manifest")
      .where((eb) => eb.and({ repository, digest }))
      .limit(1);
    const manifest = await read
      .selectFrom("manifests")
      .select(["content", "media_type"])
      .where("repository", "=", repository)
      .where("digest", "in", naming)
      .executeTakeFirst();
    const blobs = manifest ? inspectManifest(manifest.content, manifest.media_type).blobs : [];
    return blobs.find((blob) => blob.digest === digest)?.size;
  }

  async #upstreamSize(repository: string, digest: Digest): Promise<number> {
    const asked = this.#copier.upstream.blobSize(repository, digest);
    const size = await asked.catch((error) => this.#blame(error, repository));
    if (size !== undefined) return size;
    throw hubError("BLOB_UNKNOWN", `${repository} has no blob ${digest}`);
  }

  /** `name` is a tag, or the digest of a subject. `digest` is what the mirror has under that tag. */
  async #checkDue(repository: string, name: string, digest: Digest | null = null): Promise<Due | undefined> {
    const check = await this.#hub.db.read
      .selectFrom("mirror_checks")
      .select(["digest", "checked_at"])
      .where((eb) => eb.and({ repository, name }))
      .executeTakeFirst();
    if (check?.digest !== digest) return "first";
    return Date.now() - check.checked_at < this.#settings.ttlMs ? undefined : "again";
  }

  #checkVersion(repository: string, version: string): Promise<Digest | undefined> {
    return this.#shared(`${repository}:${version}`, async () => {
      const digest = await copyVersion(this.#copier, repository, version);
      if (digest && !isAttachmentTag(version)) {
        // Nobody waits for these, but they are then here when upstream is not.
        this.#checkReferrers(repository, digest);
        this.#checkVersion(repository, `sha256-${digestHex(digest)}.sig`);
      }
      return digest;
    });
  }

  #checkReferrers(repository: string, subject: Digest): Promise<void> {
    return this.#shared(`${repository}@${subject}`, () => copyReferrers(this.#copier, repository, subject));
  }

  /** All who ask while a check runs get its result. */
  #shared<T>(key: string, run: () => Promise<T>): Promise<T> {
    const running = this.#checks.get(key);
    if (running) return running as Promise<T>;
    const { signal } = this.#stop;
    const check = signal.aborted ? Promise.reject(signal.reason) : run();
    this.#checks.set(key, check);
    const onDone = (): void => {
      this.#downUntil = 0;
      this.#eviction.grew();
    };
    const onFailed = (error: Error): void => {
      if (!signal.aborted)
        this.#hub.log.warn({ cause: error.message, check: key }, "a mirror's check failed");
    };
    check.then(onDone, onFailed).finally(() => this.#checks.delete(key));
    return check;
  }

  /** Undefined if upstream fails, is slow, or has just been either. */
  async #ifInTime<T>(check: Promise<T>, due: Due): Promise<T | undefined> {
    const giveUp = (): undefined => {
      this.#downUntil = performance.now() + DOWN_MS;
    };
    // An answer about one repository, even a refusal, says nothing against upstream as a whole.
    const answered = check.catch((error) => (isOutage(error) ? giveUp() : undefined));
    if (performance.now() < this.#downUntil) return undefined;
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<undefined>((resolve) => {
      timer = setTimeout(() => resolve(giveUp()), TIMEOUT_MS[due]);
    });
    return Promise.race([answered, late]).finally(() => clearTimeout(timer));
  }

  /** Turns upstream's failure into the mirror's answer. A 401 must not pass, or the client would blame its token. */
  #blame(error: unknown, repository: string): never {
    if (!(error instanceof ForkdError) || error instanceof Outage) throw error;
    const isRefusal = error instanceof HttpError && error.reason === "MANIFEST_INVALID";
    if (error instanceof HttpError && !isRefusal) throw error;
    const upstream = `the upstream of the mirror ${this.#settings.name}`;
    if (hasStatus(error, 401, 403, 404) || error.code === "FORKD_MISSING_BLOB") {
      throw hubError(
        "NAME_UNKNOWN",
        `${upstream} lacks this of ${repository}, or does not let the mirror read it`,
        {
          hint: "If it is private there, ask this hub's operator to check the mirror's token.",
          cause: error,
        },
      );
    }
    const what = isOutage(error) ? "is unavailable" : "sent what the mirror cannot take";
    throw hubError("UNAVAILABLE", `${upstream} ${what}: ${error.message}`, {
      // Clients retry a 503, and give up on a 424.
      status: isOutage(error) ? 503 : 424,
      hint: "Until upstream is fixed, the mirror serves only what it holds.",
      headers: isOutage(error) ? { "retry-after": "1" } : {},
      cause: error,
    });
  }
}

function isOutage(error: unknown): boolean {
  return (
    error instanceof ForkdError && ["FORKD_HUB_UNREACHABLE", "FORKD_TRANSFER_FAILED"].includes(error.code)
  );
}
