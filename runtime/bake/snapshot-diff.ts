import { parseLocalTag } from "../../schemas/reference.js";
import type { Engine } from "../engine.js";
import type { FetchOptions } from "../find/find-runnable.js";
import type { Vm } from "../vm/vm.js";
import { withVm } from "./boot.js";
import { type BakeOptions, type BakeResult, finishBake } from "./finish.js";
import { checkSteps } from "./steps.js";
import { withWorkingSet } from "./with-working-set.js";

export interface SnapshotDiffOptions extends BakeOptions, FetchOptions {}

/** Forks `from`, runs the steps in the child, and stores what they changed as a link over it. */
export async function snapshotDiff(
  engine: Engine,
  from: string,
  options: SnapshotDiffOptions,
): Promise<BakeResult> {
  const tag = parseLocalTag(options.tag);
  checkSteps(options.steps ?? []);
  const [vm] = (await engine.fork(from, { ...options, n: 1 })) as [Vm];
  const baked = await withVm(vm, options, () =>
    engine.withLease(async (lease) =>
      finishBake(engine.store, lease, vm, [], { ...options, tag, bases: await engine.basesOver(from) }),
    ),
  );
  return withWorkingSet(engine, baked, options);
}
