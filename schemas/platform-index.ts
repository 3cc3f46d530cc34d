import { z } from "zod";
import type { Digest } from "./digest.js";
import { isEncryptedManifest } from "./encrypted.js";
import { ForkdError } from "./errors.js";
import { apiDigest } from "./hub-api/common.js";
import { type BlobRef, digestSchema, MAX_MANIFEST_BYTES, MEDIA_TYPES, parseManifest } from "./manifest.js";
import type { Platform } from "./platform.js";

// docs/internals/formats.md specifies these.

/** Marks a platform index. An `artifactType` would not do: skopeo drops it from an index that it copies. */
const VERSION_ANNOTATION = "dev.forkd.platforms";
const VERSION = "1";
const MAX_PLATFORMS = 16;
export const MAX_INDEX_BYTES = 64 << 10;

/** Sent with the manifests of `push --add-platform`. The hub then keeps a snapshot only for its index's sake. */
export const ADD_PLATFORM_HEADER = "forkd-add-platform";

/** In a hub's answer to a snapshot that replaces an index: the platforms that the tag has lost. */
export const DROPPED_PLATFORMS_HEADER = "forkd-dropped-platforms";

/** The only architecture that guests have. */
const GUEST_ARCH = "x86_64";
const OCI_ARCHES = new Map([
  [GUEST_ARCH, "amd64"],
  ["aarch64", "arm64"],
]);
const VENDOR_NAMES = new Map([
  ["AuthenticAMD", "AMD"],
  ["GenuineIntel", "Intel"],
]);

/** All that an index tells of a snapshot's platform. `arch` and `vendor` make its kind of CPU. */
export interface PlatformLabel {
  arch: string;
  vendor: string;
  guest: string;
}

/** One snapshot of an index: its manifest's digest and size. */
export interface PlatformEntry extends BlobRef, PlatformLabel {
  encrypted: boolean;
}

export interface PlatformIndex {
  digest: Digest;
  entries: PlatformEntry[];
}

const word = z.string().regex(/^[\w.-]{1,32}$/, "expected up to 32 letters and digits");
const annotationsSchema = z.object({
  "dev.forkd.arch": word,
  "dev.forkd.cpu.vendor": z.string().regex(/^[ -~]{1,12}$/, "expected up to 12 ASCII characters"),
  "dev.forkd.guest": word,
  "dev.forkd.encrypted": z.literal("true").optional(),
});
const indexSchema = z.object({
  schemaVersion: z.literal(2),
  manifests: z
    .array(
      z.object({
        mediaType: z.literal(MEDIA_TYPES.manifest),
        digest: digestSchema,
        size: z.int().positive().max(MAX_MANIFEST_BYTES),
        annotations: annotationsSchema,
      }),
    )
    .min(1)
    .max(MAX_PLATFORMS),
});

/** An entry as commands and APIs report it. */
export const platformSummarySchema = z.object({
  name: z.string().describe("AMD or Intel, as `--platform` takes it"),
  arch: z.string(),
  vendor: z.string().describe("The CPU's own vendor string"),
  guest: z.string(),
  digest: apiDigest.describe("Of the snapshot's manifest"),
  encrypted: z.boolean(),
});

export const indexSummarySchema = z.object({ digest: apiDigest, platforms: z.array(platformSummarySchema) });

export type PlatformSummary = z.infer<typeof platformSummarySchema>;
export type IndexSummary = z.infer<typeof indexSummarySchema>;

export function summariseIndex({ digest, entries }: PlatformIndex): IndexSummary {
  return { digest, platforms: entries.map(summariseEntry) };
}

export function summariseEntry(entry: PlatformEntry): PlatformSummary {
  const { arch, vendor, guest, digest, encrypted } = entry;
  return { name: platformName(entry), arch, vendor, guest, digest, encrypted };
}

export function labelOf({ arch, cpu, guest }: Platform): PlatformLabel {
  return { arch, vendor: cpu.vendor, guest };
}

export function isSameKind(a: PlatformLabel, b: PlatformLabel): boolean {
  return a.arch === b.arch && a.vendor === b.vendor;
}

/** What people call a kind of CPU, and type after `--platform`: `AMD`, `Intel`, or `VENDOR/ARCH` for another architecture. */
export function platformName({ arch, vendor }: Pick<PlatformLabel, "arch" | "vendor">): string {
  return `${VENDOR_NAMES.get(vendor) ?? vendor.trim()}${arch === GUEST_ARCH ? "" : `/${arch}`}`;
}

/** Takes a platform's name or its CPU's vendor string, in any case. */
export function isNamed(label: PlatformLabel, typed: string): boolean {
  const names = [platformName(label), label.vendor.trim()];
  return names.some((name) => name.toLowerCase() === typed.trim().toLowerCase());
}

/** The entries that a host could resume or at least boot again, or else all. */
export function runnableEntries<Entry extends PlatformLabel>(entries: Entry[]): Entry[] {
  const runnable = entries.filter(({ arch }) => arch === GUEST_ARCH);
  return runnable.length > 0 ? runnable : entries;
}

/** `entry` takes the place of the one of its kind, or comes last. */
export function withEntry(entries: PlatformEntry[], entry: PlatformEntry): PlatformEntry[] {
  const at = entries.findIndex((other) => isSameKind(other, entry));
  return at < 0 ? [...entries, entry] : entries.with(at, entry);
}

/** The same entries always give the same bytes. Throws for entries that no reader would take. */
export function encodePlatformIndex(entries: PlatformEntry[]): Uint8Array {
  const manifests = entries.map(({ digest, size, encrypted, arch, vendor, guest }) => ({
    mediaType: MEDIA_TYPES.manifest,
    digest,
    size,
    platform: { architecture: OCI_ARCHES.get(arch) ?? arch, os: "linux" },
    annotations: {
      "dev.forkd.arch": arch,
      "dev.forkd.cpu.vendor": vendor,
      "dev.forkd.guest": guest,
      ...(encrypted && { "dev.forkd.encrypted": "true" }),
    },
  }));
  const index = {
    schemaVersion: 2,
    mediaType: MEDIA_TYPES.ociIndex,
    manifests,
    annotations: { [VERSION_ANNOTATION]: VERSION },
  };
  const bytes = new TextEncoder().encode(JSON.stringify(index));
  readPlatformIndex(bytes);
  return bytes;
}

/** Checks untrusted bytes. Undefined for any other kind of manifest. */
export function readPlatformIndex(bytes: Uint8Array): PlatformEntry[] | undefined {
  let json: { manifests?: unknown; annotations?: Record<string, unknown> | null } | null;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return undefined;
  }
  const version = json?.annotations?.[VERSION_ANNOTATION];
  if (version === undefined || json?.manifests === undefined) return undefined;
  if (version !== VERSION) {
    throw new ForkdError(
      "FORKD_NEWER_FORMAT",
      "the platform index has a newer format than this forkd reads",
      {
        hint: "Upgrade forkd.",
      },
    );
  }
  // Before the schema, which keeps a record of every fault.
  if (bytes.length > MAX_INDEX_BYTES) throw invalid(`it is larger than ${MAX_INDEX_BYTES} bytes`);
  const { data, error } = indexSchema.safeParse(json);
  if (error) throw invalid(`${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}`);

  const entries = data.manifests.map(({ digest, size, annotations }) => ({
    digest,
    size,
    encrypted: annotations["dev.forkd.encrypted"] !== undefined,
    arch: annotations["dev.forkd.arch"],
    vendor: annotations["dev.forkd.cpu.vendor"],
    guest: annotations["dev.forkd.guest"],
  }));
  const repeated = entries.find((entry) => entries.find((other) => isSameKind(other, entry)) !== entry);
  if (repeated) throw invalid(`it has two snapshots for ${platformName(repeated)}`);
  return entries;
}

/** Throws unless a manifest with the entry's digest is what the entry says. An encrypted one hides its platform. */
export function checkEntry(entry: PlatformEntry, manifestBytes: Uint8Array): void {
  if (manifestBytes.length !== entry.size || isEncryptedManifest(manifestBytes) !== entry.encrypted)
    throw invalid(`it gives ${entry.digest} the wrong size or type`);
  if (readPlatformIndex(manifestBytes)) throw invalid(`${entry.digest} is itself an index`);
  if (!entry.encrypted) checkLabel(entry, parseManifest(manifestBytes).platform);
}

export function checkLabel(entry: PlatformEntry, platform: Platform | undefined): void {
  if (platform && isSameKind(entry, labelOf(platform)) && entry.guest === platform.guest) return;
  throw invalid(
    `${entry.digest} is not the ${entry.guest} snapshot for ${platformName(entry)} that it lists`,
  );
}

function invalid(reason: string): ForkdError {
  return new ForkdError("FORKD_BAD_MANIFEST", `the platform index is invalid: ${reason}`, {
    hint: "Its publisher can start it again: push one snapshot without --add-platform, then the others with it.",
  });
}
