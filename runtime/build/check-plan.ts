import { ForkdError } from "../../schemas/errors.js";
import { MAX_DEPTH, MAX_LINKS } from "../../schemas/manifest.js";
import { isLocalTag, parseLocalTag, parseReference } from "../../schemas/reference.js";
import { checkMachine } from "../bake/boot.js";
import { checkSteps } from "../bake/steps.js";
import { checkSize } from "../image/ext4/geometry.js";
import { locateSource } from "../image/locate-source.js";
import { type NetworkOptions, planNetwork } from "../network/plan.js";
import type { Policy } from "../network/rules.js";
import { partOf } from "./add-files.js";
import { contextTree } from "./context-tree.js";
import { checkUrl } from "./download.js";
import { selectItems } from "./file-tree.js";
import {
  type Base,
  type BuildPlan,
  type BuildStep,
  type Chain,
  SCRATCH,
  sourcesOf,
  stagesOf,
} from "./plan.js";
import { checkAt, runAt, withPosition } from "./position.js";
import type { Secrets } from "./secrets.js";

/** Stands for the value of a variable that a base may set, while that base has not been read. */
export const UNKNOWN = "\uFFFD";

export interface CheckOptions extends NetworkOptions {
  secrets?: Secrets | undefined;
}

/** Finds every mistake that needs neither a guest nor the network to be found. */
export async function checkPlan(plan: BuildPlan, options: CheckOptions): Promise<void> {
  parseLocalTag(plan.tag);
  checkMachine(plan);
  checkSize(plan.diskMib);
  const policy = planNetwork(options);
  for (const { base, steps } of [...stagesOf(plan), plan]) {
    checkAt(base.at, () => checkBase(base));
    checkDepth({ base, steps });
    for (const { step, tag, at } of steps) {
      await runAt(at, async () => {
        if (tag !== undefined) parseLocalTag(tag);
        await checkStep(step, policy, options.secrets);
      });
    }
  }
}

/** `baseLinks` is how many links the base has, once that is known. */
export function checkDepth({ base, steps }: Chain, baseLinks = 0): void {
  const room = "from" in base ? Math.min(MAX_LINKS - baseLinks, MAX_DEPTH) : MAX_DEPTH;
  const extra = steps[room];
  if (!extra) return;
  const before = room < MAX_DEPTH ? `, and its base has ${MAX_DEPTH - room}` : "";
  const hint = `Join some commands with &&${before && ", or merge the base's links with `forkd snapshot-compact`"}.`;
  const message = `a snapshot has at most ${MAX_DEPTH} steps${before}`;
  throw withPosition(extra.at, new ForkdError("FORKD_LIMIT", message, { hint }));
}

function checkBase(base: Base): void {
  if ("from" in base) {
    if (!isLocalTag(base.from.trim())) parseReference(base.from);
    return;
  }
  if (base.image !== SCRATCH) locateSource(base.image);
  if (base.tag !== undefined) parseLocalTag(base.tag);
}

async function checkStep(step: BuildStep, policy: Policy, secrets: Secrets | undefined): Promise<void> {
  if (step.kind !== "add" && step.kind !== "run") return checkSteps([step]);
  for (const source of sourcesOf(step)) {
    if (source.kind === "url" && !source.url.includes(UNKNOWN)) checkUrl(new URL(source.url), policy);
    if (source.kind !== "files" || "stage" in source.origin || source.pattern.includes(UNKNOWN)) continue;
    const items = await selectItems(contextTree(source.origin.folder, source.origin.ignore), source);
    if (step.kind === "add" && step.unpacks) for (const item of items) await partOf(item, true);
  }
  for (const mount of step.kind === "run" ? step.mounts : []) {
    if (mount.kind !== "secret" || mount.id.includes(UNKNOWN)) continue;
    const value = secrets?.get(mount.id);
    if (mount.variable && value?.includes(0))
      throw new ForkdError(
        "FORKD_BAD_INPUT",
        `the secret ${mount.id} holds a NUL, so it cannot be a variable`,
      );
    if (value || !mount.isRequired) continue;
    throw new ForkdError("FORKD_BAD_INPUT", `the secret ${mount.id} is required, and was not given`, {
      hint: `Add --secret id=${mount.id},src=FILE or --secret id=${mount.id},env=VARIABLE.`,
    });
  }
}
