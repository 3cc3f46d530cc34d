import { readFileSync } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { ForkdError } from "../../schemas/errors.js";
import { type Agent, GuestRefusal } from "../agent/agent.js";
import { ROOT_USER } from "../agent/files.js";
import { GuestProcess } from "../agent/process.js";
import { AgentMessage } from "../agent/protocol.js";
import { deferred } from "../deferred.js";
import { nativeProgram } from "../host/native-program.js";
import { sized, u32, u64 } from "../monitor/wire.js";
import type { Source } from "./source.js";

/** In memory, so that it leaves no trace on the guest's disk. */
const PROGRAM = "/dev/.forkd-volume";
const MAX_STEP_LENGTH = 100;

let program: Buffer | undefined;

/** Mounts and unmounts in a Linux guest. Call `tidy` afterwards. */
export class Mounter {
  readonly #agent: Agent;
  #copied: Promise<unknown> | undefined;

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  async mount(id: number, { volume, stamp }: Source): Promise<void> {
    const { guest_path, read_only } = volume;
    if (!stamp && (await this.#attach(id, guest_path, read_only))) return;
    const access = read_only ? "ro" : "rw";
    const file = `${PROGRAM}-${id}`;
    const failure = stamp
      ? ((await this.#run("serve", file, access, `${id}`, "file")) ??
        (await this.#run("image", guest_path, access, file)))
      : await this.#run("serve", guest_path, access, `${id}`, "folder");
    if (failure === undefined) return;
    const lacking = /^open \/dev\/(loop|fuse)/.exec(failure)?.[1];
    const [reason, hint] = lacking
      ? [`this snapshot's kernel has no ${lacking} device`, "It needs a new bake, with forkd's own kernel."]
      : [failure, "Choose a path that is a folder in the guest, or that can be made there."];
    throw new ForkdError("FORKD_GUEST_REFUSED", `cannot mount a volume at ${guest_path}: ${reason}`, {
      hint,
    });
  }

  /** It may be gone already: the guest's root can unmount it too. */
  async unmount(guestPath: string): Promise<void> {
    await this.#run("unmount", guestPath);
  }

  /** Leaves the images at these paths whole. Afterwards the guest is good only for killing. */
  async freeze(guestPaths: string[]): Promise<void> {
    try {
      for (const path of guestPaths) await this.#run("freeze", path);
    } catch {
      // A guest at its limit of processes starts no program. A sync still puts all into the images' journals.
      await this.#agent.quiesce();
    }
  }

  tidy(): void {
    if (this.#copied)
      this.#agent.request(AgentMessage.remove, sized(ROOT_USER), sized(PROGRAM)).catch(() => {});
  }

  /** The quick way, with no program to start. An agent may have no spare mount left, and that of 1.0.0 has none. */
  #attach(id: number, guestPath: string, isReadOnly: boolean): Promise<boolean> {
    return this.#agent
      .request(AgentMessage.attachVolume, sized(guestPath), u32(isReadOnly ? 1 : 0), u64(id))
      .then(
        () => true,
        (error) => (error instanceof GuestRefusal ? false : Promise.reject(error)),
      );
  }

  #copyProgram(): Promise<unknown> {
    program ??= readFileSync(nativeProgram("volume"));
    const handle = u32(this.#agent.newHandle());
    return Promise.all([
      this.#agent.request(AgentMessage.open, sized(ROOT_USER), sized(PROGRAM), handle, u32(1), u32(0o700)),
      this.#agent.request(AgentMessage.write, handle, program),
      this.#agent.request(AgentMessage.close, handle),
    ]);
  }

  /** Runs native/volume. Resolves once that has ended or says that it serves: to what failed, if anything did. */
  async #run(...args: string[]): Promise<string | undefined> {
    // Only then is it known which handles are free.
    await this.#agent.ready;
    this.#copied ??= this.#copyProgram();
    const serves = deferred<number>();
    let step = "";
    const process = new GuestProcess(this.#agent, this.#agent.newHandle(), (stream, data) => {
      if (stream === 1) serves.resolve(0);
      else step = (step + data).slice(0, MAX_STEP_LENGTH);
    });
    // The agent serves in order, so the start need not wait for the copy.
    await Promise.all([this.#copied, process.start([PROGRAM, ...args], { user: ROOT_USER, cwd: "/" })]);
    const errno = await this.#agent.watchdog.during(Promise.race([serves.promise, process.exit]));
    if (errno === 0) return undefined;
    return errno < 0
      ? `ended by signal ${-errno}`
      : `${step}: ${getSystemErrorMap().get(-errno)?.[1] ?? errno}`;
  }
}
