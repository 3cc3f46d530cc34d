import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { ForkdError } from "../../schemas/errors.js";
import { meter } from "../../schemas/meter.js";
import {
  MAX_TAG_LENGTH,
  PACK_MANIFEST,
  type PackLabels,
  REQUIRED_BY_LEGACY,
  sidecarName,
} from "../../schemas/pack.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { sha256 } from "../../schemas/sha256.js";
import { type Chunks, compress, type Member, smallMember, writeTar } from "../format/write-archive.js";
import type { Holder } from "../local/holds.js";
import { listTags } from "../local/tag-files.js";
import { quoted } from "../pack/errors.js";
import { hashFile, readChunks } from "../pack/stage-file.js";
import { loadChain } from "../read/chain.js";
import { flatOutputs, writeFiles } from "../read/write-files.js";
import type { Snapshot } from "../snapshot.js";
import { diskPathOf } from "./disk-path.js";
import { DISK, MEMORY, METADATA, type Metadata, readMetadata, STATE, warnOfVolumes } from "./metadata.js";

/** forkd 0.5 resolves no more than 32 links above a base. */
export const MAX_LEGACY_LINKS = 33;
const LEVEL = 3;
const FILE_ORDER = [METADATA, STATE, DISK, MEMORY];

interface Link {
  position: number;
  tag: string;
  files: { path: string; size: number; sha256: string }[];
  metadata: Metadata | undefined;
  /** Replaces its `snapshot.json`. */
  mended?: string;
}

interface LegacyPlan extends PackLabels, WorkOptions {
  snapshot: Snapshot;
  format: "v1" | "v2";
  /** Stores a file beside the pack. Without it, the disk goes into the pack. */
  writeSidecar: ((name: string, content: Chunks) => Promise<void>) | undefined;
}

/** A pack for forkd 0.5, in which every link is a full image. Takes scratch space for one link at a time. */
export async function writeLegacyPack(holder: Holder, plan: LegacyPlan): Promise<AsyncGenerator<Buffer>> {
  const { snapshot, format, description, base_image, onProgress, signal } = plan;
  const positions = [...snapshot.links.keys()].slice(format === "v1" ? -1 : 0);
  await checkFit(holder, plan, positions);
  const folder = join(holder.scratch, "link");
  let flattened: number | undefined;
  const flatten = async (position: number) => {
    const chain = await loadChain(holder.layout, { links: snapshot.links.slice(0, position + 1) });
    const outputs = flatOutputs(chain, (name) => join(folder, name));
    if (flattened === position) return outputs;
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder);
    await writeFiles(holder, chain, { folder, outputs, label: "Flattening" }, { signal });
    flattened = position;
    return outputs;
  };

  // The manifest comes first and lists every hash. Going from the head leaves the root flattened for writing.
  const links: Link[] = [];
  let rootfs: { target_path: string; sha256: string; size: number } | undefined;
  for (const position of positions.toReversed()) {
    const outputs = (await flatten(position)).sort(
      (a, b) => FILE_ORDER.indexOf(a.name) - FILE_ORDER.indexOf(b.name),
    );
    const files = await Promise.all(
      outputs.map(async ({ name, size, path }) => ({
        path: name,
        size,
        sha256: await hashFile(path, signal),
      })),
    );
    const metadata = readMetadata(join(folder, METADATA)) ?? undefined;
    const disk = files.find(({ path }) => path === DISK);
    const target_path = links.length === 0 && disk && (await diskPathOf(holder, snapshot));
    if (target_path) {
      const name = sidecarName(disk.sha256);
      await plan.writeSidecar?.(name, compress(readChunks(join(folder, DISK)), LEVEL));
      if (plan.writeSidecar) rootfs = { target_path, sha256: disk.sha256, size: disk.size };
      const message = rootfs
        ? `Keep ${name} beside the pack: it is the disk, which forkd 0.5 will write to ${quoted(target_path)}.`
        : `The disk is inside the pack. After unpacking with forkd 0.5, copy ${DISK} to ${quoted(target_path)}.`;
      onProgress?.({ kind: "notice", message });
    }
    const inPack = files.filter((file) => file !== disk || file.sha256 !== rootfs?.sha256);
    links.unshift({ position, tag: nameLink(holder, plan, position, links), files: inPack, metadata });
  }
  warnOfVolumes(
    links.map(({ metadata }) => metadata),
    plan,
  );
  const chain = links.map((link, at) => {
    const parent = links[at - 1];
    const edge = {
      parent_tag: parent?.tag,
      parent_content_hash: parent?.files.find(({ path }) => path === MEMORY)?.sha256,
    };
    mendMetadata(link, edge);
    return { tag: link.tag, ...edge, files: link.files };
  });

  const head = chain.at(-1);
  const layout =
    format === "v1" ? { files: head?.files } : { parent_tag: head?.parent_tag, files: [], chain };
  const labels = { tag: head?.tag, description, base_image, ...REQUIRED_BY_LEGACY };
  const toml = stringify({ forkd_pack_version: format === "v1" ? 1 : 2, ...labels, ...layout, rootfs });
  const total = links.flatMap(({ files }) => files).reduce((sum, { size }) => sum + size, 0);
  const advance = meter("Packing", total, plan);
  async function* metered(chunks: Chunks): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      advance(chunk.length);
      yield chunk;
    }
  }
  async function* members(): AsyncGenerator<Member> {
    yield smallMember(PACK_MANIFEST, toml);
    for (const { position, tag, files, mended } of links) {
      await flatten(position);
      for (const { path, size } of files) {
        const content = path === METADATA && mended ? [Buffer.from(mended)] : readChunks(join(folder, path));
        yield { name: format === "v1" ? path : `${tag}/${path}`, size, content: metered(content) };
      }
    }
  }
  return compress(writeTar(members()), LEVEL);
}

async function checkFit(
  holder: Holder,
  { snapshot, format, tag }: LegacyPlan,
  positions: number[],
): Promise<void> {
  const refuse = (reason: string, hint = "Leave out --format, to write a pack for this forkd."): ForkdError =>
    new ForkdError("FORKD_BAD_INPUT", `forkd 0.5 could not use ${tag}: ${reason}`, { hint });
  const flatHint = "Use --format v1, which writes the head alone, as a base.";
  if (snapshot.platform)
    throw refuse("its state is that of forkd's own monitor, which Firecracker cannot resume");
  if (positions.length > MAX_LEGACY_LINKS)
    throw refuse(`it has ${positions.length} links, and the limit there is ${MAX_LEGACY_LINKS}`, flatHint);
  const { links } = await loadChain(holder.layout, snapshot);
  for (const position of positions.toReversed()) {
    const names = links[position]?.index.files.map(({ name }) => name) ?? [];
    const odd = names.find((name) => name.includes("..") || (format === "v1" && name === PACK_MANIFEST));
    if (odd) throw refuse(`it refuses a file named ${quoted(odd)}`);
    const lacking = [STATE, MEMORY].find((name) => !names.includes(name));
    if (lacking && position === links.length - 1) throw refuse(`it has no ${lacking}`);
    if (lacking) throw refuse(`an ancestor has no ${lacking}`, flatHint);
  }
}

/** `later` holds the links named so far, its child first. An ancestor keeps the name that its child knows it by. */
function nameLink({ layout }: Holder, plan: LegacyPlan, position: number, later: Link[]): string {
  // A base follows the grammar of forkd 0.5's command line, and a chain that of its daemon.
  const conform = (tag: string): string => tag.replace(plan.format === "v1" ? /^-/ : /^-|[^\w-]/g, "_");
  if (later.length === 0) return conform(plan.tag);
  const id = plan.snapshot.links[position]?.id;
  const local = listTags(layout).flatMap(({ tag, links }) => (links.at(-1) === id ? [tag] : []));
  const isFree = (tag: string): boolean =>
    /^[\w-]{1,64}$/.test(tag) && !later.some((link) => link.tag === tag);
  const made = `${conform(plan.tag).slice(0, MAX_TAG_LENGTH - 13)}-${id?.slice(-12)}`;
  return [later[0]?.metadata?.parentTag ?? "", ...local.sort()].find(isFree) ?? made;
}

/**
 * A `snapshot.json` that names no parent stays as it is, since a full image works as a base. One that names
 * another parent than the pack holds would not restore.
 */
function mendMetadata(link: Link, edge: { parent_tag?: string; parent_content_hash?: string }): void {
  const { metadata } = link;
  if (!metadata?.parentTag) return;
  if (metadata.parentTag === edge.parent_tag && metadata.parentHash === edge.parent_content_hash) return;
  const mended = JSON.stringify({ ...metadata.json, ...edge }, null, 2);
  const entry = { path: METADATA, size: Buffer.byteLength(mended), sha256: sha256(mended).toString("hex") };
  link.files = link.files.map((file) => (file.path === METADATA ? entry : file));
  link.mended = mended;
}
