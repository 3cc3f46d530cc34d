import { mkdir } from "node:fs/promises";
import type { Vm } from "../../runtime/vm/vm.js";
import { ForkdError } from "../../schemas/errors.js";
import type { Language } from "../../schemas/recipe.js";
import { type Collection, DEFAULT_INPUT_JOBS, type TaskFlags } from "../options/tasks.js";
import { type ChildReport, explain, runInChild } from "../terminal/child-report.js";
import { shareStdin } from "./share-stdin.js";

export interface PlanFlags extends TaskFlags {
  n: number;
  eval?: string;
  language?: Language;
  timeoutSecs: number;
  settleSecs: number;
}

export type TaskReport = ChildReport & { index: number; input?: string | undefined };

/** What the children of one `forkd fork` have to do. */
export interface Tasks {
  count: number;
  jobs: number;
  /** A failure of the child, or of collecting its files, is in the report. */
  run(vm: Vm, index: number): Promise<TaskReport>;
  notStarted(error: unknown, index: number, id: string | undefined): TaskReport;
}

/** Refuses bad flags, inputs and folders before anything is fetched or forked. */
export async function planTasks(args: string[], flags: PlanFlags): Promise<Tasks> {
  checkUsage(args, flags);
  const inputs =
    flags.inputs === undefined
      ? undefined
      : await (await import("./read-inputs.js")).readInputs(flags.inputs);
  const count = inputs?.length ?? flags.n;
  const { jobs = inputs ? DEFAULT_INPUT_JOBS : count, collect = [] } = flags;
  if (flags.settleSecs > 0 && jobs < count) {
    const message = `--settle-secs cannot keep ${count} children, since only ${jobs} exist at once`;
    throw new ForkdError("FORKD_USAGE", message, { hint: "Leave it out, or raise --jobs." });
  }
  for (const { folder } of collect) await mkdir(folder, { recursive: true });
  const stdin = flags.interactive ? await shareStdin(count) : undefined;
  const job = {
    code: flags.eval,
    language: flags.language,
    args,
    timeoutMs: flags.timeoutSecs * 1000,
    stdin,
  };
  return {
    count,
    jobs,
    async run(vm, index) {
      const input = inputs?.[index];
      const env = { FORKD_INDEX: String(index), ...(input !== undefined && { FORKD_INPUT: input }) };
      const report = { index, input, ...(await runInChild(vm, { ...job, env })) };
      // A pipe that stays open would keep this process from ending.
      if (stdin === process.stdin) process.stdin.destroy();
      if (collect.length > 0) await collectInTime(report, vm, collect, flags.timeoutSecs);
      return report;
    },
    notStarted: (error, index, id = "") => ({
      index,
      input: inputs?.[index],
      id,
      exit_code: 1,
      error: `it did not start: ${explain(error)}`,
    }),
  };
}

function checkUsage(args: string[], flags: PlanFlags): void {
  const refuse = (message: string, hint: string): never => {
    throw new ForkdError("FORKD_USAGE", message, { hint });
  };
  if (flags.eval !== undefined && args.length > 0)
    refuse(
      `there is both --eval and a command (${args[0]})`,
      "Give one of them, and put the code in quotes.",
    );
  if (flags.interactive && args.length === 0)
    refuse("-i has no command to pass input to", "Give one after --.");
  if (flags.interactive && (flags.inputs === "-" || flags.inputs === "/dev/stdin"))
    refuse("both -i and --inputs would read standard input", "Give --inputs a file.");
}

/** A guest that answers pings can still keep its files back for ever, and so hold up all later results. */
async function collectInTime(report: TaskReport, vm: Vm, all: Collection[], seconds: number): Promise<void> {
  const stop = (): Promise<void> =>
    vm.kill(
      new ForkdError("FORKD_LIMIT", `collecting stopped at the time limit of ${seconds} s`, {
        hint: "Raise --timeout-secs.",
      }),
    );
  const timer = seconds > 0 ? setTimeout(stop, seconds * 1000) : undefined;
  try {
    for (const collection of all) await addCollected(report, vm, collection);
  } finally {
    clearTimeout(timer);
  }
}

/** A child that failed has its files collected too, since they often say why. */
async function addCollected(report: TaskReport, vm: Vm, collection: Collection): Promise<void> {
  const { collect } = await import("./collect.js");
  const { path } = collection;
  report.collected ??= [];
  try {
    const collected = await collect(await vm.files(), collection, report.index, vm.diskSize);
    report.collected.push({ path, ...collected });
  } catch (error) {
    report.collected.push({ path, error: explain(error) });
    if (report.exit_code !== 0) return;
    report.exit_code = 1;
    report.error = `cannot collect ${path}: ${explain(error)}`;
  }
}
