import { existsSync } from "node:fs";
import { mkdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { rebootTag } from "../../runtime/find/find-runnable.js";
import { parseHubUrl, storeName } from "../../schemas/hub-url.js";
import type { BlobRef } from "../../schemas/manifest.js";
import { sha256 } from "../../schemas/sha256.js";
import { entriesOf } from "../../store/local/layout.js";
import type { Store } from "../../store/open-store.js";
import { totalSize } from "../../store/transfer/tally.js";
import { OPERATOR, type SandboxRecord } from "../records/record.js";

const KEEP_UNUSED_MS = 7 * 86_400_000;

/**
 * The snapshots that the store holds only because users have forked them. The hub has each, so they are a cache.
 * A file in the daemon's folder names each, and has the time of its last use.
 */
export class FetchedSnapshots {
  readonly #store: Store;
  readonly #hub: string | undefined;
  readonly #folder: string;
  readonly #liveRecords: () => SandboxRecord[];
  readonly #inTurn = pLimit(1);

  constructor(store: Store, hub: string | undefined, liveRecords: () => SandboxRecord[]) {
    this.#store = store;
    this.#hub = hub;
    this.#folder = join(store.home, "daemon/fetched");
    this.#liveRecords = liveRecords;
  }

  /** Before it is fetched. One that the operator has pulled stays the operator's. */
  noteUse(reference: string): Promise<void> {
    const name = this.#nameOf(reference);
    const path = join(this.#folder, sha256(name).toString("hex"));
    return this.#inTurn(async () => {
      if (!existsSync(path) && (await this.#store.summarizeTag(name))) return;
      await mkdir(this.#folder, { recursive: true, mode: 0o700 });
      // Not truncated, so that a full disk takes it.
      await writeFile(path, name, { flag: existsSync(path) ? "r+" : "w" });
    });
  }

  /** Untags those that no sandbox runs, if they are old or past `maxBytes`. Resolves to whether there were any. */
  async evict({ maxBytes = Infinity }: { maxBytes?: number | undefined }): Promise<boolean> {
    for (const reference of this.#inUse()) await this.noteUse(reference).catch(() => {});
    const [sizes, entries] = [new Map<string, BlobRef>(), await this.#list()];
    let hasEvicted = false;
    for (const { path, name, usedAtMs } of entries) {
      const tags = [name, rebootTag(name)];
      for (const tag of tags)
        for (const blob of (await this.#store.summarizeTag(tag))?.blobs ?? []) sizes.set(blob.digest, blob);
      const isDue = Date.now() - usedAtMs > KEEP_UNUSED_MS || totalSize([...sizes.values()]) > maxBytes;
      if (!isDue || this.#inUse().some((reference) => this.#nameOf(reference) === name)) continue;
      await this.#inTurn(async () => {
        for (const tag of tags) await this.#store.removeTag(tag);
        await rm(path, { force: true });
      });
      hasEvicted = true;
    }
    return hasEvicted;
  }

  /** The last used first. */
  async #list(): Promise<{ path: string; name: string; usedAtMs: number }[]> {
    const entries = [];
    for (const path of entriesOf(this.#folder).map((entry) => join(this.#folder, entry)))
      entries.push({ path, name: await readFile(path, "utf8"), usedAtMs: (await stat(path)).mtimeMs });
    return entries.sort((a, b) => b.usedAtMs - a.usedAtMs);
  }

  /** One that has been paused has a tag of its own, or lies in the fleet's repository. */
  #inUse(): string[] {
    const users = this.#liveRecords().filter(({ owner, state }) => owner !== OPERATOR && state !== "paused");
    return [...new Set(users.map((record) => record.workspace?.source_snapshot_tag ?? record.snapshot_tag))];
  }

  #nameOf(reference: string): string {
    return storeName(reference, parseHubUrl(this.#hub));
  }
}
