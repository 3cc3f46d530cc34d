import type { Digest } from "../../schemas/digest.js";
import { parseLocalTag } from "../../schemas/reference.js";
import { digestOf } from "../../schemas/sha256.js";
import type { Lease } from "../../store/local/lease.js";
import { storedDisk } from "../../store/operations/open-disk.js";
import { type Snapshot, withoutWorkingSet } from "../../store/snapshot.js";
import type { SnapshotDiffOptions } from "../bake/snapshot-diff.js";
import type { Engine } from "../engine.js";
import { holdTag } from "../find/find-snapshot.js";
import { planNetwork } from "../network/plan.js";
import { profileBake } from "../profile/profile.js";
import { digestOfSample, type Sample } from "../profile/sample.js";
import { Bases, prefixOf } from "./bases.js";
import { buildChain, type Earlier, type Workshop } from "./build-chain.js";
import { type CheckOptions, checkDepth, checkPlan } from "./check-plan.js";
import { diskTree } from "./disk-tree.js";
import { type BuildPlan, type Stage, stagesOf } from "./plan.js";
import { runAt } from "./position.js";

export interface BuildOptions extends Omit<SnapshotDiffOptions, "tag" | "steps">, CheckOptions {
  /** Runs every step again. */
  noCache?: boolean | undefined;
  /** More local tags whose links may be reused. */
  cacheFrom?: string[] | undefined;
}

export interface BuildResult {
  tag: string;
  digest: Digest;
  /** In all stages. */
  reusedSteps: number;
  bakedSteps: number;
}

/**
 * Makes one link for each step, and reuses the links of unchanged steps. It finds them in the chains that
 * the plan's own tags name, so there is no cache to clean, and a stranger's snapshot cannot pose as one.
 */
export function build(engine: Engine, plan: BuildPlan, options: BuildOptions): Promise<BuildResult> {
  return engine.withLease((lease) => buildOn(new Bases(engine, lease, plan, options), plan, options));
}

/** For a plan that was made with a look at its bases. */
export async function buildOn(bases: Bases, plan: BuildPlan, options: BuildOptions): Promise<BuildResult> {
  await checkPlan(plan, options);
  const { engine, lease, store } = bases;
  for (const chain of [...stagesOf(plan), plan])
    checkDepth(chain, (await runAt(chain.base.at, () => bases.read(chain.base))).recipes.length);
  const tag = parseLocalTag(plan.tag);
  const partial = sideTag(tag, "partial");
  const baseTag = "tag" in plan.base ? plan.base.tag : undefined;
  const names = [baseTag, ...plan.steps.map((each) => each.tag)].map((name) => name && parseLocalTag(name));
  const stages = new Map(stagesOf(plan).map((stage) => [stage, sideTag(tag, `stage-${stage.name}`)]));

  const work = async (): Promise<BuildResult> => {
    const earlier: Earlier[] = [];
    const own = [partial, tag, ...names, ...stages.values(), ...(options.cacheFrom ?? [])];
    for (const name of options.noCache ? [] : own) {
      const snapshot = name && (await holdTag(store, lease, name));
      if (snapshot) earlier.push({ snapshot, recipes: await store.recipes(snapshot) });
    }
    const { signal, onProgress, secrets = new Map(), noCache = false } = options;
    const policy = planNetwork(options);
    const supplies = {
      trees: new Map(),
      policy,
      scratch: lease.scratch,
      secrets,
      noCache,
      signal,
      onProgress,
    };
    const workshop: Workshop = { bases, machine: plan, earlier, supplies, options };
    let [reusedSteps, allSteps] = [0, plan.steps.length];
    for (const [stage, name] of stages) {
      reusedSteps += await buildStage(workshop, stage, name);
      allSteps += stage.steps.length;
    }
    const { head, ...last } = await buildChain(workshop, plan, partial);
    reusedSteps += last.reusedSteps;

    // First, and under the other name, so that a sample that fails moves no tag.
    const result = await profiled(engine, lease, partial, head, earlier, plan.sample, options);
    let madeFrom = "from" in plan.base ? await engine.basesOver(plan.base.from) : [];
    for (const [index, name] of names.entries()) {
      const snapshot = prefixOf(head, head.links.length - (plan.steps.length - index));
      if (!name || name === tag) continue;
      const named =
        snapshot.digest === head.digest
          ? result
          : await profiled(engine, lease, name, snapshot, earlier, undefined, options);
      await store.setTag(name, named, { replace: true, bases: madeFrom });
      madeFrom = await engine.basesOver(name);
    }
    await store.setTag(tag, result, { replace: true, bases: madeFrom });
    await store.removeTag(partial);
    return { tag, digest: result.digest, reusedSteps, bakedSteps: allSteps - reusedSteps };
  };
  return store.withLock(`build ${partial}`, work, options.signal);
}

/** Makes a stage's files available to later steps. Returns how many of its steps were reused. */
async function buildStage(workshop: Workshop, stage: Stage, tag: string): Promise<number> {
  const { bases, earlier, supplies } = workshop;
  const { store } = bases.engine;
  const { base, steps, name } = stage;
  let [head, reusedSteps]: [Snapshot | undefined, number] = [undefined, 0];
  if (steps.length === 0) {
    // Its disk is all that is needed, so nothing is booted.
    head = await runAt(base.at, async () =>
      "from" in base ? bases.snapshot(base) : (await bases.image(base.image)).root,
    );
  } else {
    ({ head, reusedSteps } = await buildChain(workshop, stage, tag, name));
    await store.setTag(tag, head, { replace: true });
    earlier.unshift({ snapshot: head, recipes: await store.recipes(head) });
  }
  supplies.trees.set(
    stage,
    await diskTree(await storedDisk(store, bases.lease, name, head), `the stage ${name}`),
  );
  return reusedSteps;
}

/** A tag that a build keeps beside its own. A long one ends in a hash, so that two builds never share it. */
function sideTag(tag: string, suffix: string): string {
  const whole = `${tag.replace(/^-/, "_")}.${suffix}`;
  return whole.length <= 64
    ? whole
    : `${whole.slice(0, 55).replace(/:$/, "")}.${digestOf(Buffer.from(whole)).slice(-8)}`;
}

/** A machine with a working set: one that an earlier build or `forkd profile` recorded, or a new one, under `tag`. */
async function profiled(
  engine: Engine,
  lease: Lease,
  tag: string,
  machine: Snapshot,
  earlier: Earlier[],
  sample: Sample | undefined,
  options: BuildOptions,
): Promise<Snapshot> {
  if (options.profile === false) return machine;
  for (const { snapshot } of earlier.filter(
    (each) => withoutWorkingSet(each.snapshot).digest === machine.digest,
  )) {
    const recorded = await engine.store.workingSet(snapshot);
    if (recorded && (!sample || recorded.sample === digestOfSample(sample))) return snapshot;
  }
  await engine.store.setTag(tag, machine, { replace: true });
  const result =
    (await profileBake(engine, tag, { ...options, sample, timeoutMs: options.stepTimeoutMs })) ?? machine;
  await lease.hold(result);
  return result;
}
