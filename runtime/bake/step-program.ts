import { readFile } from "node:fs/promises";
import type { ProcessDefaults } from "../agent/agent.js";
import { type GuestFiles, ROOT_USER } from "../agent/files.js";
import { withDeadline } from "../agent/output.js";
import { type GuestProcess, ignoreRefusal, type OutputHandler } from "../agent/process.js";
import { nativeProgram } from "../host/native-program.js";
import { sized, textList, u32 } from "../monitor/wire.js";
import { envList } from "../vm/guest-defaults.js";
import type { Vm } from "../vm/vm.js";
import { checkExit, OutputTail, type StepOptions, timeoutOf } from "./step-failure.js";

/** In memory, so that it leaves nothing on the disk. */
const PATH = "/dev/.forkd-step";
const CHANNEL = 3;

export interface Conversation {
  /** Writes what the program is to read. */
  feed?(process: GuestProcess): Promise<void>;
  /** What it sends. It is untrusted. */
  onData?(data: Buffer): void;
}

/** forkd-step in a guest, for one step. native/step/main.cc lists what it does. */
export class StepProgram {
  readonly vm: Vm;
  readonly options: StepOptions;
  #files: GuestFiles | undefined;

  constructor(vm: Vm, options: StepOptions) {
    this.vm = vm;
    this.options = options;
  }

  /** Copies it into the guest first, if that has not been done. */
  async start(words: string[], onOutput: OutputHandler): Promise<GuestProcess> {
    if (!this.#files) {
      this.#files = await this.vm.files(ROOT_USER);
      await this.#files.write(PATH, [await readFile(nativeProgram("step"))], { mode: 0o700, mtimeMs: 0 });
    }
    const process = this.vm.process(onOutput);
    await process.start([PATH, ...words], { user: ROOT_USER, cwd: "/", control: true });
    return process;
  }

  /** Runs it to its end. Only the output of `run`, which is that of the user's command, is shown as it comes. */
  async call(words: string[], { feed, onData }: Conversation = {}): Promise<void> {
    const { onProgress, signal } = this.options;
    const errors = new OutputTail();
    const process = await this.start(words, (stream, data) => {
      if (stream === CHANNEL) return onData?.(data);
      if (stream === 2) errors.add(data);
      if (words[0] === "run") onProgress?.({ kind: "output", data });
    });
    // If it ends early, its status says why.
    const fed = feed?.(process).catch(ignoreRefusal("EPIPE", "ESRCH"));
    const ended = Promise.race([process.wait(), Promise.resolve(fed).then(() => process.exit)]);
    const limits = { timeoutMs: timeoutOf(this.options), signal };
    const { value: exitCode, timedOut } = await withDeadline(ended, limits, () => process.kill());
    checkExit({ exitCode, timedOut }, errors.text, this.options);
  }

  async remove(): Promise<void> {
    await this.#files?.remove(PATH);
  }
}

/** The first message of `run` and `start`. */
export function commandMessage(
  args: string[],
  { env, cwd = "", user = "" }: ProcessDefaults,
  { isOffline = false, hasSecrets = false, mounts = [] as Buffer[] } = {},
): Buffer {
  const head = [textList(args), textList(envList(env)), sized(cwd), sized(user)];
  const numbers = [Number(isOffline), Number(hasSecrets), mounts.length].map(u32);
  return sized(Buffer.concat([...head, ...numbers, ...mounts]));
}
