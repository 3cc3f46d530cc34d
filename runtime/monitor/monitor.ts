import { statSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { ForkdError } from "../../schemas/errors.js";
import type { FileSource } from "../../store/write/open-source.js";
import { Watchdog } from "../agent/watchdog.js";
import { type Deferred, deferred } from "../deferred.js";
import { MonitorMessage } from "./protocol.js";
import { type CaptureTrailer, maxCaptureSize, readCapture } from "./read-capture.js";
import { type Ending, monitorFailed, type Usage } from "./supervisor.js";
import { Trimmer } from "./trimmer.js";
import { type Reader, sized, timespec, u32, u64 } from "./wire.js";
import { MAX_WORKING_SET } from "./working-set.js";
import type { Zygote } from "./zygote.js";

const CONSOLE_LINES = 40;
const CONSOLE_WAIT_MS = 10_000;
const LIST_WAIT_MS = 10_000;
/** A capture writes nothing while it skips zeros, which it does at least this fast. */
const ZEROS_PER_SECOND = 128 << 20;

interface MonitorOwner {
  /** May throw `WireError`, which ends the VM. */
  onAgentBytes(bytes: Buffer): void;
  onEnd(error: ForkdError): void;
  /** How long a capture may stand still. */
  timeoutSeconds(): number;
}

/** As `Limits` in native/vmm/protocol.h. */
export interface MonitorLimits {
  cgroup: string;
  memoryBytes: number;
  cpuThousandths: number;
  diskBytes: number;
}

const NO_LIMITS = encodeLimits({ cgroup: "", memoryBytes: 0, cpuThousandths: 0, diskBytes: 0 });

/** The runtime's end of the process that runs one VM, a child of a zygote. */
export class Monitor {
  readonly zygote: Zygote;
  /** Of the monitor's process, on the machine that runs it. */
  pid: number | undefined;
  /** Takes the Ethernet frames that the guest sends. */
  onPacket: ((frame: Buffer) => void) | undefined;
  /** Takes the guest's requests to its volumes, each of which gets one `answerVolume`. May throw `WireError`. */
  onVolumeRequest: (request: Reader) => void = () => this.answerVolume([]);
  readonly #id: number;
  readonly #owner: MonitorOwner;
  readonly #ended = deferred<ForkdError>();
  readonly #trimmer = new Trimmer((beginsPass) => this.#send(MonitorMessage.trim, u32(beginsPass ? 1 : 0)));
  #writes: Deferred<number[]> | undefined;
  #verdict: ForkdError | undefined;
  #console: Deferred<string> | undefined;
  #capture:
    | { onBegun(pauseMs: number): void; hasBegun?: boolean; done: Deferred<CaptureTrailer> }
    | undefined;

  /** The guest finds `firstInput` waiting when it starts. */
  constructor(zygote: Zygote, firstInput: Uint8Array, owner: MonitorOwner, limits?: MonitorLimits) {
    this.zygote = zygote;
    this.#owner = owner;
    this.#id = zygote.supervisor.addPeer({
      onMessage: (type, payload) => this.#onMessage(type, payload),
      onEnd: (ending) => {
        this.#trimmer.stop();
        const error =
          this.#verdict ??
          zygote.refusalOf(ending) ??
          zygote.download?.failure ??
          guestError("FORKD_GUEST_FAILED", ending);
        this.#capture?.done.reject(error);
        this.#console?.resolve(ending.console);
        owner.onEnd(error);
        this.#ended.resolve(error);
      },
    });
    // The emulated host has no clock of its own to trust, and guests take their time from it.
    if (zygote.supervisor.host.route === "emulated")
      this.#send(MonitorMessage.setClock, timespec(Date.now()));
    this.#send(MonitorMessage.fork, u32(zygote.id), limits ? encodeLimits(limits) : NO_LIMITS, firstInput);
  }

  /** Resolves to the reason, once the process is gone. */
  get ended(): Promise<ForkdError> {
    return this.#ended.promise;
  }

  sendToAgent(bytes: Uint8Array): void {
    this.#trimmer.postpone();
    this.#send(MonitorMessage.agentBytes, bytes);
  }

  startTrimming(): void {
    this.#trimmer.start();
  }

  get scratch(): string {
    return this.zygote.supervisor.host.scratch;
  }

  /** Snapshots keep the network's state, so only a booting guest needs this. */
  setNetworkUp(): void {
    this.#send(MonitorMessage.setNetworkUp, u32(1));
  }

  /** Resolves when the frame has left this process. */
  sendPacket(frame: Uint8Array): Promise<void> {
    this.#send(MonitorMessage.packet, frame);
    return this.zygote.supervisor.written();
  }

  /** Before a fork's first evaluation. Only in the emulated host, where one CPU makes the wait cost nothing. */
  async awaitWitnesses(): Promise<void> {
    if (this.zygote.supervisor.host.route !== "emulated") return;
    this.#trimmer.suspend();
    await this.zygote.workingSet.awaitWitnesses();
    this.#trimmer.start();
  }

  /** An empty answer says that there is no such volume. `parts` must not change until this resolves. */
  answerVolume(parts: Uint8Array[]): Promise<void> {
    this.#trimmer.postpone();
    return this.zygote.supervisor.lend(MonitorMessage.volume, this.#id, parts);
  }

  /** For work, such as a fork's first evaluation, that writes much the same pages as it did in its siblings. */
  async withPrefault<T>(work: () => Promise<T>, workingSet = this.zygote.workingSet): Promise<T> {
    const { encoded } = workingSet;
    if (encoded) this.#send(MonitorMessage.prefault, encoded);
    const result = await work();
    // Awaited, because a child that has given its result is often killed at once.
    if (workingSet.takeTurn()) workingSet.learn(await this.writtenPages(MAX_WORKING_SET));
    return result;
  }

  /** The pages that the guest has written, or none if there are more than `most`. */
  writtenPages(most: number): Promise<number[]> {
    this.#writes = deferred();
    this.#send(MonitorMessage.listWorkingSet, u32(most));
    const none = [this.ended.then(() => []), setTimeout(LIST_WAIT_MS, [], { ref: false })];
    return Promise.race([this.#writes.promise, ...none]);
  }

  /** What still waits for the guest fails with `reason`. */
  async kill(reason = new ForkdError("FORKD_GUEST_FAILED", "the sandbox was killed")): Promise<void> {
    this.#verdict ??= reason;
    this.#send(MonitorMessage.kill);
    await this.ended;
  }

  /** The end of what the guest has printed there. Empty if the monitor does not answer. */
  console(): Promise<string> {
    this.#console ??= deferred();
    const answer = this.#console;
    this.#send(MonitorMessage.console);
    return Promise.race([answer.promise, setTimeout(CONSOLE_WAIT_MS, "", { ref: false })]).finally(() => {
      if (this.#console === answer) this.#console = undefined;
    });
  }

  usage(): Promise<Usage> {
    return this.zygote.supervisor.usageOf(this.#id);
  }

  /** Kills a guest that no longer answers, with the end of its console in the error. */
  async killHung(seconds: number): Promise<void> {
    const console = await this.console();
    await this.kill(
      guestError("FORKD_GUEST_TIMEOUT", { reason: `it gave no answer for ${seconds} s`, console }),
    );
  }

  /**
   * Lends `keep` what changed since the last capture that was kept, in a new file at `path`. If that
   * throws, or the writing stalls, the next capture has these changes too. The guest runs again from
   * `onBegun` on. One at a time.
   */
  async capture<T>(
    path: string,
    onBegun: (pauseMs: number) => void,
    keep: (files: Record<string, FileSource>) => Promise<T>,
  ): Promise<T> {
    await writeFile(path, "", { mode: 0o600 });
    const file = await this.zygote.supervisor.share(path, { writableSize: maxCaptureSize(this.zygote) });
    const done = deferred<CaptureTrailer>();
    let isKept = false;
    try {
      this.#capture = { onBegun, done };
      this.#send(MonitorMessage.capture, Buffer.from(file.name));
      const trailer = await this.#unlessStalled(path, done);
      const result = await keep(await readCapture(path, trailer, this.zygote));
      isKept = true;
      return result;
    } finally {
      this.#capture = undefined;
      this.#send(MonitorMessage.endCapture, u32(isKept ? 1 : 0));
      // A kept capture must not fail now, or the next one would lack its pages. The file goes with its lease.
      await file.release().catch(() => {});
      await rm(path, { force: true }).catch(() => {});
    }
  }

  #unlessStalled(path: string, done: Deferred<CaptureTrailer>): Promise<CaptureTrailer> {
    const { memorySize, diskSize } = this.zygote;
    const timeout = (): number => this.#owner.timeoutSeconds() + (memorySize + diskSize) / ZEROS_PER_SECOND;
    let written = 0;
    const watchdog: Watchdog = new Watchdog(timeout, {
      onSilence() {
        const blocks = statSync(path, { throwIfNoEntry: false })?.blocks ?? 0;
        if (blocks > written) watchdog.feed();
        written = blocks;
      },
      onHang: (seconds) => done.reject(monitorFailed(`the capture stood still for ${seconds} s`)),
    });
    return watchdog.during(Promise.race([done.promise, this.ended.then((error) => Promise.reject(error))]));
  }

  #send(type: number, ...parts: Uint8Array[]): void {
    this.zygote.supervisor.send(type, this.#id, ...parts);
  }

  #onMessage(type: number, payload: Reader): void {
    if (type === MonitorMessage.agentBytes) {
      this.#trimmer.postpone();
      this.#owner.onAgentBytes(payload.rest());
    }
    if (type === MonitorMessage.trim) this.#trimmer.onAnswer(payload.u32());
    if (type === MonitorMessage.listWorkingSet) this.#writes?.resolve(payload.list(() => payload.u32()));
    if (type === MonitorMessage.packet) this.onPacket?.(payload.rest());
    if (type === MonitorMessage.volume) this.onVolumeRequest(payload);
    if (type === MonitorMessage.started) this.pid = payload.u32();
    if (type === MonitorMessage.console) this.#console?.resolve(payload.rest().toString());
    const capture = this.#capture;
    if (!capture) return;
    if (type === MonitorMessage.captureBegun) {
      capture.hasBegun = true;
      capture.onBegun(Number(payload.i64()) / 1000);
    }
    // Before that, it is the late end of one that stalled.
    if (type === MonitorMessage.captured && capture.hasBegun) {
      capture.done.resolve({ offset: Number(payload.i64()), size: Number(payload.i64()) });
    }
    if (type === MonitorMessage.captureFailed) {
      capture.done.reject(captureError(String(payload.rest())));
    }
  }
}

/** The monitor gives its errno only as text. */
function captureError(reason: string): ForkdError {
  const message = `the guest could not be captured: ${reason}`;
  if (!/No space left|quota exceeded/.test(reason)) return monitorFailed(message);
  return new ForkdError("FORKD_NO_SPACE", message, {
    hint: "The guest runs on. Free some space, and try again.",
  });
}

function encodeLimits({ cgroup, memoryBytes, cpuThousandths, diskBytes }: MonitorLimits): Buffer {
  return Buffer.concat([sized(cgroup), u64(memoryBytes), u32(cpuThousandths), u64(diskBytes)]);
}

function guestError(
  code: "FORKD_GUEST_FAILED" | "FORKD_GUEST_TIMEOUT",
  { reason, console }: Ending,
): ForkdError {
  const tail = console.trimEnd().split("\n").slice(-CONSOLE_LINES).join("\n");
  // A panic's stack trace pushes its cause out of the last lines.
  const panic = console.match(/Kernel panic - .*/g)?.at(-1);
  return new ForkdError(code, `the guest stopped: ${panic ?? reason}`, {
    hint: tail
      ? `The end of its console:\n${tail}`
      : "Its console is empty. `forkd doctor` checks this host.",
  });
}
