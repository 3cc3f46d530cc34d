import type { Digest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { type BlobRef, blobsOf, bytesBeforeStart, machineLinks } from "../../schemas/manifest.js";
import type { Platform } from "../../schemas/platform.js";
import type { Recipe } from "../../schemas/recipe.js";
import { countPages, depthOf, type PageKind } from "../format/link-index.js";
import { type ChainLink, loadChain } from "../read/chain.js";
import type { Layout } from "./layout.js";
import { listTags, type TagSummary, withoutLatest } from "./tag-files.js";
import { getTag } from "./tags.js";

export interface LinkDetail {
  id: Digest;
  depth: number;
  /** The local tags whose head this link is. */
  tags: string[];
  stored_bytes: number;
  recipe: Recipe;
  files: { name: string; size: number; pages: Record<PageKind, number> }[];
}

/** Has every field of forkd 0.5's object of this name. */
export interface SnapshotDetail extends Omit<TagSummary, "links" | "blobs"> {
  digest: Digest;
  /** The store's folder: a tag has none of its own. */
  dir: string;
  memory_logical_bytes: number;
  /** The head link's memory blobs. */
  memory_physical_bytes: number;
  vmstate_bytes: number;
  /** The head link's blobs. */
  own_bytes: number;
  /** The whole chain's blobs. */
  stored_bytes: number;
  /** What a lazy fork fetches before its guests start. Null without a working set. */
  start_bytes: number | null;
  /** The nearest tagged ancestor, and its link id. */
  parent_tag?: string;
  parent_content_hash?: Digest;
  /** Tagged ancestors, root first. */
  ancestors: string[];
  /** The tags whose nearest tagged ancestor this is, sorted. */
  dependents: string[];
  platform: Platform | null;
  /** Root first. Empty if an index cannot be read, which `warning` explains. */
  links: LinkDetail[];
}

export async function describe(layout: Layout, typed: string): Promise<SnapshotDetail> {
  const name = withoutLatest(typed);
  const snapshot = await getTag(layout, name);
  const tags = listTags(layout).sort((a, b) => (a.tag < b.tag ? -1 : 1));
  const summary = tags.find(({ tag }) => tag === name);
  if (!snapshot || !summary) {
    throw new ForkdError("FORKD_NO_SUCH_TAG", `there is no tag ${name} in ${layout.home}`, {
      hint: "List the tags with `forkd images`.",
    });
  }
  const namesByHead = new Map<Digest | undefined, string[]>();
  for (const { tag, links } of tags)
    namesByHead.set(links.at(-1), [...(namesByHead.get(links.at(-1)) ?? []), tag]);
  const taggedAncestors = (links: Digest[]): Digest[] =>
    links.slice(0, -1).filter((id) => namesByHead.has(id));

  const { links, blobs, bases, ...facts } = summary;
  const ancestors = taggedAncestors(links).map((id) => namesByHead.get(id)?.[0] as string);
  const head = machineLinks(snapshot.links).slice(-1);
  const sizeOf = (file: string): number => summary.files.find(({ name }) => name === file)?.size ?? 0;
  const detail: SnapshotDetail = {
    ...facts,
    digest: snapshot.digest,
    dir: layout.root,
    memory_logical_bytes: sizeOf("memory.bin"),
    memory_physical_bytes: total(head.flatMap((link) => link.data).filter((blob) => blob.group === "memory")),
    vmstate_bytes: sizeOf("vmstate"),
    own_bytes: total(blobsOf({ links: head })),
    stored_bytes: total(blobs),
    start_bytes: bytesBeforeStart(snapshot),
    parent_tag: ancestors.at(-1),
    parent_content_hash: taggedAncestors(links).at(-1),
    ancestors,
    dependents: tags
      .filter((other) => taggedAncestors(other.links).at(-1) === links.at(-1))
      .map(({ tag }) => tag),
    platform: snapshot.platform ?? null,
    links: [],
  };
  try {
    return { ...detail, links: describeLinks((await loadChain(layout, snapshot)).links, namesByHead) };
  } catch (error) {
    if (!(error instanceof ForkdError)) throw error;
    return { ...detail, status: "failed", bootable: false, warning: error.message };
  }
}

/** @internal */
export function describeLinks(
  links: Pick<ChainLink, "ref" | "index">[],
  namesByHead: Map<Digest | undefined, string[]>,
): LinkDetail[] {
  return links
    .filter(({ ref }) => !ref.isWorkingSet)
    .map(({ ref, index }, position) => ({
      id: ref.id,
      depth: depthOf(position, links[0]?.index.recipe ?? []),
      tags: namesByHead.get(ref.id) ?? [],
      stored_bytes: total(blobsOf({ links: [ref] })),
      recipe: index.recipe,
      files: index.files.map((file) => ({ name: file.name, size: file.size, pages: countPages(file) })),
    }));
}

function total(blobs: BlobRef[]): number {
  return blobs.reduce((sum, blob) => sum + blob.size, 0);
}
