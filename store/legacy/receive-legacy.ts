import { stat } from "node:fs/promises";
import { isAbsolute } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import { sidecarName } from "../../schemas/pack.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Piece } from "../archive/entry.js";
import type { Lease } from "../local/lease.js";
import type { Store } from "../open-store.js";
import { PACK_ERRORS, quoted } from "../pack/errors.js";
import { invalidManifest, type LegacyLink, type LegacyManifest } from "../pack/pack-manifest.js";
import {
  type Arrived,
  type NamedSnapshot,
  type Receiver,
  requireFile,
  wrongSize,
} from "../pack/read-pack.js";
import { expand, type PackSource } from "../pack/source.js";
import { hashFile, stageFile } from "../pack/stage-file.js";
import type { FileSource } from "../write/open-source.js";
import { DISK, MEMORY, METADATA, readMetadata, STATE, warnOfVolumes } from "./metadata.js";

/** For a sidecar whose pack holds another disk under the usual name. */
const SECOND_DISK = "sidecar.ext4";

type Sidecar = NonNullable<LegacyManifest["rootfs"]>;

interface LegacyJob extends WorkOptions {
  store: Store;
  lease: Lease;
  arrived: Arrived;
  source: PackSource;
  withoutSidecar?: boolean | undefined;
}

/** Takes in a v1 or v2 pack. Each of its links is a full image, and is stored as a difference from its parent. */
export function receiveLegacy(manifest: LegacyManifest, job: LegacyJob): Receiver {
  const { arrived, lease, onProgress, signal } = job;
  const { label } = arrived;
  // As in forkd 0.5, the chain decides the layout, and the version does not.
  const isChain = manifest.chain.length > 0;
  const links: LegacyLink[] = isChain ? manifest.chain : [{ tag: manifest.tag, files: manifest.files }];
  const nameOf = ({ tag }: LegacyLink, path: string): string => (isChain ? `${tag}/${path}` : path);
  const fault = links.map((link, position) => faultIn(link, links.slice(0, position))).find(Boolean);
  if (fault) throw invalidManifest(label, fault);
  const sizes = new Map(
    links.flatMap((link) => link.files.map(({ path, size }) => [nameOf(link, path), size])),
  );
  arrived.allowances.logical.expect(
    [...sizes].reduce((sum, [name, size]) => sum + (arrived.files.has(name) ? 0 : size), 0),
  );

  return {
    wants(name, size) {
      const listed = sizes.get(name);
      if (listed !== undefined && listed !== size) throw wrongSize(label, name, size, listed);
      return listed !== undefined;
    },
    async finish() {
      const sources = links.map((link) =>
        link.files.map(({ path, sha256 }): [string, FileSource] => [
          path,
          { kind: "full", path: requireFile(arrived, nameOf(link, path), sha256).path },
        ]),
      );
      const { rootfs } = manifest;
      const headDisk = hashOf(links.at(-1), DISK);
      const hasNoDisk = !rootfs && !links.some((link) => hashOf(link, DISK));
      const sidecar = hasNoDisk
        ? await findStoredDisk(links, job)
        : rootfs && rootfs.sha256 !== headDisk && (await findSidecar(rootfs, job));
      const metadata = links.map((link) => {
        const hash = hashOf(link, METADATA);
        return hash === undefined
          ? undefined
          : readMetadata(requireFile(arrived, nameOf(link, METADATA), hash).path);
      });
      warnOfVolumes(metadata, job);
      if (hasNoDisk && !sidecar) warnOfNoDisk(metadata.find((one) => one?.rootfs)?.rootfs, job);

      const chain: NamedSnapshot[] = [];
      for (const [position, link] of links.entries()) {
        const files = Object.fromEntries(sources[position] ?? []);
        // In forkd 0.5 all links of a chain open the one disk.
        const name = files[DISK] ? position === links.length - 1 && SECOND_DISK : DISK;
        const isInherited = name === DISK && position > 0 && !hashOf(links[position - 1], DISK);
        if (sidecar && name)
          files[name] ??= isInherited ? { kind: "inherit" } : { kind: "full", path: sidecar };
        else if (links.slice(0, position).some((earlier) => hashOf(earlier, DISK)))
          files[DISK] ??= { kind: "inherit" };
        const parent = chain.at(-1)?.snapshot;
        const snapshot = await lease.addLink(
          { parent, files, recipe: [{ kind: "import" }], platform: undefined },
          { onProgress, signal },
        );
        chain.push({ tag: link.tag, snapshot });
      }
      return chain;
    },
  };
}

/** forkd 0.5 packs a chain without its disk. A base that came with its own pack or folder has that. */
async function findStoredDisk(
  [root, ...later]: LegacyLink[],
  { store, lease, signal }: LegacyJob,
): Promise<string | undefined> {
  const summary = root && later.length > 0 ? await store.summarizeTag(root.tag) : undefined;
  const names = [STATE, MEMORY, DISK];
  const isWhole =
    summary?.status === "ready" && names.every((name) => summary.files.some((file) => file.name === name));
  const base = isWhole ? await store.getTag(summary.tag) : undefined;
  if (!base) return undefined;
  const files = await lease.restore(base, { files: names, flat: true, signal });
  for (const name of [STATE, MEMORY])
    if ((await hashFile(files[name]?.path as string, signal)) !== hashOf(root, name)) return undefined;
  return files[DISK]?.path;
}

function warnOfNoDisk(path: string | undefined, { source, onProgress }: LegacyJob): void {
  const where = path ? `, which was at ${quoted(path)}` : "";
  const message = `Warning: ${source.label} does not hold the snapshot's disk${where}. To keep it, import the snapshot's folder on that host, or unpack the pack of a chain's base first.`;
  onProgress?.({ kind: "notice", message });
}

function hashOf(link: LegacyLink | undefined, name: string): string | undefined {
  return link?.files.find(({ path }) => path === name)?.sha256;
}

function faultIn(link: LegacyLink, ancestors: LegacyLink[]): string | undefined {
  const tag = quoted(link.tag);
  const parent = ancestors.at(-1);
  if (link.files.length === 0) return `it lists no files for ${tag}`;
  if (new Set(link.files.map(({ path }) => path)).size < link.files.length)
    return `it lists a file of ${tag} twice`;
  if (ancestors.some((ancestor) => ancestor.tag === link.tag)) return `it lists the link ${tag} twice`;
  if (link.parent_tag !== undefined && link.parent_tag !== parent?.tag)
    return `the parent of ${tag} is ${quoted(link.parent_tag)}, which is not the link before it`;
  if (link.parent_content_hash !== undefined && link.parent_content_hash !== hashOf(parent, MEMORY))
    return `the parent_content_hash of ${tag} is not the hash of its parent's ${MEMORY}`;
  return undefined;
}

/** Returns the path of the verified disk. Nothing is ever written to `target_path`. */
async function findSidecar(sidecar: Sidecar, job: LegacyJob): Promise<string | undefined> {
  const { size, sha256, target_path } = sidecar;
  const { arrived, source, signal } = job;
  const name = sidecarName(sha256);
  if (job.withoutSidecar) return undefined;
  const input = await source.beside(name);
  if (!input) {
    // On the host that made the pack, the disk is still where forkd 0.5 keeps it.
    const stats = isAbsolute(target_path) ? await stat(target_path).catch(() => undefined) : undefined;
    if (stats?.isFile() && size > 0 && stats.size === size) {
      if ((await hashFile(target_path, signal).catch(() => undefined)) === sha256) return target_path;
    }
    throw new ForkdError(
      "FORKD_MISSING_BLOB",
      `the disk of ${source.label} is missing: ${name} is not beside it`,
      {
        hint: "Put that file beside the pack, or add --without-sidecar to store the snapshot without its disk.",
      },
    );
  }

  const { content, allowances } = expand(input, job);
  const damaged = (reason: string): Error =>
    PACK_ERRORS.damaged(`${input.label} is not the pack's disk: ${reason}`);
  async function* pieces(): AsyncGenerator<Piece> {
    let offset = 0;
    for await (const data of content) {
      if (offset + data.length > size) throw damaged(`it has more than ${size} bytes`);
      yield { offset, data };
      offset += data.length;
    }
    if (offset < size) throw damaged(`it has ${offset} bytes instead of ${size}`);
  }
  const disk = await stageFile({ ...arrived, allowances }, pieces(), size);
  if (disk.sha256 !== sha256) throw damaged(`its SHA-256 is ${disk.sha256}, not ${sha256}`);
  return disk.path;
}
