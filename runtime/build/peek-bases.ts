import { join } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { Lease } from "../../store/local/lease.js";
import type { Store } from "../../store/open-store.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { PartialFetch } from "../../store/transfer/pull.js";
import { type FindOptions, findSnapshot } from "../find/find-snapshot.js";
import { checkFormat } from "../host/check-platform.js";
import { buildDisk } from "../image/build-disk.js";
import { locateSource } from "../image/locate-source.js";
import { type BaseFacts, type BaseReader, endsInCmd } from "./bases.js";
import { checkDepth } from "./check-plan.js";
import { type Base, type BuildPlan, type Machine, SCRATCH } from "./plan.js";
import { runAt } from "./position.js";

/** Ends a pull once the recipes have arrived. */
class HasIndexes extends Error {
  readonly snapshot: Snapshot;

  constructor(snapshot: Snapshot) {
    super();
    this.snapshot = snapshot;
  }
}

/** Reads bases for a dry run. It starts no guest, moves no tag, and fetches no layer and no page. */
export class BasePeeker implements BaseReader {
  readonly store: Store;
  readonly #lease: Lease;
  readonly #machine: Machine;
  readonly #options: FindOptions;
  readonly #facts = new Map<string, Promise<BaseFacts>>();
  readonly #warnings = new Set<string>();

  constructor(store: Store, lease: Lease, machine: Machine, options: FindOptions) {
    this.store = store;
    this.#lease = lease;
    this.#machine = machine;
    this.#options = options;
  }

  read(base: Base): Promise<BaseFacts> {
    const key = JSON.stringify({ ...base, at: undefined });
    const facts = this.#facts.get(key) ?? ("from" in base ? this.#snapshot(base) : this.#image(base.image));
    this.#facts.set(key, facts);
    return facts;
  }

  /** A registry that does not answer says nothing about the file, so that is only a warning. */
  async unlessUnreachable<T>(name: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!hasErrno(error, "FORKD_HUB_UNREACHABLE")) throw error;
      const message = `Warning: the base ${name} was not checked: ${(error as Error).message}`;
      if (!this.#warnings.has(name)) this.#options.onProgress?.({ kind: "notice", message });
      this.#warnings.add(name);
      return undefined;
    }
  }

  async #image(name: string): Promise<BaseFacts> {
    if (name === SCRATCH) return { recipes: [], launch: {} };
    if (this.#options.pull === "never" && "name" in locateSource(name))
      throw new ForkdError("FORKD_HUB_UNREACHABLE", "with --pull never, no registry is asked");
    const { scratch } = this.#lease;
    const { launch = {}, ...settings } = await buildDisk(name, {
      signal: this.#options.signal,
      out: join(scratch, "rootfs.ext4"),
      scratch,
      sizeMib: this.#machine.diskMib,
      skipsLayers: true,
    });
    return { recipes: [[{ kind: "image", kernel: "", ...settings }]], launch };
  }

  async #snapshot({ from, withoutCmd }: Extract<Base, { from: string }>): Promise<BaseFacts> {
    const accept = async (snapshot: Snapshot, fetchOnly?: PartialFetch): Promise<void> => {
      await fetchOnly?.("indexes");
      throw new HasIndexes(snapshot);
    };
    const snapshot = await findSnapshot(this.store, this.#lease, from, { ...this.#options, accept }).catch(
      (error) => (error instanceof HasIndexes ? error.snapshot : Promise.reject(error)),
    );
    // Any other misfit may be mended by a reboot.
    if (!snapshot.platform) checkFormat(from, snapshot.platform);
    const recipes = await this.store.recipes(snapshot);
    return { recipes: withoutCmd && endsInCmd(recipes) ? recipes.slice(0, -1) : recipes };
  }
}

export async function withPeeker<T>(
  store: Store,
  machine: Machine,
  options: FindOptions,
  work: (peeker: BasePeeker) => Promise<T>,
): Promise<T> {
  const lease = await store.lease();
  try {
    return await work(new BasePeeker(store, lease, machine, options));
  } finally {
    await lease.close();
  }
}

/** Refuses what a build of this recipe would refuse in its base. */
export function peekAtBase(store: Store, plan: BuildPlan, options: FindOptions): Promise<void> {
  const { base } = plan;
  return withPeeker(store, plan, options, async (peeker) => {
    const read = (): Promise<BaseFacts> => peeker.read(base);
    const name = "from" in base ? base.from : base.image;
    const facts = await runAt(base.at, () => peeker.unlessUnreachable(name, read));
    if (facts) checkDepth(plan, facts.recipes.length);
  });
}
