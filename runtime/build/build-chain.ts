import { isDeepStrictEqual } from "node:util";
import type { Recipe } from "../../schemas/recipe.js";
import { storedDisk } from "../../store/operations/open-disk.js";
import type { Snapshot } from "../../store/snapshot.js";
import { checkMachine, withVm } from "../bake/boot.js";
import { bakeBase, bootStep } from "../bake/from-image.js";
import { reboot } from "../bake/reboot.js";
import type { SnapshotDiffOptions } from "../bake/snapshot-diff.js";
import { type Action, actionOf, describeStep, runAction } from "../bake/steps.js";
import { guestDefaults, withSettings } from "../vm/guest-defaults.js";
import type { Vm } from "../vm/vm.js";
import { addAction } from "./add-files.js";
import { type Bases, prefixOf } from "./bases.js";
import type { Base, BuildStep, Chain, Machine, PlannedStep } from "./plan.js";
import { runAt } from "./position.js";
import { commandAction, type RunSupplies, secretsOf } from "./run-command.js";
import { checkNoSecret, type Secrets } from "./secrets.js";

/** A chain whose links may be reused. */
export interface Earlier {
  snapshot: Snapshot;
  recipes: Recipe[];
}

/** What all the chains of one build share. */
export interface Workshop {
  bases: Bases;
  machine: Machine;
  earlier: Earlier[];
  supplies: RunSupplies;
  options: Omit<SnapshotDiffOptions, "tag" | "steps">;
}

export interface BuiltChain {
  head: Snapshot;
  reusedSteps: number;
}

/** Reuses the links of unchanged steps, and runs the others. `tag` follows, so that a build that ends early goes on from there. */
export async function buildChain(
  workshop: Workshop,
  { base, steps }: Chain,
  tag: string,
  stage?: string,
): Promise<BuiltChain> {
  const { bases, earlier, supplies, options } = workshop;
  const { engine, lease } = bases;
  const label = stage === undefined ? "" : ` of the stage ${stage}`;
  let head = await runAt(base.at, () => findBase(workshop, base, tag));
  const history = (await engine.store.recipes(head)).flat();
  const prepare = (planned: PlannedStep): Promise<Action> =>
    runAt(planned.at, () =>
      actionFor(planned.expandsEnv ? expanded(planned.step, history) : planned.step, supplies),
    );

  let reusedSteps = 0;
  let first: Action | undefined;
  for (const planned of steps) {
    first = await prepare(planned);
    const next = !planned.isForced && reuse(earlier, head, [first.record]);
    if (!next) break;
    head = next;
    history.push(first.record);
    reusedSteps++;
  }
  if (reusedSteps > 0)
    options.onProgress?.({
      kind: "notice",
      message: `Reusing ${reusedSteps} of ${steps.length} steps${label}`,
    });
  if (reusedSteps === steps.length) return { head, reusedSteps };

  await engine.store.setTag(tag, head, { replace: true });
  const [vm] = (await engine.fork(tag, { ...options, n: 1 })) as [Vm];
  vm.network.onNotice = (message) => options.onProgress?.({ kind: "notice", message });
  await withVm(vm, options, async () => {
    for (const [index, planned] of [...steps.entries()].slice(reusedSteps)) {
      const action = index === reusedSteps ? (first as Action) : await prepare(planned);
      const title = `step ${index + 1} of ${steps.length}${label} (${describeStep(action.record)})`;
      await runAt(planned.at, async () => {
        await runAction(vm, action, title, history, options);
        const recipe = [action.record];
        head = await vm.capture({ ...options, recipe, isCold: planned.isCold }, async ({ snapshot }) => {
          await lease.hold(snapshot);
          return snapshot;
        });
        const secrets = secretsAtRisk(planned.step, supplies.secrets, stage);
        if (secrets.size > 0) await checkNoSecret(await storedDisk(engine.store, lease, tag, head), secrets);
      });
      await engine.store.setTag(tag, head, { ...options, replace: true });
      history.push(action.record);
    }
  });
  return { head, reusedSteps };
}

/** A `COPY` of the context takes a secret's file along. That does no harm in a stage, which is not shipped. */
function secretsAtRisk(step: BuildStep, given: Secrets, stage: string | undefined): Secrets {
  if (step.kind === "run") return secretsOf(step, given);
  return (step.kind === "add" || step.kind === "copy") && stage === undefined ? given : new Map();
}

async function findBase(workshop: Workshop, base: Base, tag: string): Promise<Snapshot> {
  const { bases, machine, earlier, options } = workshop;
  if ("from" in base) {
    const parent = await bases.snapshot(base);
    return base.mayResize ? resized(workshop, parent, tag) : parent;
  }
  const [memoryMib, vcpus] = checkMachine(machine);
  const source = await bases.image(base.image);
  const alike = earlier.filter(
    ({ snapshot: { platform } }) => platform?.memory_mib === memoryMib && platform.vcpus === vcpus,
  );
  const boot = { ...options, tag, memoryMib, vcpus, cpu: machine.cpu };
  return (
    reuse(alike, source.root, [bootStep(machine)]) ??
    (await bakeBase(bases.engine, bases.lease, source, boot)).snapshot
  );
}

async function resized(
  { bases: { engine, lease }, machine, earlier, options }: Workshop,
  parent: Snapshot,
  tag: string,
): Promise<Snapshot> {
  const { memoryMib = parent.platform?.memory_mib, vcpus = parent.platform?.vcpus } = machine;
  const fits = ({ platform }: Snapshot): boolean =>
    platform?.memory_mib === memoryMib && platform?.vcpus === vcpus;
  if (fits(parent)) return parent;
  for (const { snapshot, recipes } of earlier.filter((each) => fits(each.snapshot))) {
    const at = recipes.findIndex(([step]) => step?.kind === "boot" && step.instead_of === parent.digest);
    if (at >= 0) return prefixOf(snapshot, at + 1);
  }
  const message = `The base has another size, so its disk is booted with ${memoryMib} MiB and ${vcpus} vCPUs`;
  options.onProgress?.({ kind: "notice", message });
  return reboot(engine.store, engine.hosts, lease, parent, { ...options, tag, memoryMib, vcpus });
}

async function actionFor(step: BuildStep, supplies: RunSupplies): Promise<Action> {
  const action = await (step.kind === "add"
    ? addAction(step, supplies)
    : step.kind === "run"
      ? commandAction(step, supplies)
      : actionOf(step));
  // As it will be read back, without the fields that are undefined.
  return { ...action, record: JSON.parse(JSON.stringify(action.record)) };
}

/** A name that is not set stays as it is written, so that a `$` in a password does no harm. */
function expanded(step: BuildStep, history: Recipe): BuildStep {
  const expand = (entries: string[] | undefined, env: Record<string, string> = {}): string[] | undefined =>
    entries?.map((entry) =>
      entry.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, braced, name = braced) =>
        Object.hasOwn(env, name) ? (env[name] as string) : whole,
      ),
    );
  const before = guestDefaults([history]);
  const defaults = step.defaults && { ...step.defaults, env: expand(step.defaults.env, before.env) };
  const own = "env" in step && { env: expand(step.env, withSettings(before, defaults ?? {}).env) };
  return { ...step, ...own, defaults };
}

/** The link over `parent` that an earlier build made by this recipe, as a snapshot. */
function reuse(earlier: Earlier[], parent: Snapshot, recipe: Recipe): Snapshot | undefined {
  const at = parent.links.length;
  const found = earlier.find(
    ({ snapshot, recipes }) =>
      snapshot.links[at - 1]?.id === parent.links[at - 1]?.id && isDeepStrictEqual(recipes[at], recipe),
  );
  return found && prefixOf(found.snapshot, at + 1);
}
