import { pooledRandom } from "../../runtime/vm/pooled-random.js";
import type { ProcessRecord, SandboxEvent, SandboxSettings } from "../../schemas/daemon-api.js";
import type { ErrorCode, ForkdError } from "../../schemas/errors.js";
import type { PublishedPort } from "../../schemas/network.js";
import type { Platform } from "../../schemas/platform.js";
import { pausedTag, workspaceTag } from "../../schemas/state-tags.js";

/** The owner of what is made with the daemon's own token. No account has this name. */
export const OPERATOR = "";
/** The node of a daemon that has its database to itself. */
export const LOCAL_NODE = "local";
/** In a fleet, a paused sandbox is on a node only while a request is about it. */
export const NO_NODE = "";
/** A drain has paused it, and the first node that has room resumes it. */
export const ANY_NODE = "any";
/** With fewer digits, a slip would too often name some other sandbox. */
export const ID_PREFIX = /^sb-[0-9a-f]{2,}$/;
export const WHOLE_ID = /^sb-[0-9a-f]{12}$/;
const KEPT_EVENTS = 32;

export type State = "starting" | "running" | "pausing" | "paused" | "resuming" | "ended";

/** A failed pause runs on, and a failed resume stays paused. */
const NEXT_STATES: Record<State, State[]> = {
  starting: ["running", "ended"],
  running: ["pausing", "ended"],
  pausing: ["paused", "running", "ended"],
  paused: ["resuming", "ended"],
  resuming: ["running", "paused", "ended"],
  ended: [],
};

/** All that is known of a sandbox, apart from its VM. */
export interface SandboxRecord {
  id: string;
  owner: string;
  node: string;
  name: string | null;
  state: State;
  /** In ms since 1970: when it times out if it runs, is deleted if paused, and is forgotten if ended. */
  deadline: number | null;
  /** The tag, or in a fleet the reference, that holds what it last stored. */
  snapshot: string | null;
  /** What it was started from. */
  snapshot_tag: string;
  /** A secret for faces that let a client use this sandbox and no other. */
  token: string;
  settings: SandboxSettings;
  machine: { vcpus: number; memory_mib: number; disk_mib: number };
  created_at_unix: number;
  branch_count: number;
  events: SandboxEvent[];
  /** In a fleet: what other nodes need to know of its last VM. */
  vm?: { pid: number | null; rebooted: boolean; ports: PublishedPort[]; platform: Platform } | undefined;
  /** It was given no lifetime, so it also times out when no request uses it. */
  has_idle_timeout?: boolean;
  /** What was left of its lifetime when the daemon stopped. The next start, or another node, resumes it. */
  remaining_ms?: number | undefined;
  workspace?: Workspace | undefined;
  ending?: { at_unix: number; code: ErrorCode; reason: string; hint?: string | undefined };
  /** Only for a user's quota: the stored size of what it was started from, and what `snapshot` adds to that. */
  source_bytes?: number | undefined;
  paused_bytes?: number | undefined;
  /** Only from 1.0.0, whose snapshots do not list their processes. */
  processes?: ProcessRecord[] | undefined;
}

export interface Workspace {
  id: string;
  source_snapshot_tag: string;
  created_at_unix: number;
  last_active_unix: number;
  /** Its last VM ended without being stored. */
  is_stale: boolean;
}

export function newRecord(
  fields: Pick<SandboxRecord, "snapshot_tag" | "settings"> & Partial<SandboxRecord>,
): SandboxRecord {
  return {
    ...{ id: `sb-${pooledRandom(6).toString("hex")}`, token: pooledRandom(24).toString("hex") },
    ...{ owner: OPERATOR, node: LOCAL_NODE, name: null, state: "starting", deadline: null, snapshot: null },
    ...{ created_at_unix: unixNow(), branch_count: 0, events: [] },
    machine: { vcpus: 0, memory_mib: 0, disk_mib: 0 },
    ...fields,
  };
}

/** The record after `changes`, with `message` in its history. A step that the machine lacks is a bug. */
export function advance(
  record: SandboxRecord,
  changes: Partial<SandboxRecord>,
  message?: string,
): SandboxRecord {
  const { state = record.state } = changes;
  if (state !== record.state && !NEXT_STATES[record.state].includes(state))
    throw new Error(`the sandbox ${record.id} cannot go from ${record.state} to ${state}`);
  const events = message ? [...record.events, { at_unix: unixNow(), message }] : record.events;
  return { ...record, events: events.slice(-KEPT_EVENTS), ...changes };
}

/** A workspace outlives its sandbox, in a paused one with a new id. */
export function successorOf(record: SandboxRecord, workspace: Workspace): SandboxRecord {
  const { owner, node, name, snapshot, settings, machine, remaining_ms, events, vm } = record;
  return newRecord({
    ...{ owner, node, name, snapshot, settings, machine, remaining_ms, events, vm, workspace },
    state: "paused",
    ...{ source_bytes: record.source_bytes, paused_bytes: record.paused_bytes },
    snapshot_tag: snapshot ?? workspace.source_snapshot_tag,
  });
}

/** The record once it has ended, and what a workspace that ran leaves in its place. */
export function endOf(
  record: SandboxRecord,
  { code, message, hint }: ForkdError,
  { keepEndedMs, isStored = false }: { keepEndedMs: number; isStored?: boolean },
): [ended: SandboxRecord] | [ended: SandboxRecord, successor: SandboxRecord] {
  const { state, workspace, settings } = record;
  const ended = advance(record, {
    state: "ended",
    ending: { at_unix: unixNow(), code, reason: message, hint },
    deadline: Date.now() + Math.ceil(keepEndedMs),
    vm: undefined,
    // Its secrets go with it.
    ...{ snapshot: null, token: "", settings: { metadata: settings.metadata }, processes: undefined },
  });
  if (!workspace || state === "starting" || state === "paused") return [ended];
  const last_active_unix = isStored ? unixNow() : workspace.last_active_unix;
  return [ended, successorOf(record, { ...workspace, last_active_unix, is_stale: !isStored })];
}

/** The tag that a pause writes. */
export function stateTagOf({ id, name, workspace }: SandboxRecord): string {
  return workspace ? workspaceTag(name as string) : pausedTag(id);
}

export function unixNow(): number {
  return Math.floor(Date.now() / 1000);
}
