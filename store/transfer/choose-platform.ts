import type { RawManifest, Registry } from "../../registry/registry.js";
import type { RegistryOptions } from "../../registry/settings.js";
import { ForkdError } from "../../schemas/errors.js";
import type { Platform } from "../../schemas/platform.js";
import {
  checkEntry,
  isNamed,
  labelOf,
  type PlatformEntry,
  type PlatformIndex,
  type PlatformLabel,
  platformName,
  readPlatformIndex,
  runnableEntries,
} from "../../schemas/platform-index.js";
import { formatReference, type Reference } from "../../schemas/reference.js";
import { guessHostVendor } from "./host-vendor.js";

export interface PlatformChoice extends Pick<RegistryOptions, "env"> {
  /** `amd` or `intel`: takes the snapshot for those CPUs, or fails. By default the one for this host, or else the first. */
  platform?: string | undefined;
  /** @internal The vendor that such a guest sees on this host, from a caller who knows. */
  hostVendor?: ((guest: string) => Promise<string | undefined>) | undefined;
}

export interface ChosenManifest extends RawManifest {
  /** Where the reference names a platform index. */
  index?: PlatformIndex & { entry: PlatformEntry };
}

/** The manifest that a reference stands for on this host. */
export async function chooseManifest(
  registry: Registry,
  reference: Reference,
  choice: PlatformChoice,
): Promise<ChosenManifest> {
  const { repository, version } = reference;
  const top = await registry.getManifest(repository, version).catch(async (error) => {
    throw await registry.explainMissing(reference, error);
  });
  const entries = readPlatformIndex(top.bytes);
  if (!entries) return top;
  const entry = await chooseEntry(formatReference({ ...reference, host: registry.host }), entries, choice);
  const manifest = await registry.getManifest(repository, entry.digest);
  checkEntry(entry, manifest.bytes);
  return { ...manifest, index: { digest: top.digest, entries, entry } };
}

/** `entries` is not empty. */
export async function chooseEntry<Entry extends PlatformLabel>(
  name: string,
  entries: Entry[],
  choice: PlatformChoice,
): Promise<Entry> {
  const { platform, env = process.env, hostVendor = (guest) => guessHostVendor(guest, env) } = choice;
  if (platform !== undefined) return requirePlatform(name, entries, platform);
  const runnable = runnableEntries(entries);
  for (const entry of runnable) if (entry.vendor === (await hostVendor(entry.guest))) return entry;
  return runnable[0] as Entry;
}

/** Holds a lone snapshot to the platform that was asked for, if any. */
export function checkPlatformChoice(
  name: string,
  snapshot: { platform: Platform | null | undefined },
  { platform }: PlatformChoice,
): void {
  if (platform !== undefined)
    requirePlatform(name, snapshot.platform ? [labelOf(snapshot.platform)] : [], platform);
}

function requirePlatform<Entry extends PlatformLabel>(
  name: string,
  entries: Entry[],
  platform: string,
): Entry {
  const named = entries.find((entry) => isNamed(entry, platform));
  if (named) return named;
  const held = entries.map(platformName).join(" and ") || "no platform";
  throw new ForkdError(
    "FORKD_INCOMPATIBLE_PLATFORM",
    `${name} has no snapshot for ${JSON.stringify(platform)}: it was made for ${held}`,
    { hint: "Leave out --platform, or bake it on such a host and push it with --add-platform." },
  );
}
