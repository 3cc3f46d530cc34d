import { ForkdError } from "../../schemas/errors.js";
import { ROOT_USER } from "../agent/files.js";
import { commandMessage, type StepProgram } from "../bake/step-program.js";
import type { Action } from "../bake/steps.js";
import type { Entry } from "../image/entry.js";
import { sized, u32 } from "../monitor/wire.js";
import { withSettings } from "../vm/guest-defaults.js";
import { loadCache, saveCache } from "./cache-mount.js";
import type { Item } from "./file-tree.js";
import type { Mount, RunStep } from "./plan.js";
import { offerSecrets, type Secrets } from "./secrets.js";
import { digestOfItems, itemsOf, nameOf, type Supplies } from "./sources.js";
import { archiveOf, unpack } from "./unpack.js";

/** Holds what binds and caches show, while their command runs. It is on the disk, which is larger than memory. */
const STAGING = "/.forkd-step";
const KINDS = { bind: 0, cache: 0, tmpfs: 1, secret: 2 };

export interface RunSupplies extends Supplies {
  secrets: Secrets;
  /** Caches then start empty. */
  noCache: boolean;
}

export async function commandAction(step: RunStep, supplies: RunSupplies): Promise<Action> {
  const { command, args, env, workdir, user, defaults, folders } = step;
  const bound = new Map<Mount, Item>();
  const described: string[] = [];
  for (const mount of step.mounts) {
    if (mount.kind === "bind") {
      const [item, other] = await itemsOf(mount.source, supplies);
      if (!item || other)
        throw new ForkdError("FORKD_BAD_INPUT", `${nameOf(mount.source)} is not one file or folder`);
      bound.set(mount, item);
    }
    described.push(await describe(mount, bound.get(mount)));
  }
  const contained = step.isOffline ? "offline" : "online";
  const mounts = described.length > 0 ? described : undefined;
  return {
    record: { kind: "exec", command, args, contained, mounts, env, workdir, user, defaults, folders },
    perform: (program) => perform(program, step, bound, supplies),
  };
}

/** Those of `given` that the step mounts. */
export function secretsOf({ mounts }: RunStep, given: Secrets): Secrets {
  const ids = mounts.flatMap((mount) => (mount.kind === "secret" ? mount.id : []));
  return new Map([...given].filter(([id]) => ids.includes(id)));
}

async function perform(
  program: StepProgram,
  step: RunStep,
  bound: Map<Mount, Item>,
  supplies: RunSupplies,
): Promise<void> {
  const mounts = step.mounts
    .filter((mount) => mount.kind !== "secret" || supplies.secrets.has(mount.id))
    .sort((a, b) => a.target.length - b.target.length);
  const folderOf = (mount: Mount): string => `${STAGING}/${mounts.indexOf(mount)}`;
  for (const mount of mounts) {
    const item = bound.get(mount);
    if (item) await unpack(program, STAGING, "", archiveOf(renamed(item, `/${mounts.indexOf(mount)}`)));
    if (mount.kind === "cache") await loadCache(program, mount, folderOf(mount), supplies.noCache);
  }

  const secrets = mounts.flatMap(
    (mount) => (mount.kind === "secret" && supplies.secrets.get(mount.id)) || [],
  );
  const { unrecordedEnv = [] } = step;
  const hasSecrets = secrets.length + unrecordedEnv.length > 0;
  const settings = withSettings(await program.vm.defaults(), step);
  const message = commandMessage(step.args ?? ["/bin/sh", "-c", step.command], settings, {
    isOffline: step.isOffline,
    hasSecrets,
    mounts: mounts.map((mount) => encodeMount(mount, folderOf(mount))),
  });
  const run = (): Promise<void> => program.call(["run"], { feed: (process) => process.write(message) });
  await (hasSecrets ? offerSecrets(program.vm, unrecordedEnv, secrets, run) : run());

  for (const mount of mounts)
    if (mount.kind === "cache" && !mount.isReadOnly) await saveCache(program, mount, folderOf(mount));
  if (mounts.some(({ kind }) => kind === "bind" || kind === "cache"))
    await (await program.vm.files(ROOT_USER)).remove(STAGING);
  if (hasSecrets) await program.call(["release"]);
}

async function* renamed(item: Item, name: string): AsyncGenerator<Entry> {
  const moved = (path: Buffer): Buffer => Buffer.concat([Buffer.from(name), path.subarray(1)]);
  for await (const entry of item.entries()) {
    const path = moved(entry.path);
    yield entry.type === "hardlink" ? { ...entry, path, target: moved(entry.target) } : { ...entry, path };
  }
}

function encodeMount(mount: Mount, folder: string): Buffer {
  const isSecret = mount.kind === "secret";
  const isReadOnly = isSecret || ("isReadOnly" in mount && mount.isReadOnly);
  const numbers = [Number(isReadOnly), ...(isSecret ? [mount.mode, mount.uid, mount.gid] : [0, 0, 0])];
  const source = isSecret ? mount.variable : folder;
  return Buffer.concat([u32(KINDS[mount.kind]), sized(source), sized(mount.target), ...numbers.map(u32)]);
}

/** As in Docker, a step is reused whatever its secrets and caches hold. */
async function describe(mount: Mount, item: Item | undefined): Promise<string> {
  const { kind, target, ...details } = mount;
  const facts =
    item && mount.kind === "bind"
      ? { ...details, source: nameOf(mount.source), digest: await digestOfItems([item]) }
      : details;
  return [kind, target, ...Object.entries(facts).map((pair) => pair.join("="))].join(" ");
}
