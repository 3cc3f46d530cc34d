// Which tags a snapshot was made from, so that `forkd images` can tell when one of them has moved on.
import type { Base } from "../local/tag-files.js";
import type { Store } from "../open-store.js";
import { candidateNames } from "./find-tag.js";

/** The bases of a snapshot that is made, now, from the tag or reference that was typed. */
export async function basesOver(store: Store, typed: string, hub: string | undefined): Promise<Base[]> {
  for (const name of candidateNames(typed, hub)) {
    const { links = [], bases = [] } = (await store.summarizeTag(name)) ?? {};
    const link = links.at(-1);
    if (link) return [...bases, { tag: name, link }];
  }
  return [];
}
