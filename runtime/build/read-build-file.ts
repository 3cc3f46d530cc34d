import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type BuildFile, buildFileSchema } from "../../schemas/build-file.js";
import { ForkdError } from "../../schemas/errors.js";
import { plainIssue } from "../../schemas/plain-issues.js";
import type { Preparation, Settings } from "../../schemas/recipe.js";
import { parseLocalTag } from "../../schemas/reference.js";
import { checkMachine } from "../bake/boot.js";
import { type BakeStep, checkSteps } from "../bake/steps.js";
import { checkSize } from "../image/ext4/geometry.js";
import type { Sample } from "../profile/sample.js";
import { envList } from "../vm/guest-defaults.js";
import type { BuildPlan, BuildStep, Machine, Mount, PlannedStep } from "./plan.js";
import { checkAt } from "./position.js";
import { readSourceFile } from "./read-source-file.js";
import { readToml } from "./toml.js";

const DEFAULT_NAME = "forkd.toml";
const FORMAT_HINT = "docs/guides/recipes.md describes the format.";

type FileStep = BuildFile["step"][number];
type Locate = (...path: PropertyKey[]) => string;

export interface BuildFileOverrides extends Machine {
  tag?: string | undefined;
  image?: string | undefined;
  /** The folder that paths start from; by default the recipe's. */
  context?: string | undefined;
}

/** `typed` is a recipe, or a folder with a forkd.toml. */
export function readBuildFile(typed: string, overrides: BuildFileOverrides = {}): BuildPlan {
  const path = statSync(typed, { throwIfNoEntry: false })?.isDirectory() ? join(typed, DEFAULT_NAME) : typed;
  const refuse = (where: string, reason: string, hint = FORMAT_HINT): ForkdError =>
    new ForkdError("FORKD_BAD_INPUT", `${where}: ${reason}`, { hint });
  if (!existsSync(path))
    throw refuse(
      typed,
      path === typed
        ? "there is no such file or folder"
        : `the folder has no ${DEFAULT_NAME} and no Dockerfile`,
      "Name a recipe or a Dockerfile, or write one: see docs/guides/recipes.md.",
    );

  const { value, lineOf } = readToml(readSourceFile(path), path, FORMAT_HINT);
  const at: Locate = (...keys) => `${path}: line ${lineOf(keys)}`;
  const { data: file, error } = buildFileSchema.safeParse(value, { error: plainIssue });
  if (!file) {
    const issue = error.issues[0] as (typeof error.issues)[number];
    const where = issue.path.map((part) => (typeof part === "number" ? part + 1 : String(part))).join(" ");
    const key = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
    throw refuse(at(...issue.path, ...key), `${where ? `${where}: ` : ""}${issue.message}`);
  }

  const tag = overrides.tag ?? file.tag;
  if (tag === undefined)
    throw refuse(at(), "it names no tag", 'Add tag = "NAME" above the first step, or give --tag.');
  const { memoryMib = file.memory_mib, vcpus = file.vcpus, diskMib = file.disk_mib } = overrides;
  if (overrides.tag === undefined) checkAt(at("tag"), () => parseLocalTag(tag));
  checkAt(at("base_tag"), () => file.base_tag && parseLocalTag(file.base_tag));
  checkAt(at("memory_mib"), () => checkMachine({ memoryMib: file.memory_mib }));
  checkAt(at("vcpus"), () => checkMachine({ vcpus: file.vcpus }));
  checkAt(at("disk_mib"), () => checkSize(file.disk_mib));

  const folder = overrides.context ?? dirname(path);
  const isPath = (image: string): boolean => /^\.{0,2}\//.test(image) || existsSync(resolve(folder, image));
  const image =
    overrides.image ?? (file.image && isPath(file.image) ? resolve(folder, file.image) : file.image);
  if (image === undefined && (memoryMib ?? vcpus ?? diskMib) !== undefined)
    throw refuse(
      at("from"),
      "a parent's machine is fixed",
      "Leave out --mem-size-mib, --vcpus and --size-mib.",
    );
  return {
    tag,
    base:
      image === undefined
        ? { from: file.from ?? "", at: at("from") }
        : { image, tag: file.base_tag, at: overrides.image ? undefined : at("image") },
    memoryMib,
    vcpus,
    diskMib,
    steps: plannedSteps(file, folder, at),
    sample: file.profile && toSample(file.profile),
  };
}

function plannedSteps(file: BuildFile, folder: string, at: Locate): PlannedStep[] {
  const steps = file.step.map((step, index): PlannedStep => {
    const kind = ["copy", "exec", "eval", "start"].find((key) => key in step) ?? "";
    const position = at("step", index, kind);
    checkAt(at("step", index, "tag"), () => step.tag && parseLocalTag(step.tag));
    const user = [file, ...file.step.slice(0, index).filter(isChange)].findLast((each) => each.user)?.user;
    const plain = toStep(step, folder, user);
    const isMisplaced = plain.kind === "copy" && !plain.destination.startsWith("/");
    checkAt(isMisplaced ? at("step", index, "to") : position, () => checkSteps([plain]));
    return { step: withMountsOrOwner(plain, step), tag: step.tag, at: position, expandsEnv: true };
  });
  const top = preparationOf(file, undefined);
  const [first] = steps;
  if (!top.defaults) return steps;
  // With the first step, so that they cost no link.
  if (first && !first.step.defaults)
    return [{ ...first, step: { ...first.step, ...top } }, ...steps.slice(1)];
  return [{ step: { kind: "exec", command: "", ...top }, at: at(), expandsEnv: true }, ...steps];
}

function isChange(step: FileStep): boolean {
  return !(step.copy ?? step.exec ?? step.eval ?? step.start);
}

function settingsOf({ env, workdir, user }: Pick<FileStep, "env" | "workdir" | "user">): Settings {
  return { ...(env && { env: envList(env) }), ...(workdir && { workdir }), ...(user && { user }) };
}

/** `lastUser` is the user so far. */
function preparationOf(
  table: Pick<FileStep, "env" | "workdir" | "user">,
  lastUser: string | undefined,
): Preparation {
  const defaults = settingsOf(table);
  const { workdir: path, user: owner = lastUser } = table;
  return {
    ...(Object.keys(defaults).length > 0 && { defaults }),
    ...(path && { folders: [{ path, owner }] }),
  };
}

function toStep(step: FileStep, folder: string, lastUser: string | undefined): BakeStep {
  if (step.copy) return { kind: "copy", source: resolve(folder, step.copy), destination: step.to ?? "" };
  if (step.eval) return { kind: "eval", code: step.eval, ...(step.language && { language: step.language }) };
  const { defaults, ...folders } = preparationOf(step, lastUser);
  if (step.exec) return { kind: "exec", command: step.exec, ...defaults, ...folders };
  const ready = step.ready && { ready: { args: ["/bin/sh", "-c", step.ready] } };
  if (step.start) return { kind: "start", command: step.start, ...ready, ...defaults, ...folders };
  return { kind: "exec", command: "", defaults, ...folders };
}

function withMountsOrOwner(step: BakeStep, { user, secrets = [], caches = [] }: FileStep): BuildStep {
  if (step.kind === "copy" && user)
    return {
      kind: "add",
      sources: [{ kind: "path", path: step.source }],
      destination: step.destination,
      owner: user,
    };
  if (step.kind !== "exec" || secrets.length + caches.length === 0) return step;
  // Open to whichever user the step has: no other program sees them.
  const owner = { uid: 0, gid: 0 };
  const mounts = [
    ...secrets.map(
      (id): Mount => ({
        kind: "secret",
        id,
        target: `/run/secrets/${id}`,
        variable: "",
        isRequired: true,
        mode: 0o444,
        ...owner,
      }),
    ),
    ...caches.map(
      (target): Mount => ({ kind: "cache", id: target, target, isReadOnly: false, mode: 0o777, ...owner }),
    ),
  ];
  return { ...step, kind: "run", mounts };
}

function toSample({ exec, eval: code = "", language }: NonNullable<BuildFile["profile"]>): Sample {
  return exec ? { args: ["sh", "-c", exec] } : { code, language };
}
