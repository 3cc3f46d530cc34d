import { ForkdError } from "../schemas/errors.js";
import { FETCH_MODES, type FetchMode } from "../schemas/fetch-mode.js";
import type { WorkOptions } from "../schemas/progress.js";
import type { Lease } from "../store/local/lease.js";
import type { Base } from "../store/local/tag-files.js";
import type { Store } from "../store/open-store.js";
import { basesOver } from "../store/operations/bases.js";
import { type FetchOptions, findRunnable, type Runnable } from "./find/find-runnable.js";
import type { FindOptions } from "./find/find-snapshot.js";
import { StateRefused } from "./host/check-platform.js";
import { type HostSettings, Hosts } from "./host/hosts.js";
import { Downloads, type Fetched } from "./lazy/downloads.js";
import { type NetworkOptions, planNetwork } from "./network/plan.js";
import { KvmVm } from "./vm/kvm-vm.js";
import { type Limits, monitorLimits } from "./vm/limits.js";
import { FORKED_FILES, type Template } from "./vm/load-template.js";
import { type Origin, withEnv } from "./vm/origin.js";
import { Templates } from "./vm/templates.js";
import type { Vm } from "./vm/vm.js";
import type { VolumeOptions } from "./volume/source.js";

export const MAX_CHILDREN = 10_000;
/** Requests go out in groups of this many, so that the monitor works while we prepare the next. */
const FORKS_PER_WRITE = 16;

export interface EngineSettings extends HostSettings {
  /** For references without a host. By default `FORKD_HUB_URL`. */
  hub?: string | undefined;
  /** By default `FORKD_HUB_TOKEN`. */
  token?: string | undefined;
  /** For forks that do not choose. By default `whole`. */
  fetch?: FetchMode | undefined;
}

export interface ChildOptions extends WorkOptions, NetworkOptions, VolumeOptions {
  limits?: Limits | undefined;
  /** Set after the fork, for programs and for the warm interpreter, so that no snapshot need hold a secret. */
  env?: Record<string, string> | undefined;
}

export interface PrepareOptions extends FetchOptions {
  /**
   * For a snapshot that is missing. `whole`, the default, downloads it first. `background` starts the children at
   * once and downloads behind them. `needed` fetches only what they read, so they depend on the hub.
   */
  fetch?: FetchMode | undefined;
}

/** A template that stays until `release` is called. */
export type Prepared = Template & { release(): void; fetched?: Fetched | undefined };

export interface ForkOptions extends PrepareOptions, ChildOptions {
  /** How many children; by default one. */
  n?: number | undefined;
}

/** For the runtime's own use. */
interface VmHook {
  /** Sees the template just before it is forked. */
  onPrepared?: ((template: Prepared) => void) | undefined;
  /** Sees each VM before anything is heard from it, also those of a try that KVM refuses. */
  onCreated?: ((vm: Vm) => void) | undefined;
  /** Keeps the template for more forks until then, even if its first children have ended. */
  heldUntil?: Promise<void> | undefined;
}

/** A snapshot with no name, which the caller has just captured on this host, and holds. */
type Captured = Pick<Origin, "snapshot" | "platform">;

/** Finds, loads and forks snapshots. Baking, the benchmark and the public `Runtime` are built on it. */
export class Engine {
  readonly store: Store;
  readonly hosts: Hosts;
  readonly #settings: EngineSettings;
  readonly #templates: Templates;
  readonly #downloads: Downloads;
  /** The VMs that have a disk image to finish writing before they end. */
  readonly #writers = new Set<KvmVm>();

  constructor(store: Store, settings: EngineSettings, hosts = new Hosts(store, settings)) {
    this.store = store;
    this.hosts = hosts;
    this.#settings = settings;
    this.#templates = new Templates(store);
    this.#downloads = new Downloads(store, FORKED_FILES);
  }

  /** Resolves when every child has answered. If one fails, none is left. */
  async fork(from: string | Captured, options: ForkOptions & VmHook = {}): Promise<Vm[]> {
    const { n = 1 } = options;
    if (!Number.isInteger(n) || n < 1 || n > MAX_CHILDREN) {
      throw new ForkdError("FORKD_BAD_INPUT", `cannot fork ${n} children`, {
        hint: `Ask for 1 to ${MAX_CHILDREN}.`,
      });
    }
    if (options.fetch !== undefined && !FETCH_MODES.includes(options.fetch)) {
      throw new ForkdError("FORKD_BAD_INPUT", `there is no fetch mode ${JSON.stringify(options.fetch)}`, {
        hint: `Choose from ${FETCH_MODES.join(", ")}.`,
      });
    }
    // Before a download that a mistake in it would waste.
    planNetwork(options, n);
    if (options.volumes) await (await import("./volume/source.js")).trySources(options, n);
    // After a refusal the name stands for a reboot. KVM can refuse one from earlier too, but not a new one.
    for (let retries = typeof from === "string" ? 2 : 0; ; retries--) {
      try {
        return await this.#forkOnce(from, n, options);
      } catch (error) {
        if (!(error instanceof StateRefused) || retries === 0) throw error;
      }
    }
  }

  async #forkOnce(from: string | Captured, n: number, options: ForkOptions & VmHook): Promise<Vm[]> {
    const template = await (typeof from === "string"
      ? this.prepare(from, options)
      : this.#load(from, options));
    let vms: Vm[] = [];
    try {
      options.onPrepared?.(template);
      vms = await this.forkTemplate(template, n, options);
      return vms;
    } finally {
      Promise.all([options.heldUntil, ...vms.map((vm) => vm.ended)]).then(template.release);
    }
  }

  /** Fetches, restores and loads a snapshot, as far as that has not been done. */
  prepare(name: string, options: PrepareOptions): Promise<Prepared> {
    const { fetch = this.#settings.fetch ?? "whole" } = options;
    const downloads = fetch === "whole" ? undefined : this.#downloads;
    return this.withLease(async (lease) => {
      let fetched: Fetched | undefined;
      const onFetched = (news: Fetched): void => {
        fetched = news;
      };
      try {
        const found = await this.find(lease, name, { ...options, downloads, onFetched });
        const { snapshot, isRebooted } = found;
        const download = fetched?.snapshot.digest === snapshot.digest ? fetched.download : undefined;
        const template = await this.#templates.acquire({ ...found, name }, options, download);
        template.zygote.download?.proceed(fetch);
        return { ...template, origin: { ...template.origin, isRebooted }, fetched };
      } finally {
        fetched?.release?.();
      }
    });
  }

  async #load({ snapshot, platform }: Captured, options: WorkOptions): Promise<Prepared> {
    const supervisor = await this.hosts.supervisorFor(platform.guest, options);
    return this.#templates.acquire({ name: snapshot.digest, snapshot, platform, supervisor }, options);
  }

  /** For the tag of a snapshot that is made from `name`. */
  basesOver(name: string): Promise<Base[]> {
    return basesOver(this.store, name, this.#settings.hub ?? process.env.FORKD_HUB_URL);
  }

  /** What `name` stands for on this host, held by the lease. */
  find(lease: Lease, name: string, options: FetchOptions & FindOptions): Promise<Runnable> {
    const { hub, token } = this.#settings;
    return findRunnable(this.store, this.hosts, lease, name, {
      ...options,
      hub,
      token: options.hubToken ?? token,
    });
  }

  async forkTemplate(
    { zygote, origin: image }: Template,
    n: number,
    options: ChildOptions & VmHook,
  ): Promise<Vm[]> {
    const { signal, limits, network, onCreated, env, volumes, admitVolume } = options;
    const origin = withEnv(image, env);
    const plan = planNetwork({ network }, n);
    const enforced = limits && monitorLimits(limits, zygote.supervisor.host.route);
    signal?.throwIfAborted();
    const mounts =
      volumes || origin.volumeList
        ? await (await import("./volume/guest-volumes.js")).openVolumes(
            { volumes, admitVolume },
            n,
            origin.volumeList,
          )
        : [];
    const hangSeconds = this.hosts.hangTimeoutOf(zygote.supervisor);
    // A guest that waits for a page cannot answer a ping.
    const timeoutSeconds = (): number => hangSeconds() + (zygote.download?.timeoutSeconds ?? 0);
    const vms = Array.from({ length: n }, (_, index) => {
      const vm = new KvmVm(
        zygote,
        origin,
        plan,
        { start: "resume", timeoutSeconds, limits: enforced },
        mounts[index],
      );
      if (vm.volumes?.hasWritableImage) {
        this.#writers.add(vm);
        vm.ended.then(() => this.#writers.delete(vm));
      }
      onCreated?.(vm);
      if (index % FORKS_PER_WRITE === 0) zygote.supervisor.flush();
      return vm;
    });
    const killAll = (): Promise<unknown> => Promise.all(vms.map((vm) => vm.kill()));
    signal?.addEventListener("abort", killAll);
    try {
      await Promise.all(vms.map((vm) => vm.setUp(env, limits?.pids)));
      signal?.throwIfAborted();
      for (const vm of vms) vm.agent.monitor.startTrimming();
      return vms;
    } catch (error) {
      await killAll();
      signal?.throwIfAborted();
      throw error;
    } finally {
      signal?.removeEventListener("abort", killAll);
    }
  }

  async withLease<T>(work: (lease: Lease) => Promise<T>): Promise<T> {
    const lease = await this.store.lease();
    try {
      return await work(lease);
    } finally {
      await lease.close();
    }
  }

  /** For a process that is about to die. Its guests can write to no disk image afterwards. */
  async finishWriting(): Promise<void> {
    await Promise.all([...this.#writers].map((vm) => vm.volumes?.finishWriting()));
  }

  /** Kills every VM, and waits until its processes are gone. */
  async close(): Promise<void> {
    if (this.#writers.size > 0) await Promise.all([...this.#writers].map((vm) => vm.kill()));
    // Together, because a process that waits for a page cannot die until its read has failed.
    await Promise.all([this.hosts.close(), this.#downloads.close()]);
    await this.#templates.close();
  }
}
