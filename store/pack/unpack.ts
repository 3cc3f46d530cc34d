import { mkdir, rm } from "node:fs/promises";
import { type Digest, shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { PACK_VERSION, type PackFormat } from "../../schemas/pack.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { localTagOf } from "../../schemas/reference.js";
import type { DecryptOptions } from "../encrypt/keys.js";
import { receiveLegacy } from "../legacy/receive-legacy.js";
import { markEncrypted } from "../local/came-encrypted.js";
import { temporaryPath } from "../local/durable.js";
import type { Lease } from "../local/lease.js";
import type { Store } from "../open-store.js";
import { keepSignatures } from "../sign/kept.js";
import { enforce, readPolicy, ruleForPacks } from "../sign/policy.js";
import type { Snapshot } from "../snapshot.js";
import { quoted } from "./errors.js";
import type { PackManifest } from "./pack-manifest.js";
import { type Arrived, type NamedSnapshot, type Receiver, readPack } from "./read-pack.js";
import { receive } from "./receive.js";
import type { PackSource } from "./source.js";
import { unlock } from "./unlock.js";

export interface UnpackOptions extends WorkOptions, DecryptOptions {
  /** The snapshot's name, instead of those in the pack. */
  tag?: string | undefined;
  /** Lets tags move from other snapshots. */
  force?: boolean | undefined;
  /** Takes a forkd 0.5 pack without the disk that belongs beside it. */
  withoutSidecar?: boolean | undefined;
}

export interface UnpackResult {
  name: string;
  snapshot: Snapshot;
  /** Every tag that the pack stands for, root first. Only a forkd 0.5 chain has several. */
  tags: string[];
  format: PackFormat;
  /** The fingerprint of the key that signed it, if the trust policy asked for one. */
  signedBy: Digest | undefined;
  description: string | undefined;
  baseImage: string | undefined;
}

export interface HeldUnpackOptions extends UnpackOptions {
  /** Also makes it ready to fork. */
  restore?: boolean | undefined;
}

/** Stores a pack's snapshot, which `lease` then holds. Tags appear or move last, and only if all went well. */
export async function unpackHeld(
  store: Store,
  lease: Lease,
  source: PackSource,
  options: HeldUnpackOptions,
): Promise<UnpackResult> {
  const { force, onProgress, signal } = options;
  const rule = ruleForPacks(await readPolicy(options.env ?? process.env));
  let signedBy: Digest | undefined;
  const receiverFor = async (manifest: PackManifest, arrived: Arrived): Promise<Receiver> => {
    const isLegacy = manifest.forkd_pack_version !== PACK_VERSION;
    // The receiver holds all else to this digest. forkd 0.5 has no signatures.
    const [digest, signatures] = isLegacy ? [undefined, []] : [manifest.manifest, manifest.signatures];
    signedBy = rule && enforce(rule, source.label, digest, signatures);
    const own = (isLegacy ? manifest.chain.at(-1)?.tag : manifest.versioned_tag) ?? manifest.tag;
    const tag = options.tag ?? ownTag(own, source.label);
    if (isLegacy) return receiveLegacy(manifest, { ...options, store, lease, arrived, source });
    const accept = async (snapshot: Snapshot): Promise<void> => {
      if (!force) await checkFree(store, { tag, snapshot });
    };
    return receive(manifest, { store, lease, arrived, accept });
  };

  const folder = temporaryPath(lease.scratch);
  await mkdir(folder);
  try {
    let isEncrypted = false;
    const onEncrypted = (): void => {
      isEncrypted = true;
    };
    const input = { ...source, chunks: unlock(source, options, onEncrypted) };
    const { manifest, receiver } = await readPack(
      input,
      { folder, cache: store.cache },
      receiverFor,
      options,
    );
    await source.verify?.();
    const chain = await receiver.finish();
    const { snapshot, tag: packTag } = chain.at(-1) as NamedSnapshot;
    const name = options.tag ?? packTag;
    const named = options.tag === undefined ? chain : [{ tag: name, snapshot }];
    if (!force) for (const one of named) await checkFree(store, one);
    if (isEncrypted) for (const one of named) await markEncrypted(store.home, one.snapshot);
    if (options.restore) await lease.restore(snapshot, { onProgress, signal });
    // What `checkFree` let pass is this snapshot in another encoding, or nothing.
    for (const one of named) {
      const replace = force || isSame(await store.getTag(one.tag), one.snapshot);
      await store.setTag(one.tag, one.snapshot, { replace, onProgress, signal });
    }
    if (manifest.forkd_pack_version === PACK_VERSION)
      await keepSignatures(store, snapshot, manifest.signatures);
    return {
      signedBy,
      name,
      snapshot,
      tags: named.map(({ tag }) => tag),
      format: `v${manifest.forkd_pack_version}`,
      description: manifest.description,
      baseImage: manifest.base_image,
    };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A pack may not name a reference, or it could pose as what a hub holds. */
function ownTag(tag: string, label: string): string {
  if (localTagOf(tag) === tag) return tag;
  throw new ForkdError(
    "FORKD_BAD_REFERENCE",
    `${label} calls its snapshot ${quoted(tag)}, which is not a valid tag`,
    {
      hint: "Name it yourself with --tag.",
    },
  );
}

function isSame(one: Snapshot | undefined, other: Snapshot): boolean {
  const identity = ({ links, platform }: Snapshot): string => JSON.stringify([links.at(-1)?.id, platform]);
  return one !== undefined && identity(one) === identity(other);
}

async function checkFree(store: Store, { tag, snapshot }: NamedSnapshot): Promise<void> {
  const taken = await store.getTag(tag);
  if (!taken || isSame(taken, snapshot)) return;
  throw new ForkdError(
    "FORKD_TAG_EXISTS",
    `the tag ${tag} already names another snapshot, ${shortDigest(taken.digest)}`,
    { hint: "Choose a name with --tag, or replace it with --force." },
  );
}
