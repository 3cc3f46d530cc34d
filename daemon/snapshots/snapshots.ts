import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { LRUCache } from "lru-cache";
import { tagExists } from "../../runtime/vm/branch.js";
import type {
  BootRequest,
  CompactRequest,
  DescribeQuery,
  PullRequest,
  PushRequest,
  RemoveRequest,
  RemoveResult,
  SnapshotDescription,
  SnapshotInfo,
  TransferResult,
} from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl, qualify } from "../../schemas/hub-url.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { formatReference, isLocalTag, parseLocalTag, parseReference } from "../../schemas/reference.js";
import { isStateTag } from "../../schemas/state-tags.js";
import { isTagPattern } from "../../schemas/tag-pattern.js";
import type { TagSummary } from "../../store/local/tag-files.js";
import type { Store } from "../../store/open-store.js";
import { describeTyped } from "../../store/operations/describe.js";
import { pullTyped } from "../../store/operations/pull.js";
import { pushTyped } from "../../store/operations/push.js";
import { expandPatterns, removeTags } from "../../store/operations/remove.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { Context } from "../context.js";
import { stateTagOf, unixNow } from "../records/record.js";
import type { Sandboxes } from "../sandboxes/sandboxes.js";

const KEPT_FAILURES = 256;

/** The store's tags, and those that are on their way. A name may be a tag or a reference. */
export class Snapshots {
  readonly #context: Context;
  readonly #store: Store;
  readonly #sandboxes: Sandboxes;
  /** Being written. */
  readonly #pending = new Map<string, SnapshotInfo>();
  /** Failed with no client waiting. With a digest, the tag went on naming that snapshot. */
  readonly #failures = new LRUCache<string, SnapshotInfo>({ max: KEPT_FAILURES });

  constructor(context: Context, sandboxes: Sandboxes) {
    this.#sandboxes = sandboxes;
    this.#context = context;
    this.#store = context.engine.store;
  }

  /** By tag. */
  async list(): Promise<SnapshotInfo[]> {
    const own = (await this.#store.listTags()).map((summary) => this.#infoOf(summary));
    const stored = (await this.#context.fleetBranches?.listWith(own)) ?? own;
    const failed = [...this.#failures.values()].filter(({ digest }) => !digest);
    const byTag = new Map([...failed, ...stored, ...this.#pending.values()].map((info) => [info.tag, info]));
    return [...byTag.values()].sort((a, b) => (a.tag < b.tag ? -1 : 1));
  }

  async get(name: string): Promise<SnapshotInfo> {
    return (
      this.#pending.get(name) ??
      (await this.#context.fleetBranches?.find(name))?.info ??
      (await this.#failure(name)) ??
      this.#infoOf(await this.#find(name))
    );
  }

  async describe(
    name: string,
    { ask_hub, platform }: DescribeQuery = {},
    options: WorkOptions = {},
  ): Promise<SnapshotDescription> {
    this.checkWhole(name);
    const branch = await this.#context.fleetBranches?.fetch(name, options);
    if (branch) return { ...(await this.#store.describe(branch)), tag: name };
    if (!ask_hub) return this.#store.describe((await this.get(name)).tag);
    const remote = ask_hub === "always";
    return describeTyped(this.#store, name, { ...options, ...this.#context.hub, remote, platform });
  }

  checkWhole(tag: string): void {
    if (this.#pending.get(tag)?.status !== "writing") return;
    throw new ForkdError("FORKD_IN_USE", `the snapshot ${tag} is still being written`, {
      hint: "Wait until its status is ready.",
    });
  }

  /** Lists `tag` as `writing` while `write` runs. If that marks it as `failed`, the failure is kept. */
  async create<T>(
    tag: string,
    { replace }: { replace?: boolean | undefined },
    write: (pending: SnapshotInfo) => Promise<T>,
  ): Promise<T> {
    this.checkWhole(tag);
    this.#checkFree(tag);
    const old = await this.#store.getTag(tag).catch((error) => (replace ? undefined : Promise.reject(error)));
    if (!replace) await this.#checkNoFleetBranch(tag);
    this.checkWhole(tag);
    if (old && !replace) throw tagExists(tag);
    const pending: SnapshotInfo = {
      tag,
      dir: this.#folder,
      created_at_unix: unixNow(),
      status: "writing",
      bootable: false,
    };
    this.#pending.set(tag, pending);
    this.#failures.delete(tag);
    try {
      return await write(pending);
    } finally {
      this.#pending.delete(tag);
      if (pending.status === "failed") this.#failures.set(tag, { ...pending, digest: old?.digest });
      if (replace) this.#context.noteGarbage();
    }
  }

  /** Boots a root file system that lies on this host. */
  async boot(
    { rootfs, kernel, memory_mib, vcpus, ...request }: BootRequest,
    options: WorkOptions = {},
  ): Promise<SnapshotInfo> {
    const tag = parseLocalTag(request.tag);
    const missing = [rootfs, kernel].find((path) => path !== undefined && !existsSync(path));
    if (missing !== undefined)
      throw new ForkdError("FORKD_BAD_INPUT", `the daemon's host has no file ${JSON.stringify(missing)}`);
    const { fromImage } = await import("../../runtime/bake/from-image.js");
    await this.create(tag, {}, () =>
      fromImage(this.#context.engine, resolve(rootfs), { ...options, tag, memoryMib: memory_mib, vcpus }),
    );
    const warning =
      kernel && "kernel was not used: guests boot the daemon's own, which `serve --kernel` chooses";
    return { ...(await this.get(tag)), warning };
  }

  async compact(
    name: string,
    { to, onto, replace }: CompactRequest,
    options: WorkOptions = {},
  ): Promise<SnapshotInfo> {
    const tag = parseLocalTag(to);
    if (tag === name && !replace) throw new ForkdError("FORKD_BAD_INPUT", "the two tags have to differ");
    await this.#checkNoFleetBranch(tag);
    const snapshot = await this.#snapshot(name);
    const ancestor = onto === undefined ? undefined : await this.#snapshot(onto.trim());
    await this.create(tag, { replace }, () =>
      this.#store.compact(snapshot, { ...options, tag, onto: ancestor, replace }),
    );
    return { ...(await this.get(tag)), branched_from: `compact:${name}` };
  }

  /** No other tag and no sandbox is harmed. Tags that were declared over it are only a reason to ask first. */
  async delete(
    name: string,
    { cascade, force }: { cascade?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<void> {
    if (cascade && force) throw new ForkdError("FORKD_BAD_INPUT", "cascade and force exclude each other");
    this.checkWhole(name);
    if (await this.#failure(name)) return void this.#failures.delete(name);
    if (await this.#context.fleetBranches?.remove(name)) return;
    const tags = await this.#store.listTags();
    const target = await this.#find(name);
    this.#checkFree(target.tag);
    if (isStateTag(target.tag) && !force) {
      throw new ForkdError("FORKD_IN_USE", `${target.tag} may hold the state of another daemon's sandbox`, {
        hint: "force=true removes it all the same.",
      });
    }
    const head = target.links.at(-1);
    const descendants = tags.filter(
      ({ tag, links }) => head && links.slice(0, -1).includes(head) && !isStateTag(tag),
    );
    const declared = descendants
      .map((summary) => this.#infoOf(summary))
      .filter((info) => info.parent_tag || !info.branched_from)
      .map(({ tag }) => tag);
    if (declared.length > 0 && !cascade && !force) {
      throw new ForkdError("FORKD_IN_USE", `${target.tag} has dependents: ${declared.join(", ")}`, {
        hint: "cascade=true removes them too. With force=true they stay, and go on working.",
      });
    }
    const doomed = [...(cascade ? descendants : []), target].map(({ tag }) => tag);
    for (const tag of doomed) await this.#store.removeTag(tag);
    await this.#context.branchRecords.remove(doomed);
    this.#context.noteGarbage();
  }

  /** As `forkd rmi` does: dependents are no reason to refuse, and the space is freed at once. */
  async remove(request: RemoveRequest): Promise<RemoveResult> {
    const check = (tag: string): void => {
      this.checkWhole(tag);
      this.#checkFree(tag);
    };
    const { fleetBranches, hub, noteGarbage } = this.#context;
    const [branches, tags]: [string[], string[]] = [[], []];
    const listed = request.tags.some(isTagPattern) ? (await this.list()).map(({ tag }) => tag) : [];
    for (const tag of expandPatterns(request.tags, listed, hub.hub))
      ((await fleetBranches?.remove(tag)) ? branches : tags).push(tag);
    const result = await removeTags(this.#store, { ...request, tags, hub: hub.hub, check }).finally(
      noteGarbage,
    );
    return { ...result, removed: [...branches, ...result.removed] };
  }

  async pull(request: PullRequest, options: WorkOptions = {}): Promise<TransferResult> {
    if (request.tag !== undefined) this.#checkFree(request.tag.trim());
    return pullTyped(this.#store, request, { ...options, ...this.#context.hub });
  }

  async push(request: PushRequest, options: WorkOptions = {}): Promise<TransferResult> {
    const { tag, recipients } = request;
    if (tag !== undefined) this.checkWhole(tag.trim());
    const branch =
      tag === undefined ? undefined : await this.#context.fleetBranches?.fetch(tag.trim(), options);
    return pushTyped(
      this.#store,
      { ...request, tag: branch ?? tag },
      {
        ...options,
        ...this.#context.hub,
        encryption: async () => recipients && { recipients },
        confirmExposure: () => request.confirm_exposure === true,
      },
    );
  }

  get #folder(): string {
    return join(this.#store.home, "store");
  }

  async #snapshot(name: string): Promise<Snapshot> {
    this.checkWhole(name);
    const branch = await this.#context.fleetBranches?.fetch(name);
    const snapshot = await this.#store.getTag(branch ?? (await this.get(name)).tag);
    if (!snapshot) throw noSuchSnapshot(name);
    return snapshot;
  }

  /** A bare name may also stand for what a spawn fetched from the hub's library. */
  async #find(name: string): Promise<TagSummary> {
    const named = this.#store.summarizeTag;
    try {
      const found =
        (await named(name)) ??
        (await named(formatReference(qualify(parseReference(name), parseHubUrl(this.#context.hub.hub)))));
      if (found) return found;
    } catch (error) {
      if (!(isLocalTag(name) && error instanceof ForkdError)) throw error;
    }
    throw noSuchSnapshot(name);
  }

  /** A failure stands for its tag only where no snapshot does. */
  async #failure(tag: string): Promise<SnapshotInfo | undefined> {
    const failure = this.#failures.peek(tag);
    return failure && !failure.digest && !(await this.#store.getTag(tag)) ? failure : undefined;
  }

  #infoOf({ tag, digest, created_at_unix, status, bootable, warning }: TagSummary): SnapshotInfo {
    const facts = this.#context.branchRecords.get(tag, digest);
    const failure = this.#failures.peek(tag);
    if (failure && failure.digest === digest) warning ??= `it was not replaced: ${failure.warning}`;
    return { tag, dir: this.#folder, digest, created_at_unix, status, bootable, warning, ...facts };
  }

  /** It would hide a tag of the same name. */
  async #checkNoFleetBranch(tag: string): Promise<void> {
    if (await this.#context.fleetBranches?.find(tag)) throw tagExists(tag);
  }

  #checkFree(tag: string): void {
    const owner = isStateTag(tag) && this.#sandboxes.all().find(({ record }) => stateTagOf(record) === tag);
    if (!owner) return;
    const { id, name, workspace } = owner.record;
    const what = workspace ? `the workspace ${name}` : `the paused sandbox ${id}`;
    throw new ForkdError("FORKD_IN_USE", `${tag} holds the state of ${what}`, {
      hint: "It goes when that is deleted.",
    });
  }
}

function noSuchSnapshot(name: string): ForkdError {
  return new ForkdError("FORKD_NO_SUCH_TAG", `there is no snapshot ${name}`, {
    hint: "`forkd images` lists the tags.",
  });
}
