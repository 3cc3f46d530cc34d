import { randomBytes } from "node:crypto";
import { deferred } from "../../runtime/deferred.js";
import type { BranchResult } from "../../runtime/vm/branch.js";
import type { BranchFacts, BranchRequest, SnapshotInfo } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseLocalTag } from "../../schemas/reference.js";
import type { Context } from "../context.js";
import { unixNow } from "../records/record.js";
import type { Launched } from "../sandboxes/launcher.js";
import type { Sandbox } from "../sandboxes/sandbox.js";
import type { Sandboxes } from "../sandboxes/sandboxes.js";
import type { Snapshots } from "./snapshots.js";

/**
 * Stores a running sandbox under a tag. With `wait: false`, resolves as `writing` once the source runs again.
 * The refusals come in forkd 0.5's order.
 */
export async function branch(
  services: Context & { sandboxes: Sandboxes; snapshots: Snapshots },
  id: string,
  request: BranchRequest,
): Promise<SnapshotInfo> {
  const tag = parseLocalTag(request.tag ?? generateTag(id));
  services.captures.checkRoom();
  services.checkWhole(tag);
  checkMode(request);
  const writing = deferred<SnapshotInfo>();
  const written = services.snapshots.create(tag, request, (pending) => {
    const sandbox = services.sandboxes.get(id);
    checkParent(sandbox, request);
    return write(services, sandbox, request, pending, () => writing.resolve({ ...pending }));
  });
  // The other nodes of a fleet would not know of a branch that is being written.
  return request.wait === false && !services.fleetBranches
    ? Promise.race([writing.promise, written])
    : written;
}

async function write(
  { branchRecords, fleetBranches, captures, log, noteGarbage }: Context,
  sandbox: Sandbox,
  { wait, replace, parent_tag }: BranchRequest,
  pending: SnapshotInfo,
  onWriting: () => void,
): Promise<SnapshotInfo> {
  const { tag } = pending;
  const facts: BranchFacts = { branched_from: sandbox.id, parent_tag };
  const onBegun = (ms: number): void => {
    Object.assign(facts, { pause_ms: Math.ceil(ms), pause_us: Math.round(ms * 1000) });
    Object.assign(pending, facts);
    onWriting();
  };
  const describe = ({ digest, storeMs, linkBytes, changedBytes }: BranchResult): SnapshotInfo => {
    facts.diff_ms = Math.round(storeMs);
    facts.diff_physical_bytes = linkBytes;
    facts.diff_logical_bytes = changedBytes;
    return { ...pending, ...facts, digest, status: "ready", bootable: true };
  };
  const take = async (launched: Launched): Promise<SnapshotInfo> => {
    const { vm, processes } = launched;
    const options = { replace, onBegun, processList: () => processes.toList() };
    if (fleetBranches) return fleetBranches.take(launched, tag, options, describe);
    return describe(await vm.branch(tag, options));
  };
  try {
    const info = await sandbox.use((launched) => {
      captures.checkRoom();
      return captures.run(() => take(launched));
    });
    // The branch is whole without these facts.
    if (!fleetBranches) {
      await branchRecords
        .save(tag, info.digest as string, facts)
        .catch((err) => log.error({ err, tag }, "cannot save a record"));
    }
    await sandbox.addEvent(`branched to ${tag}`, 1);
    return info;
  } catch (error) {
    noteGarbage();
    if (wait === false && facts.pause_us !== undefined) {
      log.error({ err: error, tag }, "a branch failed");
      Object.assign(pending, { status: "failed", warning: (error as Error).message });
    }
    throw error;
  }
}

function generateTag(id: string): string {
  return `branch-${id.replace(/[^\w-]/g, "").slice(0, 32)}-${unixNow()}-${randomBytes(2).toString("hex")}`;
}

function checkMode({ mode, diff, live, measure_diff, wait }: BranchRequest): void {
  const isLive = live || mode === "live";
  const fault =
    (mode && (diff || live) && "mode does not go with diff or live") ||
    ([diff || mode === "diff", isLive, measure_diff].filter(Boolean).length > 1 &&
      "diff, live and measure_diff exclude each other") ||
    (wait === false && !isLive && 'wait: false needs mode: "live"');
  if (fault) throw new ForkdError("FORKD_BAD_INPUT", fault);
}

function checkParent({ record }: Sandbox, { parent_tag, mode, diff }: BranchRequest): void {
  if (parent_tag === undefined || (parent_tag === record.snapshot_tag && (diff || mode === "diff"))) return;
  throw new ForkdError("FORKD_BAD_INPUT", `parent_tag has to be ${record.snapshot_tag}, with mode: "diff"`, {
    hint: "Leave it out: every branch is a link over what its sandbox came from.",
  });
}
