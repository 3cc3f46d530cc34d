// The store holds every snapshot in the clear. These marks say which came encrypted, for those who send them on
// without being asked to. A mark is named after a link, so descendants have it too, and `prune` takes it with that.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { digestHex } from "../../schemas/digest.js";
import { type LinkRef, machineLinks } from "../../schemas/manifest.js";
import type { Snapshot } from "../snapshot.js";
import { handOver } from "./access.js";
import { temporaryPath, writeDurably } from "./durable.js";
import { withHolder } from "./holds.js";
import { openLayout } from "./layout.js";

export function cameEncrypted(home: string, { links }: Snapshot): boolean {
  return links.some((link) => existsSync(markOf(home, link)));
}

/** The caller holds the snapshot. */
export async function markEncrypted(home: string, { links }: Snapshot): Promise<void> {
  const path = markOf(home, machineLinks(links).at(-1) as LinkRef);
  if (existsSync(path)) return;
  const layout = await openLayout(home);
  await withHolder(layout, ({ scratch }) => writeDurably(path, "", temporaryPath(scratch)));
  handOver(path, layout.access);
}

function markOf(home: string, { id }: LinkRef): string {
  return join(home, "store/links", `${digestHex(id)}.came-encrypted`);
}
