import { resolve } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { isBareTag, isRepositoryName, localTagOf, splitVersion } from "../../schemas/reference.js";
import type { Store } from "../../store/open-store.js";
import { candidateNames } from "../../store/operations/find-tag.js";
import { type BaseReader, Bases } from "../build/bases.js";
import { type BuildOptions, type BuildResult, buildOn } from "../build/build.js";
import { type CheckOptions, checkDepth, checkPlan } from "../build/check-plan.js";
import { withPeeker } from "../build/peek-bases.js";
import { type Base, type BuildPlan, SCRATCH, stagesOf } from "../build/plan.js";
import type { Engine } from "../engine.js";
import { NotAnImage } from "../image/container/resolve-image.js";
import { guestDefaults } from "../vm/guest-defaults.js";
import { type DockerfileBuild, type DockerfilePlan, planDockerfile } from "./plan-dockerfile.js";
import type { Parent } from "./stage-draft.js";

export type { DockerfileBuild };

const IMAGE_PREFIX = /^docker(-image)?:\/\//;

type Options = BuildOptions & { hub?: string | undefined };

/** Plans a build without reading any base, and refuses all that can be refused so. */
export async function checkDockerfile(file: DockerfileBuild, options: CheckOptions): Promise<DockerfilePlan> {
  const plan = await planDockerfile(file, async (name) => unreadParent(file, name));
  await checkPlan(plan, options);
  return plan;
}

/** Refuses all that `buildDockerfile` would before a guest starts, and resolves to its plan. */
export async function dryRunDockerfile(
  store: Store,
  file: DockerfileBuild,
  options: Options,
): Promise<BuildPlan> {
  return withPeeker(store, await checkAndWarn(file, options), options, async (peeker) => {
    const plan = await planDockerfile(file, async (name) => {
      const parent = await peeker.unlessUnreachable(name, () => findParent(peeker, file, name, options));
      return parent ?? unreadParent(file, name);
    });
    await checkPlan(plan, options);
    for (const chain of [...stagesOf(plan), plan]) {
      const { base } = chain;
      if ("from" in base && base.withoutCmd) checkDepth(chain, (await peeker.read(base)).recipes.length);
    }
    return plan;
  });
}

export async function buildDockerfile(
  engine: Engine,
  file: DockerfileBuild,
  options: Options,
): Promise<BuildResult> {
  const checked = await checkAndWarn(file, options);
  return engine.withLease(async (lease) => {
    const bases = new Bases(engine, lease, checked, options);
    // Every base is read, and so every instruction is known, before a guest starts.
    const plan = await planDockerfile(file, (name) => findParent(bases, file, name, options));
    return buildOn(bases, plan, options);
  });
}

async function checkAndWarn(file: DockerfileBuild, options: Options): Promise<DockerfilePlan> {
  const checked = await checkDockerfile(file, options);
  for (const name of checked.unusedArgs)
    options.onProgress?.({ kind: "notice", message: `Warning: no ARG asks for the build argument ${name}` });
  return checked;
}

function unreadParent(file: DockerfileBuild, name: string): Parent {
  return { base: certainImage(file, name) ?? (looksLikeTag(name) ? { from: name } : registryImage(name)) };
}

/** A snapshot of the store wins, as a local image does in Docker. Then comes one of the chosen hub, and then an image. */
async function findParent(
  bases: BaseReader,
  file: DockerfileBuild,
  name: string,
  { hub = process.env.FORKD_HUB_URL, onProgress }: Options,
): Promise<Parent> {
  const inherit = async (base: Base): Promise<Parent> => {
    const { recipes, launch } = await bases.read(base);
    const recorded = recipes.flat().flatMap((step) => (step.kind === "exec" && step.launch) || []);
    return { base, inherited: { ...guestDefaults(recipes), launch: launch ?? recorded.at(-1) ?? {} } };
  };
  const asSnapshot = async (): Promise<Parent> => {
    const parent = await inherit({ from: name, withoutCmd: true });
    onProgress?.({ kind: "notice", message: `Starting from the snapshot ${name}` });
    return parent;
  };

  const image = certainImage(file, name);
  if (image) return inherit(image);
  // Or else each build would pile onto the last.
  if ((localTagOf(name) ?? name) !== localTagOf(file.tag) && (await isStored(bases, name, hub)))
    return asSnapshot();
  if (hub && /^[^/.:]+\//.test(name)) {
    try {
      return await asSnapshot();
    } catch (error) {
      if (!hasErrno(error, "FORKD_NO_SUCH_TAG", "FORKD_UNAUTHORIZED")) throw error;
    }
  }
  try {
    return await inherit(registryImage(name));
  } catch (error) {
    if (error instanceof NotAnImage) return asSnapshot();
    if (!isBareTag(name) || !(error instanceof ForkdError)) throw error;
    throw new ForkdError(error.code, `there is no local tag ${name}, and ${error.message}`, {
      hint: error.hint,
      cause: error,
    });
  }
}

async function isStored({ store }: BaseReader, name: string, hub: string | undefined): Promise<boolean> {
  try {
    for (const stored of isBareTag(name) ? [name] : candidateNames(name, hub))
      if (await store.getTag(stored)) return true;
    return false;
  } catch (error) {
    if (hasErrno(error, "FORKD_BAD_REFERENCE")) return false;
    throw error;
  }
}

/** The names that cannot be a snapshot's. */
function certainImage({ context }: DockerfileBuild, name: string): { image: string } | undefined {
  if (name === SCRATCH) return { image: SCRATCH };
  if (IMAGE_PREFIX.test(name)) return registryImage(name.replace(IMAGE_PREFIX, ""));
  return /^\.{0,2}\//.test(name) ? { image: resolve(context, name) } : undefined;
}

/** With the prefix, so that no file of that name is taken for it. */
/** Before the store is asked: `python:3.12` is most likely an image, and no image is called `App:v1`. */
function looksLikeTag(name: string): boolean {
  return isBareTag(name) || (localTagOf(name) !== undefined && !isRepositoryName(splitVersion(name).name));
}

function registryImage(name: string): { image: string } {
  return { image: `docker://${name}` };
}
