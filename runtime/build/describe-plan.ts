import { UNKNOWN } from "./check-plan.js";
import { type BuildPlan, type Chain, stagesOf } from "./plan.js";
import { nameOf } from "./sources.js";

/** What `--dry-run` prints. A variable that an unread base may set stays as it is written. */
export function describePlan(plan: BuildPlan): unknown {
  const { tag, memoryMib: memory_mib, vcpus, diskMib: disk_mib, sample: profile } = plan;
  const stages = stagesOf(plan).map((stage) => ({ name: stage.name, ...describeChain(stage) }));
  const { base, steps } = describeChain(plan);
  const all = {
    tag,
    base,
    memory_mib,
    vcpus,
    disk_mib,
    stages: stages.length > 0 ? stages : undefined,
    steps,
    profile,
  };
  return JSON.parse(JSON.stringify(all).replaceAll(UNKNOWN, ""));
}

function describeChain({ base: { at: _at, ...base }, steps }: Chain) {
  return {
    base: { ...base, withoutCmd: undefined },
    steps: steps.map(({ step, tag }) => {
      if (step.kind === "add") {
        const { sources, mode, ...rest } = step;
        return { ...rest, kind: "copy", sources: sources.map(nameOf), mode: mode?.toString(8), tag };
      }
      if (step.kind !== "run") return { ...step, tag };
      const { mounts, isOffline, unrecordedEnv: _unrecorded, ...rest } = step;
      const shown = mounts.map(({ kind, target }) => ({ kind, target }));
      return { ...rest, kind: "exec", mounts: shown, offline: isOffline || undefined, tag };
    }),
  };
}
