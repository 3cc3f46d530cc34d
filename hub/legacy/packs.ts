import { createHash } from "node:crypto";
import { stringify } from "smol-toml";
import { z } from "zod";
import { decodeText } from "../../schemas/decode-text.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { parseManifest } from "../../schemas/manifest.js";
import { PACK_MANIFEST, PACK_SUFFIX, REQUIRED_BY_LEGACY } from "../../schemas/pack.js";
import { type ByteSource, chunksOf } from "../../store/disk/byte-source.js";
import { ReadBudget } from "../../store/disk/read-budget.js";
import { PAGE_BYTES } from "../../store/format/link-index.js";
import { parseJson } from "../../store/format/signature.js";
import { compress, type Member, smallMember, writeTar } from "../../store/format/write-archive.js";
import type { Caller } from "../accounts/access.js";
import type { Download } from "../catalogue/pack.js";
import { getSnapshot } from "../catalogue/snapshots.js";
import { hubError, tryLater } from "../errors.js";
import type { Hub } from "../hub.js";
import { readerOf } from "../inside/find-disk.js";
import { openSnapshotFile } from "../inside/snapshot-files.js";
import { getManifest } from "../registry/manifests.js";
import { hasLegacyFiles, legacyTagOf } from "./pack-index.js";

const METADATA = "snapshot.json";
const DISK = "rootfs.ext4";
const SIDECAR = /^[0-9a-f]{16}\.rootfs\.zst$/;
/** forkd 0.5 writes a sidecar wherever its pack says. A publisher gets no further than another disk image. */
const DISK_PATH = /^(?!.*\.\.)[^\p{Cc}]{1,1000}\.ext4$/u;

const LEVEL = 1;
const CHUNK_BYTES = 1 << 20;
const MAX_METADATA_BYTES = 1 << 20;
const MAX_PACK_BYTES = 256 * 2 ** 30;
/** Pages scattered over a chain's frames can make each frame be decompressed many times. */
const STEPS_PER_PAGE = 64;
export const MAX_DOWNLOADS = { perAddress: 8, inAll: 32 };

/** The address of each download under way. */
const downloads: (string | undefined)[] = [];

interface Flat {
  tag: string;
  /** Without `..` in their names, which forkd 0.5 refuses. */
  files: { name: string; size: number }[];
  open(name: string): Promise<ByteSource>;
  /** The first link, if this is a later one. */
  root?: Flat | undefined;
}

/** A snapshot's head as a version 1 pack, which is a base of full images, or the sidecar that holds its disk. */
export async function getLegacyFile(
  hub: Hub,
  caller: Caller,
  { repository, version, file }: Record<"repository" | "version" | "file", string>,
): Promise<Download> {
  const { digest, platform, links } = await getSnapshot(hub, caller, repository, version);
  const files = (links.at(-1)?.files ?? []).filter(
    ({ name }) => !name.includes("..") && name !== PACK_MANIFEST,
  );
  if (platform || !hasLegacyFiles(files)) {
    throw hubError(
      "NOT_FOUND",
      `version ${version} of ${repository} did not come from forkd 0.5, which cannot run it`,
      {
        hint: "Pull it with a later forkd.",
      },
    );
  }
  const isSidecar = SIDECAR.test(file) && files.some(({ name }) => name === DISK);
  if (!isSidecar && !(/^[\w.-]+$/.test(file) && file.endsWith(PACK_SUFFIX)))
    throw hubError("NOT_FOUND", "the pack has no such file", { hint: "/registry.json lists the packs." });
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  if (bytes > MAX_PACK_BYTES)
    throw hubError(
      "SIZE_INVALID",
      `the hub makes packs for forkd 0.5 of up to ${formatBytes(MAX_PACK_BYTES)}`,
    );
  const { content } = await getManifest(hub, caller, repository, digest);
  // After the last query, or all requests that wait for it together would pass.
  const own = downloads.filter((address) => address === caller.address);
  if (own.length >= MAX_DOWNLOADS.perAddress || downloads.length >= MAX_DOWNLOADS.inAll)
    throw tryLater("TOOMANYREQUESTS", "the hub is making too many packs", 10);

  const chain = { links: parseManifest(content).links, read: readerOf(hub, caller, repository) };
  const budget = new ReadBudget(STEPS_PER_PAGE * (bytes / PAGE_BYTES + 1024 * files.length));
  const tag = legacyTagOf(repository, version);
  const opener = (count: number) => (name: string) =>
    openSnapshotFile({ ...chain, links: chain.links.slice(0, count) }, budget, name);
  const root = links.length > 1 ? { tag, files: links[0]?.files ?? [], open: opener(1) } : undefined;
  const flat = { tag, files, open: opener(chain.links.length), root };
  return {
    fileName: file,
    async *open() {
      downloads.push(caller.address);
      try {
        if (isSidecar) return yield* compress(chunksOf(await flat.open(DISK), CHUNK_BYTES), LEVEL);
        hub.pulls.count(repository);
        hub.audit.note(caller, "manifest.pull", repository, { version, digest, as: "forkd 0.5 pack" });
        yield* compress(writeTar(membersOf(flat)), LEVEL);
      } finally {
        downloads.splice(downloads.indexOf(caller.address), 1);
      }
    },
  };
}

/** The manifest comes last, which forkd 0.5 allows, so that each file is read once. */
async function* membersOf(flat: Flat): AsyncGenerator<Member> {
  const metadata = await readMetadata(flat);
  // forkd 0.5 records the disk's path only in a base, and all its links open that file.
  const named = metadata?.rootfs ?? (flat.root && (await readMetadata(flat.root))?.rootfs);
  const target_path = typeof named === "string" && DISK_PATH.test(named) && named;
  // The pack holds no parent, and a full image needs none.
  const asBase =
    metadata?.parent_tag &&
    JSON.stringify({ ...metadata, parent_tag: undefined, parent_content_hash: undefined }, null, 2);

  const files: { path: string; size: number; sha256: string }[] = [];
  let rootfs: { target_path: string; size: number; sha256: string } | undefined;
  for (const { name, size: storedSize } of flat.files) {
    const { size, content } =
      name === METADATA && typeof asBase === "string"
        ? smallMember(name, asBase)
        : { size: storedSize, content: chunksOf(await flat.open(name), CHUNK_BYTES) };
    const hash = createHash("sha256");
    if (name === DISK && target_path) {
      for await (const chunk of content) hash.update(chunk);
      rootfs = { target_path, size, sha256: hash.digest("hex") };
      continue;
    }
    const hashed = async function* (): AsyncGenerator<Uint8Array> {
      for await (const chunk of content) {
        hash.update(chunk);
        yield chunk;
      }
    };
    yield { name, size, content: hashed() };
    files.push({ path: name, size, sha256: hash.digest("hex") });
  }
  yield smallMember(
    PACK_MANIFEST,
    stringify({ forkd_pack_version: 1, tag: flat.tag, ...REQUIRED_BY_LEGACY, files, rootfs }),
  );
}

async function readMetadata({ files, open }: Flat): Promise<Record<string, unknown> | undefined> {
  const size = files.find(({ name }) => name === METADATA)?.size ?? 0;
  if (size === 0 || size > MAX_METADATA_BYTES) return undefined;
  const bytes = await (await open(METADATA)).read(0, size);
  return parseJson(z.record(z.string(), z.unknown()), decodeText(bytes));
}
