import { readFile } from "node:fs/promises";
import { formatBytes } from "../../schemas/format-bytes.js";
import { PACK_MANIFEST } from "../../schemas/pack.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Entry } from "../archive/entry.js";
import { readTar } from "../archive/read-tar.js";
import { MAX_FILE_BYTES } from "../format/link-index.js";
import type { Snapshot } from "../snapshot.js";
import { PACK_ERRORS, quoted } from "./errors.js";
import { MAX_PACK_MANIFEST_BYTES, type PackManifest, parsePackManifest } from "./pack-manifest.js";
import { expand, type Input } from "./source.js";
import { type StagedFile, type Staging, stageFile } from "./stage-file.js";

export const MAX_ENTRIES = 32_768;
/** What macOS adds to an archive. */
const LITTER = /(^|\/)(\._[^/]*|\.DS_Store)$/;

/** A pack's files so far, by their names in it. */
export interface Arrived extends Staging {
  label: string;
  files: Map<string, StagedFile>;
}

/** Takes in one version of the format. */
export interface Receiver {
  /** Whether the pack needs this file, as far as is known. Throws if its size is wrong. */
  wants(name: string, size: number): boolean;
  /** Runs after each file, to refuse the pack as early as it can. */
  advance?(): Promise<void>;
  /** Checks and stores all that has arrived. Returns what deserves a name, the head last. */
  finish(): Promise<NamedSnapshot[]>;
}

export interface NamedSnapshot {
  tag: string;
  snapshot: Snapshot;
}

/** Reads a whole pack into `folder`. Its manifest may come anywhere; what follows it is checked as it comes. */
export async function readPack(
  input: Input,
  { folder, cache }: Pick<Staging, "folder" | "cache">,
  receiverFor: (manifest: PackManifest, arrived: Arrived) => Promise<Receiver>,
  options: WorkOptions,
): Promise<{ manifest: PackManifest; receiver: Receiver }> {
  const { label } = input;
  const { content, allowances } = expand(input, options);
  const arrived: Arrived = { label, folder, cache, allowances, signal: options.signal, files: new Map() };
  const { files } = arrived;
  const seen = new Map<string, number>();
  let entries = 0;
  let found: { manifest: PackManifest; receiver: Receiver } | undefined;

  for await (const entry of readTar(content, { label, errors: PACK_ERRORS, overhead: allowances.overhead })) {
    if (++entries > MAX_ENTRIES) throw PACK_ERRORS.overLimit(`${label} has more than ${MAX_ENTRIES} entries`);
    const name = nameOf(entry.path, label);
    if (entry.type === "directory") continue;
    if (seen.has(name)) throw PACK_ERRORS.damaged(`${label} holds ${quoted(name)} twice`);
    if (entry.type === "hardlink") {
      const target = files.get(nameOf(entry.target, label));
      if (!target) throw PACK_ERRORS.damaged(`${quoted(name)} in ${label} links to no file of the pack`);
      // It is not written again, but it is read again.
      allowances.logical.spend(target.size);
      files.set(name, target);
      seen.set(name, target.size);
    } else {
      const { size, content } = regularFile(entry, name, label);
      seen.set(name, size);
      if (found?.receiver.wants(name, size) === false) allowances.overhead.spend(size);
      else files.set(name, await stageFile(arrived, content, size));
    }

    const toml = name === PACK_MANIFEST && files.get(name);
    if (toml) {
      checkSize(name, toml.size, label);
      const manifest = parsePackManifest(await readFile(toml.path), label);
      found = { manifest, receiver: await receiverFor(manifest, arrived) };
    }
    await found?.receiver.advance?.();
  }

  if (!found) throw noManifest(label, [...seen.keys()]);
  const { receiver } = found;
  const unlisted = [...seen].filter(
    ([name, size]) => name !== PACK_MANIFEST && !receiver.wants(name, size) && !LITTER.test(name),
  );
  if (unlisted[0]) {
    const others = unlisted.length > 1 ? ` and ${unlisted.length - 1} more` : "";
    const message = `Leaving out ${quoted(unlisted[0][0])}${others}, which the pack's manifest does not list.`;
    options.onProgress?.({ kind: "notice", message });
  }
  return found;
}

/** Names are only looked up, never opened. Still, one that points outside shows a pack that is not to be trusted. */
function nameOf(path: Buffer, label: string): string {
  const text = path.toString();
  const parts = text.split("/").filter((part) => part !== "" && part !== ".");
  if (!text.startsWith("/") && !parts.includes("..")) return parts.join("/");
  throw PACK_ERRORS.damaged(`${label} holds ${quoted(text)}, which points outside the pack`);
}

function regularFile(entry: Entry, name: string, label: string): Entry & { type: "file" } {
  if (entry.type !== "file") {
    const kind = { symlink: "symbolic link", fifo: "named pipe" }[entry.type as string] ?? "device";
    throw PACK_ERRORS.damaged(`${quoted(name)} in ${label} is a ${kind}, and a pack holds only files`);
  }
  checkSize(name, entry.size, label);
  return entry;
}

function checkSize(name: string, size: number, label: string): void {
  const limit = name === PACK_MANIFEST ? MAX_PACK_MANIFEST_BYTES : MAX_FILE_BYTES;
  if (size <= limit) return;
  throw PACK_ERRORS.overLimit(
    `${quoted(name)} in ${label} has ${size} bytes; the limit is ${formatBytes(limit)}`,
  );
}

function noManifest(label: string, names: string[]): Error {
  const nested = names.find((name) => name.endsWith(`/${PACK_MANIFEST}`));
  return PACK_ERRORS.foreign(
    nested
      ? `${label} has its manifest at ${quoted(nested)}, not at its top: make the tar from inside that folder`
      : `${label} is not a pack: it has no ${PACK_MANIFEST}`,
  );
}

export function wrongSize(label: string, name: string, size: number, listed: number): Error {
  return PACK_ERRORS.damaged(
    `${quoted(name)} in ${label} has ${size} bytes, and its manifest says ${listed}`,
  );
}

/** The file of this name, if it is what a manifest says. */
export function requireFile({ label, files }: Arrived, name: string, sha256: string): StagedFile {
  const file = files.get(name);
  if (!file) throw PACK_ERRORS.damaged(`${label} is incomplete: it lacks ${quoted(name)}`);
  if (file.sha256 === sha256) return file;
  throw PACK_ERRORS.damaged(
    `${quoted(name)} in ${label} is damaged: its SHA-256 is ${file.sha256}, not ${sha256}`,
  );
}
