import { ForkdError } from "../../schemas/errors.js";
import { type FileEntry, runsOf } from "../format/link-index.js";
import { type Chain, loadChain } from "../read/chain.js";
import { readWorkingSet } from "../read/working-set.js";
import { type Snapshot, withoutWorkingSet } from "../snapshot.js";
import { addWorkingSet } from "../write/add-working-set.js";
import { mergeLinks } from "../write/merge-links.js";
import { cameEncrypted, markEncrypted } from "./came-encrypted.js";
import { keysOf, withHolder } from "./holds.js";
import type { Layout } from "./layout.js";
import { checkTagName, type ReplaceOptions, setTag } from "./tags.js";

export interface CompactOptions extends ReplaceOptions {
  tag: string;
  /** An ancestor that stays shared. By default only a root that is an untouched image does. */
  onto?: Snapshot | undefined;
}

export async function compact(
  layout: Layout,
  snapshot: Snapshot,
  options: CompactOptions,
): Promise<Snapshot> {
  checkTagName(options.tag);
  return withHolder(layout, async (holder) => {
    await holder.hold(keysOf(snapshot.links));
    const machine = withoutWorkingSet(snapshot);
    const chain = await loadChain(layout, machine);
    const kept = countKept(chain, options.onto && withoutWorkingSet(options.onto));
    const recipe = chain.links.slice(kept).flatMap(({ index }) => index.recipe);
    let result = snapshot;
    // One link has no dead pages.
    if (chain.links.length - kept > 1) {
      result = await mergeLinks(holder, machine, kept, recipe, options);
      const { workingSet, files = [] } = readWorkingSet(layout, snapshot) ?? {};
      const pages = Object.fromEntries(files.map((file) => [file.name, storedPages(file)]));
      if (workingSet) result = await addWorkingSet(holder, result, { ...workingSet, pages }, options);
    }
    if (cameEncrypted(layout.home, snapshot)) await markEncrypted(layout.home, result);
    await setTag(layout, options.tag, result, options);
    return result;
  });
}

/** How many links, from the root on, stay as they are. */
function countKept({ links }: Chain, onto: Snapshot | undefined): number {
  // An untouched image adds no depth, and every other bake of it shares that link.
  if (!onto) return links[0]?.index.recipe[0]?.kind === "image" ? 1 : 0;
  if (links[onto.links.length - 1]?.ref.id === onto.links.at(-1)?.id) return onto.links.length;
  throw new ForkdError("FORKD_BAD_INPUT", "the snapshot to compact onto is not an ancestor", {
    hint: "`forkd snapshot-info` lists a snapshot's ancestors.",
  });
}

function storedPages(file: FileEntry): number[] {
  return [...runsOf(file)].flatMap(({ kind, page, count }) =>
    kind === "inherit" ? [] : Array.from({ length: count }, (_, offset) => page + offset),
  );
}
