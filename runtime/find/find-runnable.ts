import { createHash } from "node:crypto";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl, storeName } from "../../schemas/hub-url.js";
import type { Platform } from "../../schemas/platform.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Recipe } from "../../schemas/recipe.js";
import type { Lease } from "../../store/local/lease.js";
import type { Store } from "../../store/open-store.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { PartialFetch } from "../../store/transfer/pull.js";
import { ARCH, checkCpu, checkFormat, StateRefused } from "../host/check-platform.js";
import type { Hosts } from "../host/hosts.js";
import type { Supervisor } from "../monitor/supervisor.js";
import type { NetworkOptions } from "../network/plan.js";
import { type FindOptions, findSnapshot, holdTag, type PullPolicy } from "./find-snapshot.js";

export interface FetchOptions extends WorkOptions, NetworkOptions {
  /** When to ask the hub; by default only for a snapshot that is `missing`. */
  pull?: PullPolicy | undefined;
  /** Lets a branch that cannot resume here be booted from its disk, without its processes and variables. */
  reboot?: boolean | undefined;
  /** @internal In place of the engine's own token. */
  hubToken?: string | undefined;
}

/** A snapshot that resumes on this host. */
export interface Runnable {
  snapshot: Snapshot;
  platform: Platform;
  supervisor: Supervisor;
  /** Whether it stands in for the one that was asked for, which cannot resume here. */
  isRebooted: boolean;
}

type Options = FetchOptions & FindOptions;

/** Ends a pull early, once all that a reboot needs has arrived. */
class NeedsReboot extends Error {
  readonly snapshot: Snapshot;

  constructor(snapshot: Snapshot, misfit: ForkdError) {
    super(misfit.message, { cause: misfit });
    this.snapshot = snapshot;
  }
}

/**
 * Finds or fetches `name`, and checks it against this host before any of its memory is downloaded. If it
 * cannot resume here, its disk is booted again, once. The lease holds the result.
 */
export async function findRunnable(
  store: Store,
  hosts: Hosts,
  lease: Lease,
  name: string,
  options: Options,
): Promise<Runnable> {
  const admit = async (snapshot: Snapshot, isRebooted = false): Promise<Runnable> => {
    const platform = checkFormat(name, snapshot.platform);
    const supervisor = await hosts.supervisorFor(platform.guest, options);
    checkCpu(name, platform, await supervisor.cpu);
    const refusal = supervisor.refusedStates.get(snapshot.digest);
    if (refusal) throw new StateRefused(name, refusal);
    return { snapshot, platform, supervisor, isRebooted };
  };
  /** Why the snapshot has to be booted again, if it has. Throws if that would not help. */
  const misfitOf = (snapshot: Snapshot): Promise<ForkdError | undefined> =>
    admit(snapshot).then(
      () => undefined,
      (error) => {
        const canBoot = snapshot.platform?.arch === ARCH && snapshot.platform.guest === "linux";
        if (canBoot && error instanceof ForkdError && error.code === "FORKD_INCOMPATIBLE_PLATFORM")
          return error;
        throw error;
      },
    );

  const ownName = storeName(name, parseHubUrl(options.hub ?? process.env.FORKD_HUB_URL));
  const tag = rebootTag(ownName);
  /** An earlier reboot that resumes here: of `original`, or else of whatever the name stood for then. */
  const earlierReboot = async (original?: Snapshot): Promise<Snapshot | undefined> => {
    const snapshot = await holdTag(store, lease, tag);
    if (!snapshot || (await misfitOf(snapshot))) return undefined;
    const steps = (await store.recipes(snapshot)).flat();
    const boot = steps.findLast((step) => step.kind === "boot");
    if (original && boot?.instead_of !== original.digest) return undefined;
    checkReplayable(steps, `${name} cannot resume here`, options);
    return snapshot;
  };
  const standIn = (snapshot: Snapshot): Promise<Runnable> => {
    const message = `${name} cannot resume on this host. Forking ${tag}: its disk, booted again, with its warm steps replayed.`;
    const remedy = " Once a snapshot for this CPU is pushed with --add-platform, --pull always fetches it.";
    options.onProgress?.({ kind: "notice", message: ownName.includes("/") ? message + remedy : message });
    return admit(snapshot, true);
  };
  const mustBoot = async (snapshot: Snapshot, misfit: ForkdError): Promise<void> => {
    const steps = (await store.recipes(snapshot)).flat();
    if (!steps.some((step) => step.kind === "boot")) throw misfit;
    checkReplayable(steps, misfit.message, options);
  };
  const accept = async (snapshot: Snapshot, fetchOnly?: PartialFetch): Promise<void> => {
    const misfit = await misfitOf(snapshot);
    if (!misfit) return;
    if (!(await earlierReboot(snapshot))) {
      await fetchOnly?.("indexes");
      await mustBoot(snapshot, misfit);
      await fetchOnly?.("disk");
    }
    throw new NeedsReboot(snapshot, misfit);
  };

  const hostVendor = async (guest: string): Promise<string> =>
    (await (await hosts.supervisorFor(guest, options)).cpu).vendor;

  // A snapshot that was fetched only in part has no tag, so its reboot is what says that it is here.
  const isRemote = ownName.includes("/") && options.pull !== "always" && !(await store.getTag(ownName));
  const remembered = isRemote ? await earlierReboot() : undefined;
  if (remembered) return standIn(remembered);
  try {
    const snapshot = await findSnapshot(store, lease, name, { ...options, accept, hostVendor });
    await accept(snapshot);
    return await admit(snapshot);
  } catch (error) {
    if (!(error instanceof NeedsReboot)) throw error;
    const bootOnce = async (): Promise<Snapshot> => {
      const earlier = await earlierReboot(error.snapshot);
      if (earlier) return earlier;
      options.onProgress?.({ kind: "notice", message: `${error.message}. Booting its disk again, once.` });
      const { reboot } = await import("../bake/reboot.js");
      return reboot(store, hosts, lease, error.snapshot, {
        onProgress: options.onProgress,
        signal: options.signal,
        network: options.network,
        tag,
      });
    };
    return standIn(await store.withLock(`reboot ${tag}`, bootOnce, options.signal));
  }
}

function checkReplayable(steps: Recipe, misfit: string, { reboot }: Options): void {
  if (reboot || !steps.some((step) => step.kind === "branch")) return;
  throw new ForkdError("FORKD_INCOMPATIBLE_PLATFORM", `${misfit}, and it is a branch of a running sandbox`, {
    hint: "Fork it on a host like the one that made it. Or add --reboot, which keeps its disk and loses its processes and variables.",
  });
}

/**
 * The local tag that keeps the reboot of what the store calls `name`. A daemon's users fork by digest and choose
 * the rest of the name, so there the hash is too long for one to find a name with another's tag.
 */
export function rebootTag(name: string): string {
  const digits = name.includes("@") ? 32 : 8;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, digits);
  const last =
    name
      .split("/")
      .at(-1)
      ?.replace(/[:@].*/, "") ?? "";
  return `rebooted-${last.slice(0, 48 - digits)}-${hash}`;
}
