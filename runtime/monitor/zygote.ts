import type { ForkdError } from "../../schemas/errors.js";
import { runsOfPages } from "../../store/format/link-index.js";
import type { WorkingSetHeader } from "../../store/format/working-set.js";
import type { RestoredFile } from "../../store/read/restore-cache.js";
import { deferred } from "../deferred.js";
import type { SharedFile } from "../host/host.js";
import type { Download } from "../lazy/download.js";
import { type Cpu, MonitorMessage, readCpu } from "./protocol.js";
import { type Ending, monitorFailed, type Supervisor } from "./supervisor.js";
import { sized, textList, u32, u64 } from "./wire.js";
import { WorkingSet } from "./working-set.js";

export interface BootSettings {
  memoryMib: number;
  vcpus: number;
  hostCpu: boolean;
  commandLine: string;
}

/** A machine to resume, or one to boot. */
export type ZygoteSource = { disk: RestoredFile; download?: Download | undefined; isLazy?: boolean } & (
  | {
      memory: RestoredFile;
      state: Uint8Array;
      workingSet: WorkingSetHeader | undefined;
      onStateRefused(reason: string): ForkdError;
    }
  | { kernel: RestoredFile; initrd?: RestoredFile; boot: BootSettings }
);

export interface Zygote {
  supervisor: Supervisor;
  id: number;
  cpu: Cpu;
  vcpus: number;
  /** Whether the saved guest's kernel has turned AVX on. */
  usesAvx: boolean;
  memorySize: number;
  diskSize: number;
  workingSet: WorkingSet;
  /** The same for the mounting of volumes. */
  mountingSet: WorkingSet;
  /** The error for a child that ended because KVM refused the state. */
  refusalOf(ending: Ending): ForkdError | undefined;
  /** Where its pages come from, if they had not all arrived when it started. */
  download: Download | undefined;
  /** Resolves when its process is gone, for whatever reason. Its children live on. */
  ended: Promise<void>;
  /** Only once its children have ended, because they use its files. */
  stop(): Promise<void>;
}

export async function startZygote(supervisor: Supervisor, source: ZygoteSource): Promise<Zygote> {
  const [resume, cold] = "boot" in source ? [undefined, source] : [source, undefined];
  const { download, isLazy = false } = source;
  const { touched = [], written = [] } = resume?.workingSet ?? {};
  const images = [source.disk, resume?.memory, cold?.kernel, cold?.initrd];
  const ready = deferred<Pick<Zygote, "cpu" | "vcpus" | "usesAvx">>();
  const ended = deferred();
  const shared: SharedFile[] = [];
  const refusalOf = ({ isStateRefused, reason }: Ending): ForkdError | undefined =>
    isStateRefused ? resume?.onStateRefused(reason) : undefined;
  const id = supervisor.addPeer({
    onMessage: (_type, payload) =>
      ready.resolve({ cpu: readCpu(payload), vcpus: payload.u32(), usesAvx: payload.u32() !== 0 }),
    onEnd: (ending) => {
      ready.reject(refusalOf(ending) ?? download?.failure ?? monitorFailed(ending.reason));
      ended.resolve();
    },
  });
  const stop = async (): Promise<void> => {
    supervisor.send(MonitorMessage.kill, id);
    await ended.promise;
    await Promise.all(shared.splice(0).map((file) => file.release()));
  };

  try {
    for (const path of images.flatMap(pathsOf)) shared.push(await supervisor.share(path, { isLazy }));
    const bootSize = (cold?.boot.memoryMib ?? 0) * 2 ** 20;
    supervisor.send(
      MonitorMessage.startZygote,
      id,
      textList(shared.map((file) => file.name)),
      ...images.flatMap(describeImage),
      sized(resume?.state ?? ""),
      u64(bootSize),
      u32(cold?.boot.vcpus ?? 0),
      u32(cold?.boot.hostCpu ? 1 : 0),
      sized(cold?.boot.commandLine ?? ""),
      u32(isLazy ? 1 : 0),
      ...[touched, written].map(runsOfPages).flatMap(runs),
    );
    const { cpu, vcpus, usesAvx } = await ready.promise;
    const memorySize = resume?.memory.size ?? bootSize;
    return {
      supervisor,
      id,
      cpu,
      vcpus,
      usesAvx,
      refusalOf,
      memorySize,
      diskSize: source.disk.size,
      download,
      workingSet: new WorkingSet(written),
      mountingSet: new WorkingSet(written),
      ended: ended.promise,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function pathsOf(file: RestoredFile | undefined): string[] {
  return [...(file?.size ? [file.path] : []), ...(file?.overlay?.runs.length ? [file.overlay.path] : [])];
}

function describeImage(file: RestoredFile | undefined): Uint8Array[] {
  const overlay = file?.overlay;
  return [
    u64(file?.size ?? 0),
    u64(overlay?.offset ?? 0),
    ...runs(overlay?.runs),
    ...runs(overlay?.zeroRuns),
  ];
}

function runs(pairs: Uint32Array = new Uint32Array()): Uint8Array[] {
  return [u32(pairs.length / 2), new Uint8Array(pairs.buffer, pairs.byteOffset, pairs.byteLength)];
}
