import { existsSync } from "node:fs";
import type { Engine, Prepared, PrepareOptions } from "../../runtime/engine.js";
import type { Vm } from "../../runtime/vm/vm.js";
import type { ProcessRecord, SandboxSettings } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import type { Volume } from "../../schemas/volume.js";
import { cameEncrypted } from "../../store/local/came-encrypted.js";
import { Processes, parseProcessList } from "../guest/processes.js";
import { NoRoom, NoVolume } from "./errors.js";
import type { VolumeRoots } from "./volume-roots.js";

/** A VM, and the programs that clients have started in it. */
export interface Launched {
  vm: Vm;
  processes: Processes;
  /** It descends from an encrypted snapshot, so the daemon sends none of it anywhere in the clear by itself. */
  isEncrypted: boolean;
}

interface LaunchOptions extends PrepareOptions {
  n: number;
  settings: SandboxSettings;
  /** In place of the snapshot's own list. */
  processes?: ProcessRecord[] | undefined;
  /** For a capture, whose links may have been merged. */
  isEncrypted?: boolean;
}

/** Starts the daemon's VMs, within the cap on their number. */
export class Launcher {
  readonly #engine: Engine;
  readonly #cap: number;
  readonly #volumeRoots: VolumeRoots;
  /** Those that run, and those on their way. */
  #count = 0;
  isClosed = false;
  /** In a fleet: gives the reference in the hub, if the tag is that of a branch. */
  findBranch: ((tag: string) => Promise<string | undefined>) | undefined;
  /** Hears each reference that is forked with a user's token, before it is fetched. */
  onUsersFetch: ((reference: string) => Promise<void>) | undefined;

  constructor(engine: Engine, cap: number, volumeRoots: VolumeRoots) {
    this.#volumeRoots = volumeRoots;
    this.#engine = engine;
    this.#cap = cap;
  }

  /** How many more it would start. */
  get room(): number {
    return this.isClosed ? 0 : this.#cap - this.#count;
  }

  get running(): number {
    return this.#count;
  }

  /** Whether this host has them, and offers them. */
  hasVolumes({ volumes = [] }: SandboxSettings): boolean {
    try {
      for (const volume of volumes) this.#volumeRoots.checkNamed(volume);
    } catch {
      return false;
    }
    return volumes.every(({ host_path }) => existsSync(host_path));
  }

  checkRoom(n: number): void {
    if (this.isClosed) throw new NoRoom("the daemon is stopping");
    if (this.#count + n <= this.#cap) return;
    const message = `${this.#count} sandboxes run, and ${n} more would pass the limit of ${this.#cap}`;
    throw new NoRoom(message, "Kill or pause some, or raise --max-sandboxes.");
  }

  launch(from: Parameters<Engine["fork"]>[0], options: LaunchOptions): Promise<Launched[]> {
    return this.#launch(from, options).catch((error) => {
      const isLacking =
        error instanceof ForkdError && !(error instanceof NoRoom) && !this.hasVolumes(options.settings);
      throw isLacking ? new NoVolume(error) : error;
    });
  }

  async #launch(
    from: Parameters<Engine["fork"]>[0],
    { settings, processes, isEncrypted = false, ...options }: LaunchOptions,
  ): Promise<Launched[]> {
    if (options.hubToken && typeof from === "string") await this.onUsersFetch?.(from);
    const branch = this.findBranch && typeof from === "string" && (await this.findBranch(from));
    if (branch) [from, options] = [branch, { ...options, pull: "missing" }];
    this.checkRoom(options.n);
    const tables = new Map<Vm, Processes>();
    const onCreated = (vm: Vm): void => {
      processes ??= parseProcessList(vm.processList);
      tables.set(vm, new Processes(vm, vm.rebooted ? [] : processes));
    };
    const onPrepared = ({ origin }: Prepared): void => {
      isEncrypted ||= cameEncrypted(origin.store.home, origin.snapshot);
    };
    const limits = {
      memoryMib: settings.memory_limit_mib,
      cpus: settings.cpu_limit,
      pids: settings.pids_limit,
      diskMib: settings.disk_limit_mib,
    };
    const { network, env, volumes } = settings;
    for (const volume of volumes ?? []) this.#volumeRoots.checkNamed(volume);
    const admitVolume = (volume: Volume): void => this.#volumeRoots.checkOpened(volume);
    this.#count += options.n;
    const vms = await this.#engine
      .fork(from, { ...options, limits, network, env, volumes, admitVolume, onPrepared, onCreated })
      .catch((error) => {
        this.#count -= options.n;
        throw error;
      });
    for (const vm of vms) vm.ended.then(() => this.#count--);
    return vms.map((vm) => ({ vm, processes: tables.get(vm) as Processes, isEncrypted }));
  }
}
