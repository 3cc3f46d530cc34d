import pMap from "p-map";
import {
  type ForkRequest,
  type ResumeRequest,
  type SpawnRequest,
  sandboxSettingsSchema,
} from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { type Context, checkLifetime } from "../context.js";
import { newRecord, type SandboxRecord, type Workspace } from "../records/record.js";
import { Directory } from "./directory.js";
import { endedBecause, nameInUse, workLost } from "./errors.js";
import type { Launched } from "./launcher.js";
import type { Sandbox } from "./sandbox.js";

const TICK_MS = 500;
const SWEEP_MS = 60_000;

export interface SpawnOptions extends WorkOptions {
  /** For a user: the token that fetches the snapshot, and what their records start with. */
  hubToken?: string;
  fields?: Pick<SandboxRecord, "owner" | "machine" | "source_bytes">;
}

/** Makes this node's sandboxes, and sends them the daemon's own events: its start, its stop and their deadlines. */
export class Sandboxes extends Directory {
  /** How many have timed out. */
  expired = 0;
  /** Resolves when `start` has done its work. */
  resuming: Promise<unknown> | undefined;
  isStarted = false;
  readonly #context: Context;
  #timers: NodeJS.Timeout[] = [];

  constructor(context: Context) {
    super(context);
    this.#context = context;
  }

  /** Takes over what an earlier daemon left. */
  async load(): Promise<void> {
    const { records, engine, log } = this.#context;
    const tags = new Set((await engine.store.listTags()).map(({ tag }) => tag));
    await Promise.all((await records.listLive()).map((record) => this.add(record).recover(tags)));
    const sweep = (): Promise<void> =>
      records.removeExpired().catch((err) => log.error({ err }, "cannot remove old records"));
    await sweep();
    this.#timers = [setInterval(() => this.#tick(), TICK_MS).unref(), setInterval(sweep, SWEEP_MS).unref()];
  }

  /** Resumes what `stop("pause")` paused. */
  start(): Promise<unknown> {
    const { launcher, limits } = this.#context;
    const resume = (sandbox: Sandbox): unknown => launcher.isClosed || sandbox.onDaemonStart();
    this.resuming = pMap(this.all(), resume, { concurrency: limits.branchConcurrency }).then(() => {
      this.isStarted = true;
    });
    return this.resuming;
  }

  /** Leaves no VM. Rejects if one that was to be paused is lost. */
  async stop(action: "kill" | "pause"): Promise<void> {
    for (const timer of this.#timers) clearInterval(timer);
    this.#context.launcher.isClosed = true;
    await this.#context.captures.settled();
    const lost: string[] = [];
    const stop = (sandbox: Sandbox): Promise<unknown> =>
      sandbox.onDaemonStop(action).catch(() => lost.push(sandbox.record.name ?? sandbox.id));
    // Those that are killed go first, as that frees memory and disk for the pauses.
    const killed = this.all().filter((each) => action === "kill" && !each.pausesAtDeadline);
    await Promise.all(killed.map(stop));
    await Promise.all(this.all().map(stop));
    if (lost.length > 0) throw workLost(lost);
  }

  /** Fetches a missing snapshot first. Resolves when all answer; if one fails, none is left. */
  async spawn(
    request: SpawnRequest,
    { fields, ...options }: SpawnOptions = {},
    workspace?: Workspace,
  ): Promise<Sandbox[]> {
    const { n = 1, name = null, pull, fetch, reboot } = request;
    const [snapshot_tag, settings] = [request.snapshot_tag.trim(), sandboxSettingsSchema.parse(request)];
    // The commit would refuse it too, but only after a VM had run.
    const [elsewhere] = name !== null && this.#context.records.isShared ? await this.lookUp(name) : [];
    if (elsewhere?.name === name) throw nameInUse(elsewhere);
    if (name !== null) this.#checkName(name, n);
    this.#context.checkWhole(snapshot_tag);
    return this.#create(n, { ...fields, snapshot_tag, settings, name, workspace }, () =>
      this.#context.launcher.launch(snapshot_tag, { ...options, n, pull, fetch, reboot, settings }),
    );
  }

  /** Children of a running sandbox as it is now, with its settings and its processes. No tag is made. */
  async fork(typed: string, { n = 1, ttl_secs }: ForkRequest, options: WorkOptions = {}): Promise<Sandbox[]> {
    const { launcher, captures } = this.#context;
    const source = this.get(typed);
    const { snapshot_tag, settings: own, owner, machine, source_bytes } = source.record;
    // The source holds its host ports.
    const publish = own.network?.publish?.map((port) => ({ ...port, host_port: undefined }));
    const network = own.network && { ...own.network, publish };
    const settings = { ...own, ttl_secs: ttl_secs ?? own.ttl_secs, network };
    const launch = ({ vm, processes, isEncrypted }: Launched): Promise<Launched[]> =>
      vm.capture({ ...options, processList: () => processes.toList() }, ({ snapshot }) =>
        launcher.launch({ snapshot, platform: vm.platform }, { ...options, n, settings, isEncrypted }),
      );
    const children = await this.#create(n, { snapshot_tag, settings, owner, machine, source_bytes }, () =>
      source.use((launched) => captures.run(() => launch(launched))),
    );
    await source.addEvent(`forked ${n} ${n === 1 ? "child" : "children"}`, 1);
    return children;
  }

  async pause(typed: string): Promise<Sandbox> {
    const sandbox = this.get(typed);
    const { id, name, workspace } = sandbox.record;
    if (workspace) {
      throw new ForkdError("FORKD_IN_USE", `the sandbox ${id} belongs to the workspace ${name}`, {
        hint: `Run \`forkd workspace suspend ${name}\`.`,
      });
    }
    await sandbox.pause();
    return sandbox;
  }

  async resume(typed: string, request: ResumeRequest = {}): Promise<Sandbox> {
    const sandbox = this.get(typed);
    await sandbox.resume(request);
    return sandbox;
  }

  async kill(typed: string): Promise<void> {
    await this.get(typed).kill(endedBecause("it was killed"));
  }

  async #create(
    n: number,
    fields: Parameters<typeof newRecord>[0],
    launch: () => Promise<Launched[]>,
  ): Promise<Sandbox[]> {
    checkLifetime(this.#context.limits, fields.settings.ttl_secs);
    this.#context.launcher.checkRoom(n);
    const { records } = this.#context;
    records.checkAvailable();
    const sandboxes = Array.from({ length: n }, () => this.add(newRecord({ ...fields, node: records.node })));
    let launched: Launched[] = [];
    const start = async (): Promise<void> => {
      launched = await launch();
      await Promise.all(sandboxes.map((sandbox, at) => sandbox.start(launched[at] as Launched)));
    };
    try {
      await this.#context.quotas.within(sandboxes, start);
      return sandboxes;
    } catch (error) {
      const reason = endedBecause("it could not be started");
      await Promise.all([...sandboxes, ...launched.map(({ vm }) => vm)].map((each) => each.kill(reason)));
      throw error;
    }
  }

  #checkName(name: string, n: number): void {
    if (n > 1)
      throw new ForkdError("FORKD_BAD_INPUT", `${n} sandboxes cannot share a name`, {
        hint: "Spawn each by itself.",
      });
    const holder = this.named(name);
    if (holder) throw nameInUse(holder.record);
  }

  #tick(): void {
    for (const sandbox of this.all())
      if (sandbox.isDue) sandbox.onDeadline().then((hasExpired) => hasExpired && this.expired++);
  }
}
