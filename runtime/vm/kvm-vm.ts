import type { ForkdError } from "../../schemas/errors.js";
import type { Platform } from "../../schemas/platform.js";
import type { Language, Settings } from "../../schemas/recipe.js";
import { Agent, type AgentSettings } from "../agent/agent.js";
import { type ExecOptions, type ExecResult, exec } from "../agent/exec.js";
import { GuestFiles, ROOT_USER } from "../agent/files.js";
import { type EvalOptions, type EvalResult, Interpreter } from "../agent/interpreter.js";
import { GuestProcess, type OutputHandler } from "../agent/process.js";
import { AgentMessage } from "../agent/protocol.js";
import type { Usage } from "../monitor/supervisor.js";
import type { Zygote } from "../monitor/zygote.js";
import { GuestNetwork } from "../network/guest-network.js";
import type { NetworkPlan } from "../network/plan.js";
import type { GuestVolumes } from "../volume/guest-volumes.js";
import { type BranchOptions, type BranchResult, branch } from "./branch.js";
import { type Capture, type CaptureOptions, Captures } from "./captures.js";
import { withSettings } from "./guest-defaults.js";
import { checkEnv, type Origin } from "./origin.js";
import { pooledRandom } from "./pooled-random.js";
import type { Vm } from "./vm.js";

/** The agent has put itself, and so all that it starts, into this cgroup of the guest's own. */
const PIDS_LIMIT = "/sys/fs/cgroup/forkd/pids.max";

/** A `Vm` that our monitor runs. Making one forks it from the zygote. */
export class KvmVm implements Vm {
  readonly id = `sb-${pooledRandom(6).toString("hex")}`;
  readonly agent: Agent;
  readonly origin: Origin;
  readonly platform: Platform;
  readonly diskSize: number;
  readonly rebooted: boolean;
  defaults: Vm["defaults"];
  readonly network: GuestNetwork;
  readonly volumes: GuestVolumes | undefined;
  readonly ended: Promise<ForkdError>;
  readonly #interpreters: Record<Language, Interpreter>;
  readonly #mounted: Promise<void> | undefined;
  #captures: Captures | undefined;
  #evaluations = 0;
  #mayEvaluate: Promise<void> | undefined;

  constructor(
    zygote: Zygote,
    origin: Origin,
    network: NetworkPlan,
    settings: AgentSettings,
    volumes?: GuestVolumes,
  ) {
    const agent = new Agent(zygote, () => this.defaults(), settings);
    this.agent = agent;
    this.origin = origin;
    this.platform = origin.platform;
    this.diskSize = zygote.diskSize;
    this.rebooted = origin.isRebooted === true;
    this.defaults = origin.defaults;
    this.network = new GuestNetwork(agent.monitor, network);
    this.volumes = volumes;
    volumes?.serve(agent);
    this.ended = agent.monitor.ended.finally(() => Promise.all([this.network.close(), volumes?.close()]));
    this.#interpreters = { python: new Interpreter(agent, "python"), node: new Interpreter(agent, "node") };
    // At once, so that the agent finds the first volume behind its resume, and ahead of the interpreters' work.
    this.#mounted = this.platform.guest === "linux" ? volumes?.mount(agent) : undefined;
    this.#mounted?.catch(() => {});
    // For good: an idle network costs a fork nothing, while raising it in each would wake the guest's driver.
    if (settings.start === "boot") agent.monitor.setNetworkUp();
    else for (const interpreter of this.#warmInterpreters) interpreter.reseed();
  }

  /** Waits for the guest, publishes its ports, and gives it what no snapshot holds. */
  async setUp(env: Record<string, string> = {}, maxPids?: number): Promise<void> {
    await this.agent.ready;
    await this.network.open();
    await this.#mounted;
    // Warm interpreters started before the fork, so they have to be told.
    if (Object.keys(env).length > 0)
      await Promise.all(this.#warmInterpreters.map((each) => each.setEnv(env)));
    if (maxPids) await new GuestFiles(this.agent, ROOT_USER).write(PIDS_LIMIT, [Buffer.from(`${maxPids}`)]);
  }

  get pid(): number | undefined {
    const { zygote, pid } = this.agent.monitor;
    return zygote.supervisor.host.route === "direct" ? pid : undefined;
  }

  get processList(): string | undefined {
    return this.origin.processList;
  }

  console(): Promise<string> {
    return this.agent.monitor.console();
  }

  usage(): Promise<Usage> {
    return this.agent.monitor.usage();
  }

  async changeDefaults(change: Settings, keepsInterpreters: boolean): Promise<void> {
    const before = await this.defaults();
    this.defaults = async () => ({ ...before, ...withSettings(before, change) });
    const { env = {}, cwd } = withSettings({}, change);
    for (const interpreter of this.#warmInterpreters)
      await (keepsInterpreters ? interpreter.follow(env, cwd) : interpreter.stop());
  }

  ping(): Promise<void> {
    return this.agent.request(AgentMessage.ping);
  }

  async eval(code: string, options: EvalOptions = {}): Promise<EvalResult> {
    checkEnv(options.env);
    const { language } = await this.defaults();
    this.#mayEvaluate ??= this.agent.monitor.awaitWitnesses();
    await this.#mayEvaluate;
    const evaluate = (): Promise<EvalResult> =>
      this.#interpreters[options.language ?? language].eval(code, options);
    return this.#evaluations++ === 0 ? this.agent.monitor.withPrefault(evaluate) : evaluate();
  }

  exec(args: string[], options: ExecOptions = {}): Promise<ExecResult> {
    return exec(this.agent, args, options);
  }

  process(onOutput: OutputHandler, handle = this.agent.newHandle()): GuestProcess {
    return new GuestProcess(this.agent, handle, onOutput);
  }

  async files(user?: string): Promise<GuestFiles> {
    return new GuestFiles(this.agent, user ?? (await this.defaults()).user ?? ROOT_USER);
  }

  async capture<T>(options: CaptureOptions, use: (capture: Capture) => Promise<T>): Promise<T> {
    if (options.recipe && !options.isCold)
      for (const interpreter of this.#warmInterpreters) await interpreter.freeze();
    return this.#capturer.take(options, use);
  }

  branch(tag: string, options: BranchOptions = {}): Promise<BranchResult> {
    return branch(this.origin.store, this.#capturer, tag, options);
  }

  async kill(reason?: ForkdError): Promise<void> {
    if (this.volumes?.hasWritableImage) await this.volumes.finishWriting();
    await this.agent.monitor.kill(reason);
    await this.ended;
  }

  /** Unlike `kill`, which a capture may call, this also waits until its captures hold nothing. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill();
    await this.#captures?.released;
  }

  get #capturer(): Captures {
    this.#captures ??= new Captures(this.agent, this.origin, this.volumes);
    return this.#captures;
  }

  get #warmInterpreters(): Interpreter[] {
    return this.platform.guest === "linux" ? Object.values(this.#interpreters) : [];
  }
}
