import { blobsOf } from "../../schemas/manifest.js";
import type { Recipe } from "../../schemas/recipe.js";
import type { Lease } from "../../store/local/lease.js";
import type { Base } from "../../store/local/tag-files.js";
import type { Store } from "../../store/open-store.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { NetworkOptions } from "../network/plan.js";
import type { Sample } from "../profile/sample.js";
import type { Vm } from "../vm/vm.js";
import type { StepOptions } from "./step-failure.js";
import { type BakeStep, runSteps } from "./steps.js";

export interface BakeOptions extends StepOptions, NetworkOptions {
  /** The new snapshot's name. An old snapshot of that name is replaced only once the new one is whole. */
  tag: string;
  steps?: BakeStep[] | undefined;
  /** The sample whose working set is recorded: by default a trivial evaluation. With `false`, none is. */
  profile?: Sample | false | undefined;
  /** @internal */
  bases?: Base[] | undefined;
}

export interface BakeResult {
  tag: string;
  snapshot: Snapshot;
  /** Compressed: of the newest link, and of the whole chain. */
  linkBytes: number;
  totalBytes: number;
  /** How long the guest stood still for the capture. */
  pauseMs: number;
}

/** Runs a bake's steps in its VM, then captures that and names the result. */
export async function finishBake(
  store: Store,
  lease: Lease,
  vm: Vm,
  before: Recipe,
  options: BakeOptions,
): Promise<BakeResult> {
  vm.network.onNotice = (message) => options.onProgress?.({ kind: "notice", message });
  const recipe = [...before, ...(await runSteps(vm, options.steps ?? [], options))];
  const { snapshot, pauseMs } = await vm.capture({ ...options, recipe }, async (capture) => {
    await lease.hold(capture.snapshot);
    return capture;
  });
  await store.setTag(options.tag, snapshot, { ...options, replace: true });
  const bytesOf = (links: typeof snapshot.links): number =>
    blobsOf({ links }).reduce((sum, { size }) => sum + size, 0);
  return {
    tag: options.tag,
    snapshot,
    linkBytes: bytesOf(snapshot.links.slice(-1)),
    totalBytes: bytesOf(snapshot.links),
    pauseMs,
  };
}
