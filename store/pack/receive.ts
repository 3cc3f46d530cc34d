import { readFile } from "node:fs/promises";
import { type Digest, digestHex, shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import {
  type BlobRef,
  blobsOf,
  EMPTY_CONFIG,
  encodeManifest,
  type LinkRef,
  MAX_MANIFEST_BYTES,
} from "../../schemas/manifest.js";
import { PAGE_BYTES } from "../format/link-index.js";
import { readChain } from "../format/read-chain.js";
import { blobMemberName, packedBlobs } from "../format/write-pack.js";
import { inParallel } from "../in-parallel.js";
import { checkSpace } from "../local/durable.js";
import type { Lease } from "../local/lease.js";
import type { Store } from "../open-store.js";
import { parseSnapshot, type Snapshot } from "../snapshot.js";
import { PACK_ERRORS } from "./errors.js";
import { type CurrentManifest, invalidManifest } from "./pack-manifest.js";
import { type Arrived, type Receiver, requireFile, wrongSize } from "./read-pack.js";

/** The OCI layout's own files are for other tools. */
const LAYOUT_FILES = ["oci-layout", "index.json", blobMemberName(EMPTY_CONFIG.digest)];

interface ReceiveJob {
  store: Store;
  lease: Lease;
  arrived: Arrived;
  /** Sees the snapshot before any of it is stored, and throws to refuse it. */
  accept(snapshot: Snapshot): Promise<void>;
}

/** Takes in a pack of our own format. Setting the tag then checks each link against its id. */
export function receive(manifest: CurrentManifest, job: ReceiveJob): Receiver {
  const { store, lease, arrived } = job;
  const { label, files } = arrived;
  const manifestName = blobMemberName(manifest.manifest);
  const omitted = manifest.needs.length;
  let plan: { snapshot: Snapshot; blobs: Map<string, BlobRef> } | undefined;

  const checkManifestSize = (size: number): void => {
    if (size > MAX_MANIFEST_BYTES)
      throw PACK_ERRORS.overLimit(
        `the snapshot's manifest in ${label} has more than ${MAX_MANIFEST_BYTES} bytes`,
      );
  };
  const makePlan = async (): Promise<NonNullable<typeof plan>> => {
    const file = requireFile(arrived, manifestName, digestHex(manifest.manifest));
    checkManifestSize(file.size);
    const sent = parseSnapshot(new Uint8Array(await readFile(file.path)));
    if (manifest.needs.some((id, position) => id !== sent.links[position]?.id))
      throw invalidManifest(label, "the links that it needs are not the first of its snapshot");
    const snapshot = await overLocalLinks(job, sent, omitted);
    await job.accept(snapshot);
    await lease.hold(snapshot);
    const blobs = packedBlobs({ manifestBytes: sent.manifestBytes, omitted });
    const toCome = blobs.reduce(
      (sum, blob) => sum + (files.has(blobMemberName(blob.digest)) ? 0 : blob.size),
      0,
    );
    arrived.allowances.written.expect(toCome);
    await store.cache.makeRoom(toCome);
    checkSpace(arrived.folder, toCome);
    return { snapshot, blobs: new Map(blobs.map((blob) => [blobMemberName(blob.digest), blob])) };
  };

  return {
    wants(name, size) {
      if (name === manifestName || LAYOUT_FILES.includes(name)) {
        checkManifestSize(size);
        return true;
      }
      if (!plan) return name.startsWith("blobs/sha256/");
      const blob = plan.blobs.get(name);
      if (blob && blob.size !== size) throw wrongSize(label, name, size, blob.size);
      return blob !== undefined;
    },
    async advance() {
      if (files.has(manifestName)) plan ??= await makePlan();
    },
    async finish() {
      const { snapshot, blobs } = plan ?? (await makePlan());
      const paths = new Map<Digest, string>();
      for (const [name, { digest }] of blobs)
        paths.set(digest, requireFile(arrived, name, digestHex(digest)).path);
      const chain = await readChain(snapshot, ({ digest }) =>
        readFile(paths.get(digest) ?? store.blobs.path(digest)),
      );
      // Blobs are compressed in their turn, and can be bombs too.
      for (const { dataPages } of chain.slice(omitted))
        arrived.allowances.logical.spend(dataPages * PAGE_BYTES);
      await inParallel(blobs.values(), 4, (blob) =>
        store.blobs.adopt(paths.get(blob.digest) as string, blob),
      );
      return [{ tag: manifest.versioned_tag ?? manifest.tag, snapshot }];
    },
  };
}

/** A thin pack names links by id, so the store's own encoding of them will do, whichever it is. */
async function overLocalLinks(job: ReceiveJob, sent: Snapshot, omitted: number): Promise<Snapshot> {
  const needed = sent.links.slice(0, omitted);
  const { store, lease } = job;
  const isWhole = async (snapshot: Snapshot): Promise<boolean> => {
    await lease.hold(snapshot);
    const blobs = blobsOf({ links: snapshot.links.slice(0, omitted) });
    return (await Promise.all(blobs.map((blob) => store.blobs.has(blob)))).every(Boolean);
  };
  if (await isWhole(sent)) return sent;

  const tags = (await store.listTags()).filter(({ status }) => status === "ready");
  const has = ({ id }: LinkRef) => tags.filter(({ links }) => links.includes(id));
  for (const { tag } of has(needed.at(-1) as LinkRef)) {
    const local = (await store.getTag(tag))?.links.slice(0, omitted);
    if (!local || local.at(-1)?.id !== needed.at(-1)?.id) continue;
    const links = [...local, ...sent.links.slice(omitted)];
    const snapshot = parseSnapshot(encodeManifest({ links, platform: sent.platform }));
    if (await isWhole(snapshot)) return snapshot;
  }
  const absent = needed.filter((link) => has(link).length === 0).map(({ id }) => shortDigest(id));
  throw new ForkdError(
    "FORKD_MISSING_BLOB",
    `${job.arrived.label} is a thin pack, and needs links that this store lacks: ${absent.join(", ")}`,
    {
      hint: "Unpack or pull the snapshot that it was packed --since, or ask for a pack made without --since.",
    },
  );
}
