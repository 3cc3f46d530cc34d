import type { Inventory } from "../../schemas/daemon-api.js";
import { totalBytes } from "../local/cache-entries.js";
import type { Base, TagSummary } from "../local/tag-files.js";
import type { Store } from "../open-store.js";

/** All that `forkd images` shows. */
export async function inventoryOf(store: Store): Promise<Inventory> {
  const entries = store.cache.entries();
  const cached = new Map(entries.map(({ key, bytes }) => [`sha256:${key}`, bytes]));
  const stored = await store.listTags();
  const rebuiltBasesOf = rebuiltBasesAmong(stored);
  const tags = stored.map(({ bases, ...tag }) => ({
    ...tag,
    rebuilt_bases: rebuiltBasesOf(bases),
    cached_bytes: tag.links.reduce((sum, id) => sum + (cached.get(id) ?? 0), 0),
  }));
  return { tags, cached_bytes: totalBytes(entries), partial_bytes: store.blobs.partialBytes() };
}

/** Picks the bases that now name another snapshot. One that was removed is not among them. */
function rebuiltBasesAmong(tags: TagSummary[]): (bases: Base[] | undefined) => string[] {
  const heads = new Map(tags.map(({ tag, links }) => [tag, links.at(-1)]));
  return (bases = []) =>
    bases.filter(({ tag, link }) => (heads.get(tag) ?? link) !== link).map(({ tag }) => tag);
}
