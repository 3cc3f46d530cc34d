import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { encodeManifest } from "../../schemas/manifest.js";
import type { Launch, Recipe } from "../../schemas/recipe.js";
import type { Lease } from "../../store/local/lease.js";
import type { Store } from "../../store/open-store.js";
import { parseSnapshot, type Snapshot, withoutWorkingSet } from "../../store/snapshot.js";
import { storeImage } from "../bake/from-image.js";
import type { Engine } from "../engine.js";
import type { FetchOptions } from "../find/find-runnable.js";
import type { PullOptions } from "../image/container/registry-image.js";
import { type Base, type Machine, SCRATCH } from "./plan.js";

type BaseOptions = FetchOptions & Pick<PullOptions, "imageLogin">;
type StoredImage = Awaited<ReturnType<typeof storeImage>>;

/** What a plan has to know of a base. */
export interface BaseFacts {
  recipes: Recipe[];
  /** An image's own. That of a snapshot is in its recipes. */
  launch?: Launch | undefined;
}

export interface BaseReader {
  readonly store: Store;
  read(base: Base): Promise<BaseFacts>;
}

/** The images and snapshots that one build starts from. Each is read once, and held by the lease. */
export class Bases implements BaseReader {
  readonly store: Store;
  readonly engine: Engine;
  readonly lease: Lease;
  readonly #options: BaseOptions & Machine;
  readonly #images = new Map<string, StoredImage>();
  readonly #snapshots = new Map<string, Snapshot>();

  constructor(engine: Engine, lease: Lease, { diskMib, spareMib }: Machine, options: BaseOptions) {
    this.store = engine.store;
    this.engine = engine;
    this.lease = lease;
    this.#options = { ...options, diskMib, spareMib };
  }

  async read(base: Base): Promise<BaseFacts> {
    if ("from" in base) return { recipes: await this.store.recipes(await this.snapshot(base)) };
    const { root, launch = {} } = await this.image(base.image);
    return { recipes: await this.store.recipes(root), launch };
  }

  /** Its root link is reproducible, so that link's id says whether the image, the kernel or the agent has changed. */
  async image(name: string): Promise<StoredImage> {
    let stored = this.#images.get(name);
    if (!stored) {
      const source = name === SCRATCH ? await mkdtemp(join(this.lease.scratch, "empty-")) : name;
      stored = await storeImage(this.engine, this.lease, source, this.#options);
      this.#images.set(name, stored);
    }
    return stored;
  }

  async snapshot({ from, withoutCmd }: Extract<Base, { from: string }>): Promise<Snapshot> {
    const snapshot =
      this.#snapshots.get(from) ??
      withoutWorkingSet((await this.engine.find(this.lease, from, this.#options)).snapshot);
    this.#snapshots.set(from, snapshot);
    const isCmd = withoutCmd && endsInCmd(await this.store.recipes(snapshot));
    return isCmd ? prefixOf(snapshot, snapshot.links.length - 1) : snapshot;
  }
}

export function endsInCmd(recipes: Recipe[]): boolean {
  const [step, other] = recipes.at(-1) ?? [];
  return step?.kind === "start" && step.is_cmd === true && !other;
}

export function prefixOf({ links, platform }: Snapshot, length: number): Snapshot {
  return parseSnapshot(encodeManifest({ links: links.slice(0, length), platform }));
}
