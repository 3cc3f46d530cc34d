import { checkMachine } from "../../../runtime/bake/boot.js";
import { Bases } from "../../../runtime/build/bases.js";
import { buildOn } from "../../../runtime/build/build.js";
import type { Base, Machine } from "../../../runtime/build/plan.js";
import { formatImageName, parseImageName } from "../../../runtime/image/container/image-name.js";
import { Spool } from "../../../runtime/image/spool.js";
import type { BuildRequest, TemplateDefinition } from "../../../schemas/e2b-templates.js";
import { ForkdError } from "../../../schemas/errors.js";
import type { WorkOptions } from "../../../schemas/progress.js";
import type { Services } from "../../services.js";
import { ArchiveReader } from "./archive.js";
import type { Build } from "./builds.js";
import { versionOf, withTemplate } from "./names.js";
import { type FindFiles, planSteps } from "./plan-steps.js";
import { copyTag } from "./tags.js";

/** What the clients start from unless they are told otherwise. E2B makes its template `base` of it. */
const BASE_IMAGE = /^e2bdev\/base(:latest)?$/;
const IMAGE_MEMORY_MIB = 1024;
/** A disk is sparse, so room for the steps costs nothing. */
const SPARE_MIB = 8192;

export function checkRequest({ memoryMB, cpuCount }: BuildRequest): void {
  checkMachine({ memoryMib: memoryMB, vcpus: cpuCount });
}

export async function buildTemplate(
  services: Services,
  { name, tags, request, uploads, log }: Build,
  template: TemplateDefinition,
  signal: AbortSignal,
): Promise<void> {
  const { engine } = services;
  const [tag] = tags;
  const login = template.fromImageRegistry;
  const options = {
    signal,
    onProgress: log.onProgress,
    noCache: template.force,
    cacheFrom: (await engine.store.listTags())
      .map((each) => each.tag)
      .filter((each) => versionOf(each, name)),
    imageLogin:
      login &&
      ({
        kind: "password",
        username: login.username,
        secret: login.password,
        source: "the template",
      } as const),
  };
  const spareMib = SPARE_MIB + (request.minFreeDiskMb ?? 0);

  const work = engine.withLease(async (lease) => {
    const bases = new Bases(engine, lease, { spareMib }, options);
    const base = await findBase(bases, template, name, options);
    if ("from" in base) log.add("info", `Starting from the snapshot ${base.from}`);
    if ("from" in base && request.minFreeDiskMb)
      throw new ForkdError("FORKD_BAD_INPUT", `the disk of ${base.from} cannot grow`, {
        hint: "Leave out min_free_disk_mb, or start from an image.",
      });
    const memoryMib = request.memoryMB ?? ("from" in base ? undefined : IMAGE_MEMORY_MIB);
    const machine: Machine = { memoryMib, vcpus: request.cpuCount, spareMib };
    const spool = new Spool(lease.scratch);
    const archives = new ArchiveReader(spool, signal);
    const findFiles: FindFiles = (hash, pattern) => {
      const path = uploads.pathOf(hash);
      if (!path) throw new ForkdError("FORKD_BAD_INPUT", `${pattern} was not uploaded`);
      return archives.read(path, pattern);
    };
    try {
      const { recipes } = await bases.read("from" in base ? { from: base.from } : base);
      const steps = await planSteps(template, base, recipes, findFiles);
      await buildOn(bases, { ...machine, tag, base, steps }, options);
    } finally {
      spool.close();
    }
    await copyTag(services, tag, tags);
  });
  await work.finally(services.noteGarbage);
}

async function findBase(
  bases: Bases,
  template: TemplateDefinition,
  name: string,
  options: WorkOptions,
): Promise<Base> {
  const { fromImage = "", fromTemplate } = template;
  const snapshot = (from: string): Base => ({ from, withoutCmd: true, mayResize: true });
  if (fromTemplate) {
    return withTemplate(fromTemplate, async (from, pull) => {
      await bases.engine.find(bases.lease, from, { ...options, pull });
      return snapshot(from);
    });
  }
  if (BASE_IMAGE.test(fromImage) && name !== "base" && (await bases.store.getTag("base")))
    return snapshot("base");
  // With the prefix, so that no name is taken for a path of this host.
  return { image: `docker://${formatImageName(parseImageName(fromImage))}` };
}
