import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Agent } from "../agent/agent.js";
import { deferred } from "../deferred.js";
import { type Reader, WireError } from "../monitor/wire.js";
import { shareOfDescriptors } from "./budget.js";
import { FolderServer } from "./folder-server.js";
import { ImageServer } from "./image-server.js";
import { Mounter } from "./mounter.js";
import { recycle } from "./read-buffers.js";
import { closeSources, openSources, type Source, type VolumeOptions } from "./source.js";
import { formatVolumeList, parseVolumeList, type SavedVolume } from "./volume-list.js";

/** How long a guest that is being killed may take to finish writing its disk images. */
const FREEZE_MS = 30_000;

interface Mount {
  id: number;
  source: Source;
  server: FolderServer | ImageServer;
  /** Whether its snapshot has it mounted already. */
  isKept: boolean;
}

/** For each child of a snapshot whose own volumes are in `volumeList`. Each has to be closed. */
export async function openVolumes(
  options: VolumeOptions,
  n: number,
  volumeList: string | undefined,
): Promise<GuestVolumes[]> {
  const saved = parseVolumeList(volumeList);
  const sources = await openSources(options, n);
  const kept = await keptOf(saved, sources);
  const dropped = saved.filter((volume) => !kept.includes(volume)).map(({ guest_path }) => guest_path);
  let users = n;
  const leave = async (): Promise<void> => (--users === 0 ? closeSources(sources) : undefined);
  return Array.from({ length: n }, () => new GuestVolumes(sources, kept, dropped, leave));
}

/** The snapshot's mounts that serve as they are, so that what is open in them stays open. */
async function keptOf(saved: SavedVolume[], sources: Source[]): Promise<SavedVolume[]> {
  // The guest's kernel has an image's blocks in its cache, so the image must not have changed.
  const stamps = await Promise.all(sources.map(({ stamp }) => stamp?.().catch(() => "unknown")));
  const matches = (old: SavedVolume, { volume }: Source, at: number): boolean =>
    old.guest_path === volume.guest_path && old.read_only === volume.read_only && old.stamp === stamps[at];
  const same = saved.filter((old) => sources.some((source, at) => matches(old, source, at)));
  const changed = [...saved, ...sources.map(({ volume }) => volume)]
    .map(({ guest_path }) => guest_path)
    .filter((path) => !same.some(({ guest_path }) => guest_path === path));
  return same.filter(({ guest_path }) => !changed.some((path) => guest_path.startsWith(`${path}/`)));
}

/** As the names that a guest looks up, a character a byte. */
function mountPointsIn(folder: string, sources: Source[]): string[][] {
  return sources
    .map(({ volume }) => volume.guest_path)
    .filter((path) => path.startsWith(`${folder}/`))
    .map((path) => Buffer.from(path.slice(folder.length + 1)).toString("latin1"))
    .map((path) => path.split("/"));
}

/** One VM's volumes: mounts them, answers its requests, and tells a capture how to go on with them. */
export class GuestVolumes {
  readonly #mounts: Mount[];
  readonly #dropped: string[];
  readonly #leaveSources: () => Promise<void>;
  /** Requests and captures take turns. */
  readonly #inTurn = pLimit(1);
  /** Once a Linux guest has mounted all. */
  #agent: Agent | undefined;
  #frozen: Promise<unknown> | undefined;
  #isAsked = false;
  #release: (() => void) | undefined;
  #isClosed = false;

  constructor(sources: Source[], kept: SavedVolume[], dropped: string[], leaveSources: () => Promise<void>) {
    this.#dropped = dropped;
    this.#leaveSources = leaveSources;
    const descriptors = shareOfDescriptors();
    this.#mounts = sources.map((source) => {
      const { guest_path, read_only: isReadOnly } = source.volume;
      const saved = kept.find((old) => old.guest_path === guest_path);
      const mountPoints = mountPointsIn(guest_path, sources);
      const server = source.stamp
        ? new ImageServer(source.root, isReadOnly)
        : new FolderServer(source.root, { isReadOnly, descriptors, mountPoints, state: saved?.state });
      // At random, so that it is not that of a mount which a forebear has lost.
      return { id: saved?.id ?? randomInt(1, 2 ** 48), source, server, isKept: saved !== undefined };
    });
  }

  /** By which the guest names them in its requests. */
  get ids(): number[] {
    return this.#mounts.map(({ id }) => id);
  }

  get hasWritableImage(): boolean {
    return this.#writableImages.length > 0;
  }

  /** From the fork on: the snapshot may have been taken in the middle of a request. */
  serve({ monitor }: Agent): void {
    monitor.onVolumeRequest = (request) => {
      if (this.#isAsked) throw new WireError("a volume got a request before it had answered the last");
      this.#isAsked = true;
      const id = Number(request.i64());
      this.#inTurn(async () => {
        const answer = await this.#answer(id, request);
        this.#isAsked = false;
        monitor.answerVolume(answer).then(() => recycle(answer));
      });
    };
  }

  /** Leaves a Linux guest with these volumes, and none of its snapshot's others. */
  async mount(agent: Agent): Promise<void> {
    const [{ monitor }, mounter] = [agent, new Mounter(agent)];
    const added = this.#mounts.filter(({ isKept }) => !isKept);
    if (added.length + this.#dropped.length > 0) {
      await monitor.withPrefault(async () => {
        for (const path of this.#dropped.toReversed()) await mounter.unmount(path);
        for (const { id, source } of added) await mounter.mount(id, source);
      }, monitor.zygote.mountingSet);
      mounter.tidy();
    }
    this.#agent = agent;
  }

  /**
   * Answers no request until `release`, so that `list` is true of the guest all that time. A guest that is
   * captured while it waits asks again after a fork.
   */
  async hold(): Promise<{ list: string | undefined; release(): void }> {
    const [begun, over] = [deferred(), deferred()];
    this.#inTurn(() => {
      begun.resolve();
      return this.#isClosed ? undefined : over.promise;
    });
    const release = (): void => {
      if (this.#release === release) this.#release = undefined;
      over.resolve();
    };
    this.#release = release;
    await begun.promise;
    const save = async ({ id, source: { volume, stamp }, server }: Mount): Promise<SavedVolume> => ({
      ...{ id, guest_path: volume.guest_path, read_only: volume.read_only },
      ...{
        stamp: await stamp?.().catch(() => ""),
        state: server instanceof FolderServer ? server.save() : undefined,
      },
    });
    const saved = await Promise.all(this.#mounts.map(save));
    return { list: saved.length > 0 ? formatVolumeList(saved) : undefined, release };
  }

  /** Before a kill: has the guest write out its disk images. Not at a pause, whose snapshot goes on with them. */
  async finishWriting(): Promise<void> {
    if (!this.#agent || this.#release || this.#isClosed) return;
    const paths = this.#writableImages.map(({ source }) => source.volume.guest_path);
    this.#frozen ??= Promise.race([
      new Mounter(this.#agent).freeze(paths).catch(() => {}),
      sleep(FREEZE_MS, undefined, { ref: false }),
    ]);
    await this.#frozen;
  }

  /** Once the VM has ended. */
  close(): Promise<void> {
    this.#isClosed = true;
    this.#release?.();
    return this.#inTurn(async () => {
      await Promise.all(this.#mounts.map(({ server }) => server instanceof FolderServer && server.close()));
      await this.#leaveSources();
    });
  }

  async #answer(id: number, request: Reader): Promise<Buffer[]> {
    const mount = this.#isClosed ? undefined : this.#mounts.find((each) => each.id === id);
    return (await mount?.server.answer(request)) ?? [];
  }

  get #writableImages(): Mount[] {
    return this.#mounts.filter(({ source }) => source.stamp && !source.volume.read_only);
  }
}
