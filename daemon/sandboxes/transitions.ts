import type { ResumeRequest } from "../../schemas/daemon-api.js";
import type { ForkdError } from "../../schemas/errors.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { Context } from "../context.js";
import { advance, endOf, type SandboxRecord, stateTagOf, unixNow } from "../records/record.js";
import { endedBecause, interrupted, suspended } from "./errors.js";
import type { Launched } from "./launcher.js";
import { Requests } from "./requests.js";

type Changes = Partial<SandboxRecord>;
export type Lifetime = Pick<SandboxRecord, "deadline" | "has_idle_timeout">;

interface Events {
  onNotice(message: string): void;
  onVmEnded(launched: Launched, reason: ForkdError): void;
  /** A workspace leaves a successor. */
  onEnded(successor: SandboxRecord | undefined): void;
}

/**
 * Takes a record and its VM from one state to the next. `Sandbox` chooses the steps, and runs one at a time.
 *
 * A record is on disk before its tag is written, and its tag is removed before it ends. So after a crash
 * the tag alone says whether the sandbox is paused, and no tag is without a record.
 */
export class Transitions {
  /** Replaced, never changed in place. */
  record: SandboxRecord;
  /** While it is `running` or `pausing`. */
  launched: Launched | undefined;
  /** Set once its record is no longer this node's. From then on nothing that it writes is committed. */
  lost: ForkdError | undefined;
  readonly requests = new Requests();
  readonly #context: Context;
  readonly #events: Events;

  constructor(context: Context, record: SandboxRecord, events: Events) {
    this.#context = context;
    this.record = record;
    this.#events = events;
  }

  /** For the log. */
  get names(): { sandbox: string; name: string | undefined } {
    return { sandbox: this.record.id, name: this.record.name ?? undefined };
  }

  /** Before any event: settles a record that an earlier daemon left in any state. */
  async recover(tags: Set<string>): Promise<void> {
    const { state, workspace, snapshot: before } = this.record;
    const tag = stateTagOf(this.record);
    const snapshot = tags.has(tag) ? tag : null;
    const wasStored = state === "paused" || state === "resuming";
    if (state === "paused" && snapshot === before) return;
    this.record = { ...this.record, snapshot };
    if (workspace && wasStored) {
      const snapshot_tag = snapshot ?? workspace.source_snapshot_tag;
      const is_stale = workspace.is_stale || !snapshot;
      return this.#note({ state: "paused", snapshot_tag, workspace: { ...workspace, is_stale } });
    }
    if (workspace || !snapshot)
      return this.end(endedBecause(wasStored ? `its tag ${tag} was removed` : "the daemon was killed"));
    // The last daemon died in the middle of a pause or a resume.
    this.record = { ...this.record, state: "pausing" };
    await this.#notePaused(snapshot, "paused: the daemon was killed");
  }

  async run(launched: Launched, lifetime: Lifetime, message: string, lease?: AbortSignal): Promise<void> {
    const { vm } = launched;
    const { vcpus, memory_mib } = vm.platform;
    const machine = { vcpus, memory_mib, disk_mib: Math.ceil(vm.diskSize / 2 ** 20) };
    const workspace = this.record.workspace && { ...this.record.workspace, last_active_unix: unixNow() };
    const used = { remaining_ms: undefined, processes: undefined };
    const { pid = null, rebooted, platform, network } = vm;
    const shared = this.#context.records.isShared && {
      vm: { pid, rebooted, platform, ports: network.ports },
    };
    await this.commit({ state: "running", ...lifetime, ...used, ...shared, machine, workspace }, message);
    if (this.lost) throw this.lost;
    lease?.throwIfAborted();
    this.launched = launched;
    this.requests.touch();
    vm.network.onNotice = (notice) => {
      this.#context.log.warn({ sandbox: this.record.id }, notice);
      this.#events.onNotice(notice);
    };
    vm.ended.then((reason) => this.#events.onVmEnded(launched, reason));
  }

  async pause(message: string, changes: Changes = {}, { isAsked = false } = {}): Promise<void> {
    const { vm, processes, isEncrypted } = this.launched as Launched;
    const { states, captures } = this.#context;
    await this.commit({ state: "pausing", ...changes });
    let stored: string | undefined;
    const finish = async (snapshot: Snapshot): Promise<void> => {
      const paused_bytes = await this.#context.quotas.chargePause(this.record, snapshot, isAsked);
      this.record = { ...this.record, paused_bytes };
      stored = await states.put(this.record, snapshot, isEncrypted);
      await vm.kill(interrupted(this.record.id));
    };
    try {
      await this.requests.drain();
      await captures.run(() => vm.capture({ processList: () => processes.toList(), finish }, async () => {}));
    } catch (error) {
      if (!stored) return this.#undoPause(error as Error);
    }
    const snapshot = stored as string;
    if (this.record.workspace) {
      this.record = advance(this.record, { snapshot }, message);
      await this.end(suspended(this.record.name), { isStored: true });
    } else await this.#notePaused(snapshot, message);
    states.settle(snapshot);
    if (this.lost) throw this.lost;
  }

  async #notePaused(snapshot: string, message: string): Promise<void> {
    const deadline = Date.now() + Math.ceil(this.#context.limits.keepPausedMs);
    await this.#note({ state: "paused", snapshot, deadline }, message);
    this.launched = undefined;
  }

  async #undoPause(error: Error): Promise<never> {
    // Writing a tag can fail after it has appeared. One that a workspace had before is whole either way.
    const snapshot =
      (this.record.workspace && this.record.snapshot) ?? (await this.#context.states.tryRemove(this.record));
    await this.#note({ state: "running", snapshot, remaining_ms: undefined }, `not paused: ${error.message}`);
    const death = await Promise.race([this.launched?.vm.ended, undefined]);
    if (death) await this.end(death);
    throw error;
  }

  async resume(
    lifetime: () => Lifetime,
    options: Pick<ResumeRequest, "reboot"> & WorkOptions,
  ): Promise<void> {
    const { launcher, states, records } = this.#context;
    const { snapshot, snapshot_tag, settings, processes, workspace } = this.record;
    await this.commit({ state: "resuming" });
    const resuming = this.record;
    let launched: Launched | undefined;
    // Once this node is given up, another may resume the same pause. So until the commit, the VM needs the lease.
    const start = async (lease?: AbortSignal): Promise<void> => {
      const signal = AbortSignal.any([lease ?? [], options.signal ?? []].flat());
      const launch = { ...options, signal, n: 1, settings, processes, ...(snapshot ? states.fetching : {}) };
      [launched] = (await launcher.launch(snapshot ?? snapshot_tag, launch)) as [Launched];
      lease?.throwIfAborted();
      lease?.addEventListener("abort", () => launched?.vm.kill());
      await this.run(launched, lifetime(), "resumed", lease);
    };
    try {
      await records.whileLeased(start);
    } catch (error) {
      await launched?.vm.kill();
      // No request has reached the VM, even if the commit came through in the end.
      this.record = resuming;
      // A stop that comes this early leaves the resume to the next start.
      const isTriedAgain = launcher.isClosed || states.isWorthRetrying(error);
      const remaining_ms = isTriedAgain ? this.record.remaining_ms : undefined;
      await this.#note({ state: "paused", remaining_ms }, `not resumed: ${(error as Error).message}`);
      throw error;
    }
    // A workspace keeps its snapshot, to fall back on.
    const kept = workspace ? snapshot : await states.tryRemove(this.record);
    if (kept !== snapshot) await this.#note({ snapshot: kept });
  }

  /** Fails only for a paused sandbox, which then stays. */
  async end(reason: ForkdError, { isStored = false } = {}): Promise<void> {
    const { states, limits, log, noteGarbage } = this.#context;
    const { state, workspace, snapshot, branch_count } = this.record;
    if (state === "ended") return;
    await this.launched?.vm.kill(reason);
    if (snapshot && state === "paused") await states.remove(snapshot);
    else if (snapshot && !workspace) await states.tryRemove(this.record);
    if (snapshot || branch_count > 0) noteGarbage();

    const { code, message } = reason;
    const [ended, successor] = endOf(this.record, reason, { ...limits, isStored });
    // No answer has named a sandbox that never started.
    if (state !== "starting") {
      await this.#save(ended, ...(successor ? [successor] : []));
      log[code === "FORKD_NO_SUCH_SANDBOX" ? "info" : "warn"](
        { ...this.names, reason: message },
        "a sandbox ended",
      );
    }
    [this.record, this.launched] = [ended, undefined];
    this.#events.onEnded(successor);
  }

  /** For a change that is refused if it cannot be written. */
  async commit(changes: Changes, message?: string): Promise<void> {
    const record = advance(this.record, changes, message);
    await this.#context.records.save(record);
    this.record = record;
  }

  /** For a change that has happened, whether or not it can be written. `recover` would come to the same. */
  async #note(changes: Changes, message?: string): Promise<void> {
    const record = advance(this.record, changes, message);
    await this.#save(record);
    this.record = record;
  }

  async #save(...records: SandboxRecord[]): Promise<void> {
    const refusal = await this.#context.records.saveOrRetry(...records);
    this.lost ??= refusal;
  }
}
