import { unlink } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { blobsOf, machineLinks } from "../../schemas/manifest.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { formatReference, isLocalTag, parseReference } from "../../schemas/reference.js";
import { digestOf } from "../../schemas/sha256.js";
import { depthOf } from "../format/link-index.js";
import { loadChain, type ReadOptions } from "../read/chain.js";
import { readPages } from "../read/read-pages.js";
import { checkWorkingSet } from "../read/working-set.js";
import { parseSnapshot, type Snapshot } from "../snapshot.js";
import { handOver } from "./access.js";
import { requireBlob } from "./blobs.js";
import { syncPath, temporaryPath, writeDurably } from "./durable.js";
import { keysOf, withHolder } from "./holds.js";
import type { Layout } from "./layout.js";
import { withLock } from "./locks.js";
import {
  type Base,
  damagedTag,
  readTagFile,
  summarize,
  type TagFile,
  tagPath,
  withoutLatest,
} from "./tag-files.js";

export interface ReplaceOptions extends WorkOptions {
  replace?: boolean | undefined;
  /** @internal What the snapshot was made from. By default a tag keeps its own, while its last link stays. */
  bases?: Base[] | undefined;
}

export type SetTagOptions = ReadOptions & ReplaceOptions;

export async function getTag(layout: Layout, name: string): Promise<Snapshot | undefined> {
  return snapshotIn(await tagPath(layout, name));
}

export function snapshotIn(path: string): Snapshot | undefined {
  const tag = readTagFile(path);
  if (!tag) return undefined;
  const bytes = new Uint8Array(Buffer.from(tag.manifest, "base64"));
  if (digestOf(bytes) !== tag.digest) throw damagedTag(path);
  return parseSnapshot(bytes);
}

export async function setTag(
  layout: Layout,
  typed: string,
  given: Snapshot,
  options: SetTagOptions,
): Promise<void> {
  const name = withoutLatest(typed);
  checkTagName(name);
  // The bytes are what the tag keeps, so they are what gets checked.
  const snapshot = parseSnapshot(given.manifestBytes);
  const path = await tagPath(layout, name);
  const isSet = (): boolean => {
    let current: Snapshot | undefined;
    try {
      current = snapshotIn(path);
    } catch (error) {
      if (!options.replace) throw error;
    }
    if (current?.digest === snapshot.digest) return true;
    if (!current || options.replace) return false;
    throw new ForkdError("FORKD_TAG_EXISTS", `the tag ${name} already names another snapshot`, {
      hint: "Choose another tag, or add --force to replace it.",
    });
  };
  isSet();

  await withHolder(layout, async (holder) => {
    await holder.hold(keysOf(snapshot.links));
    const chain = await loadChain(layout, snapshot, options);
    await readPages(holder, chain, [], "Verifying", options);
    await checkWorkingSet(holder, chain, options);
    const links = machineLinks(snapshot.links).map((link) => link.id);
    const blobs = blobsOf(snapshot).map(({ digest, size }) => ({ digest, size }));
    for (const blob of blobs) {
      await options.waitForBlob?.(blob);
      requireBlob(layout, blob);
    }
    const tag: TagFile = {
      name,
      created_at_unix: Math.floor(Date.now() / 1000),
      digest: snapshot.digest,
      manifest: Buffer.from(snapshot.manifestBytes).toString("base64"),
      links,
      blobs,
      files: chain.files.map(({ name, size }) => ({ name, size })),
      chain_depth: depthOf(links.length - 1, chain.links[0]?.index.recipe ?? []),
      has_platform: snapshot.platform !== undefined,
    };
    const write = async (): Promise<void> => {
      // An earlier attempt may have renamed a blob or this tag, and then failed to flush its folder.
      await syncPath(layout.blobs);
      const old = summarize(layout, path);
      const kept = old?.links.at(-1) === links.at(-1) ? old?.bases : undefined;
      const bases = options.bases?.filter((base) => base.tag !== name) ?? kept;
      if (isSet() && isDeepStrictEqual(bases ?? [], kept ?? [])) return syncPath(layout.tags);
      await writeDurably(path, JSON.stringify({ ...tag, bases }), temporaryPath(holder.scratch));
      handOver(path, layout.access);
    };
    await withLock(layout, `tag ${name}`, write, options.signal);
  });
}

export async function removeTag(layout: Layout, name: string): Promise<boolean> {
  try {
    await unlink(await tagPath(layout, name));
  } catch (error) {
    if (hasErrno(error, "ENOENT")) return false;
    throw error;
  }
  // A tag that came back after a power cut would find its blobs pruned.
  await syncPath(layout.tags);
  return true;
}

export function checkTagName(name: string): void {
  if (isLocalTag(name)) return;
  const reference = parseReference(name);
  if (reference.host && formatReference(reference) === name) return;
  throw new ForkdError(
    "FORKD_BAD_REFERENCE",
    `${JSON.stringify(name)} is neither a tag nor a full reference`,
    {
      hint: "Use a tag such as py-numpy, or a reference with its host and version.",
    },
  );
}
