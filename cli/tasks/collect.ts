import { join, posix } from "node:path";
import type { GuestFiles } from "../../runtime/agent/files.js";
import type { FileInfo } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { copyOut, type FileSource } from "../daemon/copy-out.js";
import type { Collection } from "../options/tasks.js";

const MAX_ENTRIES = 100_000;
const MAX_LISTED_SKIPS = 100;
/** Linux has no longer one, and a guest that lies could fill our memory with them. */
const MAX_NAME_LENGTH = 255;
/** A `Date` holds no later time. */
const MAX_TIME_MS = 8.64e15;

export interface Collected {
  /** The host's folder for this child. */
  folder: string;
  files: number;
  bytes: number;
  /** The guest's paths of the first symbolic links, devices, sockets, FIFOs and names that are not UTF-8. */
  skipped: string[];
  skipped_count: number;
}

/**
 * Copies a child's file, or its folder's contents, into `FOLDER/INDEX`. The guest is not trusted: only plain files
 * and folders are made, so nothing in the result leads out of it, and at most `maxBytes` are written.
 */
export async function collect(
  guest: GuestFiles,
  { path, folder }: Collection,
  index: number,
  maxBytes: number,
): Promise<Collected> {
  const { describeFile } = await import("../../daemon/guest/files.js");
  const collected: Collected = {
    folder: join(folder, String(index)),
    files: 0,
    bytes: 0,
    skipped: [],
    skipped_count: 0,
  };
  let [entries, listedBytes] = [0, 0];
  const tooMuch = (what: string): ForkdError =>
    new ForkdError("FORKD_LIMIT", `it holds more than ${what}`, {
      hint: "Pack it in the child, or collect less.",
    });
  const tooLarge = (): ForkdError => tooMuch(`${formatBytes(maxBytes)}, the size of the child's disk`);
  const admit = (entry: FileInfo): FileInfo => {
    // A sparse file is refused before its zeros are written.
    if (entry.type === "file") listedBytes += Math.max(entry.size, 0);
    if (listedBytes > maxBytes) throw tooLarge();
    // The user can always read and delete the result, and nobody else can change it.
    const mode = (entry.mode & 0o755) | (entry.type === "directory" ? 0o700 : 0o600);
    return {
      ...entry,
      target: undefined,
      mode,
      mtime_ms: Math.min(Math.max(entry.mtime_ms, 0), MAX_TIME_MS),
    };
  };

  const source: FileSource = {
    async stat(named) {
      const entry = describeFile(await guest.stat(named));
      if (entry.type === "file" || entry.type === "directory") return admit(entry);
      // The user's own path may be a symbolic link, which the guest follows. It refuses to read a device.
      const behind = await guest.stat(`${named}/`).then(describeFile, () => undefined);
      return admit({ ...entry, type: behind ? "directory" : "file", mode: behind?.mode ?? 0o644 });
    },
    async list(parent) {
      const kept: FileInfo[] = [];
      for await (const found of guest.list(parent)) {
        if (++entries > MAX_ENTRIES) throw tooMuch(`${MAX_ENTRIES} entries`);
        const entry = describeFile(found);
        if (entry.name.length > MAX_NAME_LENGTH)
          throw new ForkdError("FORKD_GUEST_FAILED", `${parent} lists a file with no proper name`);
        // A name that was not UTF-8 cannot be opened by what it was decoded to.
        const isPlain =
          (entry.type === "file" || entry.type === "directory") && !entry.name.includes("\uFFFD");
        if (isPlain) kept.push(admit(entry));
        else if (++collected.skipped_count <= MAX_LISTED_SKIPS)
          collected.skipped.push(posix.join(parent, entry.name));
      }
      return kept;
    },
    async *stream(file) {
      for await (const chunk of guest.read(file)) {
        collected.bytes += chunk.length;
        if (collected.bytes > maxBytes) throw tooLarge();
        yield chunk;
      }
      collected.files++;
    },
  };
  await copyOut(source, path, `${collected.folder}/`);
  collected.skipped.sort();
  return collected;
}
