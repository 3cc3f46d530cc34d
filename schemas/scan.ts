import { z } from "zod";
import type { Digest } from "./digest.js";

/** Sent with a manifest whose snapshot passed the secret scan. Its value is the version of the rules. */
export const SCANNED_HEADER = "forkd-scanned";

/** One secret in one file of a link. It never holds the value. */
export const sightingSchema = z.object({
  kind: z.string(),
  /** The same for the same value, wherever it lies. */
  fingerprint: z.string(),
  masked: z.string(),
  /** A file of the snapshot, or `recipe`. */
  file: z.string(),
  /** Of its first occurrence. */
  offset: z.int(),
  occurrences: z.int(),
});

export type Sighting = z.infer<typeof sightingSchema>;

export interface Finding extends Sighting {
  link: Digest;
  /** The link is not the last, so the running machine may no longer show the secret. The chain still holds it. */
  in_ancestor: boolean;
  allowed: boolean;
}

export function isFingerprint(text: string): boolean {
  return /^[0-9a-f]{16}$/.test(text);
}

/** What to tell whoever makes a repository public, if anything. */
export function unscannedWarning(repository: {
  name: string;
  unscanned_snapshots: number;
}): string | undefined {
  const { name, unscanned_snapshots: count } = repository;
  if (count === 0) return undefined;
  const snapshots = count === 1 ? "1 snapshot" : `${count} snapshots`;
  return `${name} holds ${snapshots} that no publisher scanned for secrets. Check each with \`forkd scan\`, and push it again to record that.`;
}
