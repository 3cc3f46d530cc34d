import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { digestHex, shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { type LinkRef, machineLinks } from "../../schemas/manifest.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { type Finding, isFingerprint, type Sighting, sightingSchema } from "../../schemas/scan.js";
import { temporaryPath, writeDurably } from "../local/durable.js";
import { keysOf } from "../local/holds.js";
import { type Layout, openLayout } from "../local/layout.js";
import { withReader } from "../local/reader.js";
import type { Store } from "../open-store.js";
import { loadChain } from "../read/chain.js";
import { readPages } from "../read/read-pages.js";
import { type Snapshot, withoutWorkingSet } from "../snapshot.js";
import { RULES_VERSION } from "./rules.js";
import { scanLinks } from "./scan-links.js";

const MAX_LISTED = 20;

export interface ScanOptions extends WorkOptions {
  /** Fingerprints of findings that may be published. */
  allowSecrets?: string[] | undefined;
}

export interface ScanResult {
  /** Root link first. */
  findings: Finding[];
  rulesVersion: number;
  /** How many links were read. The results of the others were cached. */
  scannedLinks: number;
}

/** Looks for keys and tokens in all that publishing a snapshot would publish. */
export async function scan(store: Store, given: Snapshot, options: ScanOptions = {}): Promise<ScanResult> {
  // A working set has only pages of the links beneath it.
  const snapshot = withoutWorkingSet(given);
  const allowed = parseFingerprints(options.allowSecrets);
  const layout = await openLayout(store.home);
  const results = snapshot.links.map((link) => readCached(layout, link));
  const positions = results.flatMap((cached, position) => (cached ? [] : [position]));
  if (positions.length > 0) {
    await withReader(layout, async (holder) => {
      await holder.hold(keysOf(snapshot.links));
      const chain = await loadChain(layout, snapshot);
      // Results are cached by id, so a link must first be what its id claims. A tagged one is known to be.
      await readPages(holder, chain, [], "Verifying", options);
      for (const [position, sightings] of await scanLinks(layout, chain, positions, options)) {
        results[position] = sightings;
        const path = cachePath(layout, snapshot.links[position] as LinkRef);
        await holder.keep(() => writeDurably(path, JSON.stringify(sightings), temporaryPath(holder.scratch)));
      }
    });
  }
  const findings = snapshot.links.flatMap(({ id }, position) =>
    (results[position] ?? []).map((sighting) => ({
      ...sighting,
      link: id,
      in_ancestor: position < snapshot.links.length - 1,
      allowed: allowed.has(sighting.fingerprint),
    })),
  );
  return { findings, rulesVersion: RULES_VERSION, scannedLinks: positions.length };
}

/** Whether earlier scans covered every link, and found nothing that is not allowed. Reads no blob. */
export async function isKnownClean(
  store: Store,
  { links }: Snapshot,
  options: ScanOptions,
): Promise<boolean> {
  const allowed = parseFingerprints(options.allowSecrets);
  const layout = await openLayout(store.home);
  return machineLinks(links).every((link) =>
    readCached(layout, link)?.every(({ fingerprint }) => allowed.has(fingerprint)),
  );
}

/** Throws `FORKD_SECRET_FOUND` unless every finding is allowed. */
export function refuseFindings(findings: Finding[]): void {
  const open = findings.filter(({ allowed }) => !allowed);
  if (open.length === 0) return;
  const count = new Set(open.map(({ fingerprint }) => fingerprint)).size;
  const lines = open.slice(0, MAX_LISTED).map(describeFinding);
  if (open.length > MAX_LISTED)
    lines.push(`and ${open.length - MAX_LISTED} more, which \`forkd scan --json\` lists`);
  if (open.some(({ in_ancestor }) => in_ancestor))
    lines.push("A secret in an ancestor is still in the chain, even if a later link deleted it.");
  throw new ForkdError(
    "FORKD_SECRET_FOUND",
    `the snapshot holds ${count === 1 ? "a secret" : `${count} secrets`}:\n  ${lines.join("\n  ")}`,
    {
      hint: "Bake it again without them and give them to each child with `forkd fork --env`, or push with --encrypt. If one is not a secret, add --allow-secret FINGERPRINT.",
    },
  );
}

function describeFinding({ kind, masked, link, in_ancestor, file, offset, fingerprint }: Finding): string {
  const place = `link ${shortDigest(link)}${in_ancestor ? " (an ancestor)" : ""}, ${file} at offset ${offset}`;
  return `${kind} ${masked} in ${place}, fingerprint ${fingerprint}`;
}

function parseFingerprints(typed: string[] = []): Set<string> {
  const all = typed.flatMap((text) => text.toLowerCase().split(/[\s,]+/)).filter(Boolean);
  if (all.every(isFingerprint)) return new Set(all);
  // It is not quoted, since it may be the secret itself.
  throw new ForkdError("FORKD_BAD_INPUT", "a secret is allowed by its fingerprint, which has 16 hex digits", {
    hint: "Copy it from the output of `forkd scan`.",
  });
}

/** Its name starts with the link's id, so `prune` keeps it for as long as the link. */
function cachePath(layout: Layout, { id }: LinkRef): string {
  return join(layout.links, `${digestHex(id)}.scan-${RULES_VERSION}`);
}

function readCached(layout: Layout, link: LinkRef): Sighting[] | undefined {
  try {
    return z.array(sightingSchema).parse(JSON.parse(readFileSync(cachePath(layout, link), "utf8")));
  } catch {
    // Absent or damaged, it is made again.
    return undefined;
  }
}
