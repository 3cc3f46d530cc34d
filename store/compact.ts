import { join } from "node:path";
import { ForkdError } from "../schemas/errors.js";
import { encodeManifest } from "../schemas/manifest.js";
import { keysOf, withHolder } from "./holds.js";
import type { Layout } from "./layout.js";
import { type Chain, loadChain } from "./read/chain.js";
import { flatOutputs, writeFiles } from "./read/write-files.js";
import { parseSnapshot } from "./snapshot.js";
import { checkTagName, setTag } from "./tags.js";
import type { CompactOptions, FileSource, Snapshot } from "./types.js";
import { addLink } from "./write/add-link.js";

export async function compact(
  layout: Layout,
  snapshot: Snapshot,
  options: CompactOptions,
): Promise<Snapshot> {
  checkTagName(options.tag);
  return withHolder(layout, async (holder) => {
    await holder.hold(keysOf(snapshot.links));
    const chain = await loadChain(layout, snapshot);
    const kept = countKept(chain, options.onto);
    let result = snapshot;
    // One link has no dead pages.
    if (chain.links.length - kept > 1) {
      const outputs = flatOutputs(chain, (name) => join(holder.scratch, name));
      await writeFiles(holder, chain, { folder: holder.scratch, outputs, label: "Merging" }, options);
      const { platform } = snapshot;
      const links = snapshot.links.slice(0, kept);
      const merged = {
        parent: kept > 0 ? parseSnapshot(encodeManifest({ links, platform })) : undefined,
        files: Object.fromEntries(
          outputs.map(({ name, path }): [string, FileSource] => [name, { kind: "full", path }]),
        ),
        recipe: chain.links.slice(kept).flatMap(({ index }) => index.recipe),
        platform,
      };
      result = await addLink(holder, merged, options);
    }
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
