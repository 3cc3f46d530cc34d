// The tags under which a daemon keeps paused sandboxes and workspaces.
import { createHash } from "node:crypto";

/** Longer names would not fit into a tag. */
const MAX_PLAIN_NAME = 55;

export function pausedTag(id: string): string {
  return `paused-${id}`;
}

export function workspaceTag(name: string): string {
  // A user's name has a dot, and at full length could spell the hashed form of another's.
  if (name.length <= MAX_PLAIN_NAME - Number(name.includes("."))) return `ws-${name}-state`;
  return `ws-${name.slice(0, 42)}.${createHash("sha256").update(name).digest("hex").slice(0, 12)}-state`;
}

/** Told by the name, because several daemons may share a store, each with a state file of its own. */
export function isStateTag(tag: string): boolean {
  return /^(paused-sb-[0-9a-f]+|ws-[\w.-]+-state)$/.test(tag);
}
