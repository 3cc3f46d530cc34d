import type { RemoveRequest, RemoveResult } from "../../schemas/daemon-api.js";
import { asForkdError, ForkdError } from "../../schemas/errors.js";
import { parseHubUrl } from "../../schemas/hub-url.js";
import { isStateTag } from "../../schemas/state-tags.js";
import { isTagPattern, matchesTagPattern } from "../../schemas/tag-pattern.js";
import type { TagSummary } from "../local/tag-files.js";
import type { Store } from "../open-store.js";
import type { Snapshot } from "../snapshot.js";
import { candidateNames, noSuchTag } from "./find-tag.js";

interface RemoveOptions extends RemoveRequest {
  hub?: string | undefined;
  /** Throws to keep a tag. */
  check?: (tag: string) => void;
}

/** Removes tags, and the data that only they used. One that is refused does not stop the others. */
export async function removeTags(store: Store, options: RemoveOptions): Promise<RemoveResult> {
  const tags = await store.listTags();
  const names = new Set<string>();
  const failed: RemoveResult["failed"] = [];
  const stored = tags.map(({ tag }) => tag);
  for (const typed of expandPatterns(options.tags, stored, options.hub)) {
    try {
      const selected = select(store, tags, typed, options);
      for (const name of selected) options.check?.(name);
      for (const name of selected) names.add(name);
    } catch (error) {
      if (!(error instanceof ForkdError)) throw error;
      failed.push({ tag: typed, code: error.code, message: error.message, hint: error.hint });
    }
  }
  const only: Snapshot[] = [];
  for (const name of names) {
    // A damaged tag can be removed too; `forkd prune` then finds its blobs.
    const snapshot = await store.getTag(name).catch(() => undefined);
    if (snapshot) only.push(snapshot);
    await store.removeTag(name);
  }
  const result = { removed: [...names], failed, freed_bytes: 0 };
  try {
    if (only.length > 0)
      for (const { bytes } of await store.prune({ only, keepRestored: true })) result.freed_bytes += bytes;
    return result;
  } catch (error) {
    const known = asForkdError(error);
    if (!known) throw error;
    return { ...result, warning: `No space was freed: ${known.message}` };
  }
}

/** Puts the names that a pattern matches in its place, if there are any. None matches a paused sandbox's state. */
export function expandPatterns(typed: string[], stored: string[], hub: string | undefined): string[] {
  return typed.flatMap((each) => {
    if (!isTagPattern(each)) return each;
    const { host } = parseHubUrl(hub);
    const matches = stored.filter((tag) => !isStateTag(tag) && matchesTagPattern(tag, each, host));
    return matches.length > 0 ? matches : each;
  });
}

/** Descendants come first. */
function select(
  store: Store,
  tags: TagSummary[],
  typed: string,
  { cascade, force, hub }: RemoveOptions,
): string[] {
  const named = (name: string): TagSummary | undefined => tags.find(({ tag }) => tag === name);
  if (isTagPattern(typed)) {
    throw new ForkdError("FORKD_NO_SUCH_TAG", `no tag in ${store.home} matches ${typed}`, {
      hint: "List the tags with `forkd images`.",
    });
  }
  const candidates = named(typed) ? [typed] : [...candidateNames(typed, hub)];
  // To release 1.0.0, `small:latest` was only the copy that it had fetched. Its scripts must not remove `small`.
  if (typed.trim().endsWith(":latest")) candidates.reverse();
  const target = candidates.map(named).find(Boolean);
  if (!target) throw noSuchTag(store, typed, hub);
  if (isStateTag(target.tag) && !force) {
    throw new ForkdError("FORKD_IN_USE", `${target.tag} holds the state of a workspace or a paused sandbox`, {
      hint: "`forkd workspace delete` or `forkd kill` removes it with its sandbox. --force removes only the tag.",
    });
  }
  const head = target.links.at(-1);
  const descendants =
    cascade && head
      ? tags.filter(({ tag, links }) => links.slice(0, -1).includes(head) && !isStateTag(tag))
      : [];
  return [...descendants.sort((a, b) => b.links.length - a.links.length), target].map(({ tag }) => tag);
}
