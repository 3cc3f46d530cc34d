import { resolve } from "node:path";
import type { Recipe } from "../schemas/recipe.js";
import type { WorkingSetHeader } from "./format/working-set.js";
import { type Blobs, openBlobs } from "./local/blobs.js";
import { Cache } from "./local/cache.js";
import type { CompactOptions } from "./local/compact.js";
import type { SnapshotDetail } from "./local/describe.js";
import type { ImportOptions } from "./local/import-folder.js";
import { defaultHome, openLayout } from "./local/layout.js";
import type { Lease } from "./local/lease.js";
import type { PrunedItem, PruneOptions } from "./local/prune.js";
import { listTags, summarize, type TagSummary, tagNames, tagPath } from "./local/tag-files.js";
import type { ReplaceOptions, SetTagOptions } from "./local/tags.js";
import type { Verdict, VerifyOptions } from "./local/verify.js";
import type { Snapshot } from "./snapshot.js";

/** A local store, which several processes may share. A kill leaves its old state or its new one. */
export interface Store {
  readonly home: string;
  /** @internal */
  readonly blobs: Blobs;
  /** @internal */
  readonly cache: Cache;
  lease(): Promise<Lease>;
  /** @internal Runs `work` while no other process or caller holds the lock `name`. A dead holder frees it. */
  withLock<T>(name: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** `name` is a local tag, or a reference with its host as `formatReference` writes it. */
  getTag(name: string): Promise<Snapshot | undefined>;
  /**
   * Names a snapshot, atomically and durably. First checks that every blob is present, and that each
   * link new to this store is what its index and its id claim. Without `replace`, a name that stands
   * for another snapshot is `FORKD_TAG_EXISTS`.
   */
  setTag(name: string, snapshot: Snapshot, options?: SetTagOptions): Promise<void>;
  /** Returns whether there was such a tag. Its blobs stay until `prune`. */
  removeTag(name: string): Promise<boolean>;
  /** Newest first. */
  listTags(): Promise<TagSummary[]>;
  /** @internal Quick, for hints. */
  tagNames(): string[];
  /** @internal One entry of `listTags`, for which no other tag is read. */
  summarizeTag(name: string): Promise<TagSummary | undefined>;
  describe(name: string): Promise<SnapshotDetail>;
  /** Merges links into one, without their dead pages and with all their recipes, and names the result. */
  compact(snapshot: Snapshot, options: CompactOptions): Promise<Snapshot>;
  /** Removes what no tag and no lease needs, and restored files that no lease holds. */
  prune(options?: PruneOptions): Promise<PrunedItem[]>;
  verify(names: string[], options?: VerifyOptions): Promise<Verdict[]>;
  /** Stores every file in `folder` as one link, and names the result. */
  importFolder(folder: string, options: ImportOptions): Promise<Snapshot>;
  /** Writes a snapshot's files, sparse. Without `replace`, one that exists already is an error. */
  exportFolder(
    snapshot: Snapshot,
    folder: string,
    options?: ReplaceOptions,
  ): Promise<{ name: string; size: number }[]>;
  /** The recipe of each link, root first, without that of a working set. Needs only the index blobs. */
  recipes(snapshot: Snapshot): Promise<Recipe[]>;
  /** @internal */
  workingSet(snapshot: Snapshot): Promise<WorkingSetHeader | undefined>;
}

/**
 * Opens the local store in `home`, by default `FORKD_HOME` or else `$XDG_DATA_HOME/forkd`.
 *
 *     const store = await openStore();
 *     const snapshot = await store.importFolder("./vm", { tag: "base" });
 *     await store.exportFolder(snapshot, "./copy");
 */
export async function openStore(home: string = defaultHome()): Promise<Store> {
  const layout = await openLayout(resolve(home));
  const cache = new Cache(layout);
  // Each method loads its own code, so that listing tags needs neither zod nor the addon.
  return {
    home: layout.home,
    blobs: openBlobs(layout),
    cache,
    listTags: async () => listTags(layout),
    tagNames: () => tagNames(layout),
    summarizeTag: async (name) => summarize(layout, await tagPath(layout, name)),
    lease: async () => (await import("./local/lease.js")).openLease(layout, cache),
    withLock: async (name, work, signal) =>
      (await import("./local/locks.js")).withLock(layout, `user ${name}`, work, signal),
    getTag: async (name) => (await import("./local/tags.js")).getTag(layout, name),
    setTag: (name, snapshot, options = {}) =>
      cache.withRoom(async () => (await import("./local/tags.js")).setTag(layout, name, snapshot, options)),
    removeTag: async (name) => (await import("./local/tags.js")).removeTag(layout, name),
    async recipes(snapshot) {
      const { links } = await (await import("./read/chain.js")).loadChain(layout, snapshot);
      return links.filter(({ ref }) => !ref.isWorkingSet).map(({ index }) => structuredClone(index.recipe));
    },
    workingSet: async (snapshot) =>
      snapshot.links.at(-1)?.isWorkingSet &&
      (await import("./read/working-set.js")).readWorkingSet(layout, snapshot)?.workingSet,
    describe: async (name) => (await import("./local/describe.js")).describe(layout, name),
    compact: (snapshot, options) =>
      cache.withRoom(async () => (await import("./local/compact.js")).compact(layout, snapshot, options)),
    prune: async (options = {}) => (await import("./local/prune.js")).prune(layout, options),
    verify: async (names, options = {}) => (await import("./local/verify.js")).verify(layout, names, options),
    importFolder: (folder, options) =>
      cache.withRoom(async () =>
        (await import("./local/import-folder.js")).importFolder(layout, folder, options),
      ),
    exportFolder: async (snapshot, folder, options = {}) =>
      (await import("./local/export-folder.js")).exportFolder(layout, snapshot, folder, options),
  };
}
