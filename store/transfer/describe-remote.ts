import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { callHub } from "../../registry/call-hub.js";
import { noSuchManifest, type Registry } from "../../registry/registry.js";
import { hasStatus } from "../../registry/registry-error.js";
import type { RegistryOptions } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { digestHex } from "../../schemas/digest.js";
import { snapshotInfoSchema } from "../../schemas/hub-api/snapshots.js";
import { type BlobRef, blobsOf, bytesBeforeStart, type LinkRef } from "../../schemas/manifest.js";
import { type IndexSummary, summariseIndex } from "../../schemas/platform-index.js";
import { formatReference, type Reference } from "../../schemas/reference.js";
import { readChain } from "../format/read-chain.js";
import { describeLinks, type SnapshotDetail } from "../local/describe.js";
import { openLayout } from "../local/layout.js";
import { withReader } from "../local/reader.js";
import type { Store } from "../open-store.js";
import { parseSnapshot } from "../snapshot.js";
import { checkPlatformChoice, chooseEntry, chooseManifest, type PlatformChoice } from "./choose-platform.js";
import { totalSize } from "./tally.js";

type Facts = Pick<SnapshotDetail, "digest" | "platform" | "links" | "warning" | "start_bytes"> & {
  created_at_unix?: number;
  /** The platform index that it was chosen from. */
  index?: IndexSummary | undefined;
};

/** `links` leaves out a working set, which a pull downloads too. */
type Found = Facts & { workingSetBytes: number };

/** The fields of a local snapshot's description that a registry can tell, and what a pull would cost. */
export type RemoteDetail = Facts &
  Pick<
    SnapshotDetail,
    "tag" | "status" | "bootable" | "chain_depth" | "files" | "own_bytes" | "stored_bytes"
  > & {
    remote: true;
    /** Of the links that no local tag holds. */
    download_bytes: number;
  };

/** Asks a hub's catalogue, or reads the link indexes from another registry. No page of data is fetched. */
export function describeRemote(
  store: Store,
  reference: Reference,
  options: RegistryOptions & PlatformChoice,
): Promise<RemoteDetail> {
  return withRegistry(reference, options, async (registry) => {
    const { workingSetBytes, ...facts } =
      ((await registry.isHub()) && (await askCatalogue(registry, reference, options))) ||
      (await readIndexes(store, registry, reference, options));
    const tag = formatReference({ ...reference, host: registry.host });
    checkPlatformChoice(tag, facts, options);
    const { links } = facts;
    const head = links.at(-1);
    const ready = (await store.listTags()).filter(({ status }) => status === "ready");
    const held = new Set(ready.flatMap((tag) => tag.links));
    const isHeld = ready.some(({ digest }) => digest === facts.digest);
    const bytesOf = (some: typeof links): number => some.reduce((sum, link) => sum + link.stored_bytes, 0);
    return {
      tag,
      remote: true,
      status: facts.warning ? "failed" : "ready",
      bootable: facts.platform !== null && !facts.warning,
      chain_depth: head?.depth ?? 0,
      files: head?.files.map(({ name, size }) => ({ name, size })) ?? [],
      own_bytes: head?.stored_bytes ?? 0,
      stored_bytes: bytesOf(links) + workingSetBytes,
      download_bytes: bytesOf(links.filter((link) => !held.has(link.id))) + (isHeld ? 0 : workingSetBytes),
      ...facts,
    };
  });
}

/** Undefined for what is there but is no plain snapshot. Its manifest then tells what it is. */
async function askCatalogue(
  registry: Registry,
  reference: Reference,
  choice: PlatformChoice,
): Promise<Found | undefined> {
  const remote = { ...reference, host: registry.host };
  const ask = (version: string) => {
    const path = `repositories/${reference.repository}/-/snapshots/${version}`;
    return callHub(registry, { method: "GET", path, answer: snapshotInfoSchema }).catch(async (error) => {
      if (!hasStatus(error, 404)) throw error;
      if (!error.ociCodes.includes("NOT_FOUND"))
        throw await registry.explainMissing(reference, noSuchManifest(remote, error));
      return undefined;
    });
  };
  let info = await ask(reference.version);
  const index = info?.index;
  const chosen = index && (await chooseEntry(formatReference(remote), index.platforms, choice));
  if (chosen && chosen.digest !== info?.digest) info = await ask(chosen.digest);
  if (!info) return undefined;
  return {
    digest: info.digest,
    index,
    created_at_unix: Math.floor(Date.parse(info.pushed_at) / 1000),
    warning: info.damaged ? "the hub has lost one of its blobs; pushing it again repairs that" : undefined,
    platform: info.platform,
    start_bytes: info.start_bytes ?? null,
    workingSetBytes: info.start_bytes ? (info.links.at(-1)?.remaining_bytes ?? 0) : 0,
    links: info.links.map(({ id, depth, tags, own_bytes, recipe, files }) => ({
      id,
      depth,
      tags: tags.map(({ repository, tag, digest }) =>
        formatReference({ host: undefined, repository, version: tag ?? digest }),
      ),
      stored_bytes: own_bytes,
      recipe,
      files,
    })),
  };
}

async function readIndexes(
  store: Store,
  registry: Registry,
  reference: Reference,
  choice: PlatformChoice,
): Promise<Found> {
  const { bytes, index } = await chooseManifest(registry, reference, choice);
  const snapshot = parseSnapshot(bytes);
  const indexes = await withReader(await openLayout(store.home), ({ scratch }) =>
    readChain(snapshot, async (blob: BlobRef) => {
      const path = join(scratch, digestHex(blob.digest));
      await registry.downloadBlob(reference.repository, blob, path);
      return readFile(path);
    }),
  );
  const links = indexes.map((index, at) => ({ index, ref: snapshot.links[at] as LinkRef }));
  return {
    digest: snapshot.digest,
    index: index && summariseIndex(index),
    platform: snapshot.platform ?? null,
    start_bytes: bytesBeforeStart(snapshot),
    workingSetBytes: totalSize(blobsOf({ links: snapshot.links.filter((link) => link.isWorkingSet) })),
    links: describeLinks(links, new Map()),
  };
}
