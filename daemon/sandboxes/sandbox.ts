import pLimit from "p-limit";
import type { GuestFiles } from "../../runtime/agent/files.js";
import { planNetwork } from "../../runtime/network/plan.js";
import type { Pong, ResumeRequest } from "../../schemas/daemon-api.js";
import type { ForkdError } from "../../schemas/errors.js";
import type { NetworkRules } from "../../schemas/network.js";
import { modeAfter, modeOf } from "../../schemas/network-rule.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { type Context, checkLifetime } from "../context.js";
import { advance, type SandboxRecord, type State } from "../records/record.js";
import { endedBecause, wrongState } from "./errors.js";
import type { Launched } from "./launcher.js";
import { type Lifetime, Transitions } from "./transitions.js";

/** After a sandbox could not be paused at its deadline, for example on a full disk. It runs on meanwhile. */
const RETRY_MS = 60_000;

/**
 * One record's state machine. Requests, its deadline, its guest's death and the daemon's stop are events,
 * which it takes in turn: none of them ever finds it `pausing` or `resuming`.
 */
export class Sandbox {
  readonly #context: Context;
  readonly #steps: Transitions;
  readonly #inTurn = pLimit(1);
  #retryAtMs = 0;

  constructor(context: Context, record: SandboxRecord, onEnded: (successor?: SandboxRecord) => void) {
    this.#context = context;
    this.#steps = new Transitions(context, record, {
      onEnded,
      onNotice: (message) => this.addEvent(message),
      onVmEnded: (launched, reason) =>
        this.#inTurn(() => (this.launched === launched ? this.#steps.end(reason) : undefined)),
    });
  }

  get record(): SandboxRecord {
    return this.#steps.record;
  }

  /** While it is `running` or `pausing`. */
  get launched(): Launched | undefined {
    return this.#steps.launched;
  }

  get id(): string {
    return this.record.id;
  }

  get token(): string {
    return this.record.token;
  }

  get isRunning(): boolean {
    return this.launched !== undefined;
  }

  get expiresAtMs(): number {
    const { deadline, has_idle_timeout } = this.record;
    const idleMs = has_idle_timeout && this.isRunning ? this.#context.limits.idleTimeoutMs : Infinity;
    return Math.min(deadline ?? Infinity, this.#steps.requests.lastActiveMs + idleMs);
  }

  get isDue(): boolean {
    return (
      Date.now() >= Math.max(this.expiresAtMs, this.#retryAtMs) && this.record.remaining_ms === undefined
    );
  }

  get pausesAtDeadline(): boolean {
    return this.record.workspace !== undefined || this.record.settings.on_timeout === "pause";
  }

  start(launched: Launched): Promise<void> {
    const { settings, snapshot_tag } = this.record;
    const lifetime = this.#lifetime(settings.ttl_secs);
    return this.#when("starting", () => this.#steps.run(launched, lifetime, `started from ${snapshot_tag}`));
  }

  /** All work with its guest goes through here. The sandbox is not idle while that lasts. */
  async use<T>(work: (launched: Launched) => T | Promise<T>): Promise<T> {
    const [launched, end] = await this.#when(
      "running",
      () => [this.launched as Launched, this.#steps.requests.begin()] as const,
    );
    try {
      return await work(launched);
    } finally {
      end();
    }
  }

  /** Its files as `user` sees them, or else the user that its commands run as. */
  withFiles<T>(user: string | undefined, work: (files: GuestFiles) => Promise<T>): Promise<T> {
    return this.use(async ({ vm }) => work(await vm.files(user)));
  }

  ping(): Promise<Pong> {
    return this.use(async ({ vm }) => {
      const { language = "python" } = await vm.defaults();
      const start = performance.now();
      await vm.ping();
      const latency_ms = Math.round((performance.now() - start) * 100) / 100;
      // The agent is PID 1, and a snapshot is warm before it is stored.
      return { pong: true, pid: 1, agent_lang: language, warmup_ready: true, latency_ms };
    });
  }

  /** Counted from now. It no longer times out for being idle. */
  setLifetime(ttlSecs: number): Promise<void> {
    return this.#when("running", () => {
      checkLifetime(this.#context.limits, ttlSecs);
      return this.#steps.commit(this.#lifetime(ttlSecs));
    });
  }

  /** Replaces its mode and rules, whether it runs or is paused. Its later forks get them too. */
  setNetwork(rules: NetworkRules): Promise<void> {
    return this.#inTurn(async () => {
      const { state, settings } = this.record;
      if (state !== "running" && state !== "paused") throw wrongState(this.record);
      const mode = modeAfter(modeOf(settings.network ?? {}), rules);
      const network = { ...settings.network, mode, allow: rules.allow, deny: rules.deny };
      planNetwork({ network });
      await this.#steps.commit({ settings: { ...settings, network } }, "its network rules were replaced");
      this.launched?.vm.network.setRules(rules);
    });
  }

  /** Adds to its history. `branches` is how many more captures of it there are. */
  async addEvent(message: string, branches = 0): Promise<void> {
    const { records } = this.#context;
    // It is saved out of turn, or an outage of a fleet's database would hold up requests.
    const [saved] = await this.#inTurn(() => {
      const { ending, branch_count } = this.record;
      if (ending) return [];
      this.#steps.record = advance(this.record, { branch_count: branch_count + branches }, message);
      return [records.saveOrRetry(this.record)];
    });
    if (records.isAvailable) await saved;
  }

  /** Stores it and frees its memory. If this fails, it runs on. */
  pause(): Promise<void> {
    return this.#when("running", () => this.#steps.pause("paused", {}, { isAsked: true }));
  }

  /** Pauses it for another node to resume, with the lifetime that it has left. If this fails, it runs on. */
  handOver(): Promise<void> {
    return this.#when("running", () => {
      const remaining_ms = (this.record.deadline as number) - Date.now();
      return this.#steps.pause("paused: its node was drained", { remaining_ms });
    });
  }

  /** Resolves once the events that have come so far are over. */
  settled(): Promise<void> {
    return this.#inTurn(() => {});
  }

  /** Its record goes to `node`, so whoever still has this object can write nothing through it. */
  release(node: string): void {
    this.#steps.record = { ...this.record, node };
  }

  /** Other nodes have settled its record, so all that is left to do is to kill its VM. */
  abandon(reason: ForkdError): void {
    this.#steps.lost = reason;
    this.launched?.vm.kill(reason);
  }

  /** It has its id, token, settings and processes again, and a new lifetime. If this fails, it stays paused. */
  resume({
    ttl_secs,
    hubToken,
    ...options
  }: ResumeRequest & WorkOptions & { hubToken?: string | undefined }): Promise<void> {
    return this.#when("paused", () => {
      checkLifetime(this.#context.limits, ttl_secs);
      const lifetime = (): Lifetime => this.#lifetime(ttl_secs ?? this.record.settings.ttl_secs);
      // What a pause stored is the daemon's to fetch. The source of a workspace that had none is its owner's.
      const fetching = this.record.snapshot ? options : { ...options, hubToken };
      return this.#context.quotas.within([this], () => this.#steps.resume(lifetime, fetching));
    });
  }

  /** Resolves once its VM's process is gone. A workspace that ran is left stale, and a paused one is deleted. */
  async kill(reason: ForkdError): Promise<void> {
    // Not in turn, or a guest that hangs in the middle of a pause could not be killed.
    const killed = this.launched?.vm.kill(reason);
    if (this.record.state === "paused") this.#context.records.checkAvailable();
    const isStored = await this.#inTurn(async () => {
      const { state } = this.record;
      await this.#steps.end(reason);
      return state === "paused";
    });
    await killed;
    // Other nodes end what ran on a lost one, but keep what was paused.
    if ((isStored || !killed) && this.#steps.lost) throw this.#steps.lost;
  }

  /** Resolves to whether it timed out: an event that came first may have moved the deadline. */
  onDeadline(): Promise<boolean> {
    this.#retryAtMs = Infinity;
    return this.#inTurn(async () => {
      const { state, deadline } = this.record;
      this.#retryAtMs = 0;
      if (state === "ended" || !this.isDue) return false;
      const idle =
        Date.now() < (deadline ?? 0) && `it was idle for ${this.#context.limits.idleTimeoutMs / 1000} s`;
      const why = state === "paused" ? "it was paused for too long" : idle || "its lifetime was over";
      try {
        await (this.isRunning && this.pausesAtDeadline
          ? this.#steps.pause(`paused: ${why}`)
          : this.#steps.end(endedBecause(why)));
        return true;
      } catch (err) {
        this.#retryAtMs = Date.now() + RETRY_MS;
        this.#context.log.error(
          { err, ...this.#steps.names },
          "cannot pause or end a sandbox at its deadline",
        );
        return false;
      }
    });
  }

  /** Leaves it paused or ended. Rejects if it was to be paused, and is lost. */
  onDaemonStop(action: "kill" | "pause"): Promise<void> {
    return this.#inTurn(async () => {
      if (this.record.state === "paused") return;
      if (!this.isRunning || (action === "kill" && !this.pausesAtDeadline))
        return this.#steps.end(endedBecause("the daemon stopped"));
      const remaining_ms = action === "pause" ? (this.record.deadline as number) - Date.now() : undefined;
      await this.#steps.pause("paused: the daemon stopped", { remaining_ms }).catch(async (err) => {
        this.#context.log.error({ err, ...this.#steps.names }, "cannot pause a sandbox, so its work is lost");
        await this.#steps.end(endedBecause(`the daemon stopped, and could not pause it: ${err.message}`));
        throw err;
      });
    });
  }

  /** Resumes it if the last stop paused it for that, with the lifetime that it had left. */
  onDaemonStart(): Promise<void> {
    return this.#inTurn(async () => {
      const { state, remaining_ms, has_idle_timeout } = this.record;
      if (state !== "paused" || remaining_ms === undefined) return;
      const ms = Math.min(remaining_ms, this.#context.limits.maxLifetimeMs);
      await this.#steps
        .resume(() => ({ deadline: Date.now() + ms, has_idle_timeout }), {})
        .catch((err) =>
          this.#context.log.error(
            { err, ...this.#steps.names },
            "cannot resume a sandbox, which stays paused",
          ),
        );
    });
  }

  /** Before any event: settles a record that an earlier daemon left in any state. */
  recover(tags: Set<string>): Promise<void> {
    return this.#steps.recover(tags);
  }

  /** An event that is refused in any other state. */
  #when<T>(state: State, event: () => T | Promise<T>): Promise<T> {
    return this.#inTurn(() =>
      this.record.state === state ? event() : Promise.reject(wrongState(this.record)),
    );
  }

  #lifetime(ttlSecs: number | undefined): Lifetime {
    const ms = ttlSecs ? ttlSecs * 1000 : this.#context.limits.maxLifetimeMs;
    return { deadline: Math.ceil(Date.now() + ms), has_idle_timeout: !ttlSecs };
  }
}
