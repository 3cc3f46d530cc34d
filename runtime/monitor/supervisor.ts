import { randomBytes } from "node:crypto";
import pLimit from "p-limit";
import { ForkdError } from "../../schemas/errors.js";
import { type Deferred, deferred } from "../deferred.js";
import type { Host, SharedFile, ShareOptions } from "../host/host.js";
import {
  DEVICE_LAYOUT,
  type HostCpu,
  MAX_MONITOR_PAYLOAD,
  MONITOR_PROTOCOL,
  MonitorMessage,
  readCpu,
  STATE_VERSION,
} from "./protocol.js";
import { encodeFrame, FrameSplitter, frameHeader, Reader, sized, u32, WireError } from "./wire.js";

const START_LIMIT_MS = 300_000;

/** Why a zygote or a child is no more. */
export interface Ending {
  /** What its monitor said, or else how its process ended. */
  reason: string;
  /** The end of the guest's console. */
  console: string;
  /** Whether this host's KVM could not load the saved state. */
  isStateRefused?: boolean;
}

/** What a child's process costs its host. */
export interface Usage {
  cpuSeconds: number;
  /** The pages that it has written. */
  privateBytes: number;
  /** The snapshot's pages that it has mapped, which its siblings map too. */
  sharedBytes: number;
}

export interface PeerListener {
  /** May throw `WireError`, which ends this peer alone. */
  onMessage(type: number, payload: Reader): void;
  onEnd(ending: Ending): void;
}

/** The runtime's end of the supervisor's protocol. It hands each message to the zygote or child it is about. */
export class Supervisor {
  readonly host: Host;
  /** Rejects if the monitor does not come up. */
  readonly cpu: Promise<HostCpu>;
  /** Why this host's KVM could not load a snapshot's state, by the digest of each that was tried in vain. */
  readonly refusedStates = new Map<string, string>();
  readonly #peers = new Map<number, { listener: PeerListener; failure?: Ending }>();
  readonly #plugInTurn = pLimit(1);
  #nextId = 1;
  #isHolding = false;
  #outgoing: Uint8Array[] = [];
  #written: Deferred<void> | undefined;
  #ending: Ending | undefined;

  constructor(host: Host) {
    this.host = host;
    const splitter = new FrameSplitter(MAX_MONITOR_PAYLOAD);
    host.stream.on("data", (chunk: Buffer) => {
      for (const { type, id, payload } of splitter.push(chunk)) this.#dispatch(type, id, payload);
    });
    host.ended.then((log) => {
      const what = host.route === "emulated" ? "the emulated host" : "the supervisor";
      this.#ending = { reason: `${what} stopped: ${log}`, console: "" };
      for (const { listener } of this.#peers.values()) listener.onEnd(this.#ending);
      this.#peers.clear();
    });
    this.cpu = this.#greet();
  }

  get peerCount(): number {
    return this.#peers.size;
  }

  /** Returns a new id, whose messages go to `listener` until it ends. */
  addPeer(listener: PeerListener): number {
    const id = this.#nextId++;
    const ending = this.#ending;
    if (ending) queueMicrotask(() => listener.onEnd(ending));
    else this.#peers.set(id, { listener });
    return id;
  }

  /** Messages of one turn of the event loop go out together. */
  send(type: number, id: number, ...parts: Uint8Array[]): void {
    this.#queue(encodeFrame(type, id, parts));
  }

  /** As `send`, without a copy: `parts` must not change until this resolves. */
  lend(type: number, id: number, parts: Uint8Array[]): Promise<void> {
    for (const part of [frameHeader(type, id, parts), ...parts]) this.#queue(part);
    return this.written();
  }

  #queue(bytes: Uint8Array): void {
    if (this.#outgoing.push(bytes) === 1) process.nextTick(() => this.flush());
  }

  flush(): void {
    if (this.#isHolding) return;
    const [{ stream }, written, last] = [this.host, this.#written, this.#outgoing.pop()];
    if (last && stream.writable) {
      stream.cork();
      for (const bytes of this.#outgoing) stream.write(bytes);
      stream.write(last, () => written?.resolve());
      stream.uncork();
    } else {
      written?.resolve();
    }
    this.#outgoing = [];
    this.#written = undefined;
  }

  /** Right after `send`: resolves when that message has left this process, or never can. */
  written(): Promise<void> {
    this.#written ??= deferred();
    return this.#written.promise;
  }

  /** Makes a file of this host one that the supervisor can open. */
  share(path: string, options?: ShareOptions): Promise<SharedFile> {
    const share = (): Promise<SharedFile> => this.host.share(path, options);
    return this.host.route === "emulated" ? this.#plugInTurn(() => this.#whileHeld(share)) : share();
  }

  /**
   * Plugging in a disk interrupts QEMU's CPU. If a guest runs just then, QEMU delivers the last interrupt that KVM
   * injected into it once more, even where interrupts are off, and the guest's kernel can panic.
   */
  async #whileHeld<T>(work: () => Promise<T>): Promise<T> {
    const held = this.#ask(MonitorMessage.holdGuests);
    this.flush();
    this.#isHolding = true;
    try {
      await held;
      return await work();
    } finally {
      this.#isHolding = false;
      this.send(MonitorMessage.holdGuests, 0);
      this.flush();
    }
  }

  /** `MemAvailable` of the machine that the monitor runs on. */
  async availableKib(): Promise<number> {
    const meminfo = (await this.#ask(MonitorMessage.memoryUse)).rest().toString();
    return Number(/^MemAvailable:\s*(\d+)/m.exec(meminfo)?.[1]);
  }

  async usageOf(child: number): Promise<Usage> {
    const text = (await this.#ask(MonitorMessage.usage, u32(child))).rest().toString();
    const bytes = (field: string): number => 1024 * Number(text.match(`\n${field}:\\s*(\\d+)`)?.[1] ?? 0);
    // The 14th and 15th fields, in hundredths of a second. The second field is a name in brackets.
    const [, user = 0, system = 0] = /\) (?:\S+ ){11}(\d+) (\d+)/.exec(text) ?? [];
    return {
      cpuSeconds: (Number(user) + Number(system)) / 100,
      privateBytes: bytes("RssAnon") + bytes("VmSwap"),
      sharedBytes: bytes("RssFile") + bytes("RssShmem"),
    };
  }

  async stop(): Promise<void> {
    this.host.stop();
    await this.host.ended;
  }

  #ask(type: number, ...parts: Uint8Array[]): Promise<Reader> {
    const answer: Deferred<Reader> = deferred();
    const id = this.addPeer({
      onMessage: (_type, payload) => {
        this.#peers.delete(id);
        answer.resolve(payload);
      },
      onEnd: ({ reason }) => answer.reject(monitorFailed(reason)),
    });
    this.send(type, id, ...parts);
    return answer.promise;
  }

  async #greet(): Promise<HostCpu> {
    const limit = setTimeout(() => this.host.stop(), START_LIMIT_MS);
    try {
      await Promise.race([this.host.isListening, this.host.ended]);
      const answer = await this.#ask(
        MonitorMessage.hello,
        u32(MONITOR_PROTOCOL),
        sized(this.host.overlayFolder),
        randomBytes(32),
      );
      if (answer.u32() !== STATE_VERSION || answer.u32() !== DEVICE_LAYOUT) {
        throw monitorFailed("forkd-vmm was built from another version of forkd");
      }
      return { ...readCpu(answer), scalesTsc: answer.u32() !== 0 };
    } finally {
      clearTimeout(limit);
    }
  }

  #dispatch(type: number, id: number, payload: Buffer): void {
    const peer = this.#peers.get(id);
    if (!peer) return;
    if (type === MonitorMessage.ended) {
      this.#peers.delete(id);
      peer.listener.onEnd(peer.failure ?? { reason: `its monitor ${payload}`, console: "" });
      return;
    }
    if (peer.failure) return;
    try {
      const reader = new Reader(payload);
      if (type === MonitorMessage.failed) peer.failure = { reason: reader.text(), console: reader.text() };
      else if (type === MonitorMessage.stateRefused)
        peer.failure = { reason: String(payload), console: "", isStateRefused: true };
      else peer.listener.onMessage(type, reader);
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      peer.failure = { reason: `it broke the protocol: ${error.message}`, console: "" };
    }
    if (peer.failure) this.send(MonitorMessage.kill, id);
  }
}

export function monitorFailed(reason: string): ForkdError {
  return new ForkdError("FORKD_MONITOR_FAILED", `the monitor failed: ${reason}`, {
    hint: "`forkd doctor` checks this host, and `forkd verify` the store.",
  });
}
