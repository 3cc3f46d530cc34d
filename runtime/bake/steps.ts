import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import { formatSettings } from "../../schemas/format-settings.js";
import type { Recipe, Step } from "../../schemas/recipe.js";
import { GuestRefusal } from "../agent/agent.js";
import { ROOT_USER } from "../agent/files.js";
import type { RunOptions } from "../agent/output.js";
import { guestDefaults, withSettings } from "../vm/guest-defaults.js";
import type { Vm } from "../vm/vm.js";
import { copyIn, digestOfTree } from "./copy.js";
import { startService } from "./start-service.js";
import { checkExit, StepFailure, type StepOptions, timeoutOf } from "./step-failure.js";
import { StepProgram } from "./step-program.js";

/** In a `copy` step that is yet to run, `source` is a path on this host. Commands run under /bin/sh. */
export type BakeStep = Extract<Step, { kind: "copy" | "exec" | "eval" | "start" }>;

/** @internal A step that is ready to run. */
export interface Action {
  /** As a recipe holds it: with no path of this host, and with a digest of what it copies. */
  record: BakeStep;
  /** `history` is the steps that made the guest. */
  perform(program: StepProgram, history: Recipe): Promise<void>;
}

/** Finds the mistakes that need no guest to be found. */
export function checkSteps(steps: BakeStep[]): void {
  for (const step of steps) {
    const field = ["owner", "contained", "mounts"].find((name) => name in step);
    if (field) throw new ForkdError("FORKD_BAD_INPUT", `only \`forkd build\` runs a step that has ${field}`);
    if (step.kind === "copy" && !existsSync(step.source)) {
      throw new ForkdError("FORKD_BAD_INPUT", `there is nothing to copy at ${step.source}`, {
        hint: "Name a file or folder of this host. In a recipe, paths start at the recipe's folder.",
      });
    }
    if (step.kind === "copy" && !step.destination.startsWith("/")) {
      throw new ForkdError(
        "FORKD_BAD_INPUT",
        `the destination ${JSON.stringify(step.destination)} is not absolute`,
        {
          hint: "Start it with a slash, as in /opt/app.",
        },
      );
    }
    // The shell would install any numpy, and put pip's output in a file named "=2".
    const unquoted = step.kind === "exec" ? step.command.replace(/'[^']*'|"[^"]*"|\\./g, "''") : "";
    const requirement = /(?<![\w.\]-])[A-Za-z][\w.\]-]*([<>]=|<\d|>\d+\.)\S*/.exec(unquoted)?.[0];
    if (requirement) {
      throw new ForkdError("FORKD_BAD_INPUT", `the shell would read ${requirement} as a redirection`, {
        hint: `Quote it, as '${requirement}', or put spaces around a redirection that you mean.`,
      });
    }
  }
}

/** @internal */
export async function actionOf(step: BakeStep): Promise<Action> {
  const record =
    step.kind === "copy"
      ? { ...step, source: basename(resolve(step.source)), digest: await digestOfTree(step.source) }
      : step;
  return { record, perform: (program, history) => perform(program, step, history) };
}

/** Runs the steps in order, and returns their recipe. */
export async function runSteps(vm: Vm, steps: BakeStep[], options: StepOptions): Promise<Recipe> {
  const recipe: Recipe = [];
  for (const [index, step] of steps.entries()) {
    const action = await actionOf(step);
    await runAction(
      vm,
      action,
      `step ${index + 1} of ${steps.length} (${describeStep(step)})`,
      recipe,
      options,
    );
    recipe.push(action.record);
  }
  return recipe;
}

/** @internal */
export async function runAction(
  vm: Vm,
  { record, perform }: Action,
  title: string,
  history: Recipe,
  options: StepOptions,
): Promise<void> {
  options.onProgress?.({ kind: "notice", message: `Running ${title}` });
  const program = new StepProgram(vm, options);
  try {
    for (const { path, owner = "" } of record.folders ?? []) await program.call(["folder", path, owner]);
    const isLost = await changeDefaults(vm, record, history);
    // Afterwards if possible, since this step may be what adds the new user.
    if (isLost && record.kind === "eval") await warmAgain(program, history);
    await perform(program, history);
    if (isLost && record.kind !== "eval") await warmAgain(program, history);
    await program.remove();
  } catch (error) {
    if (!(error instanceof StepFailure || error instanceof GuestRefusal)) throw error;
    throw new ForkdError("FORKD_STEP_FAILED", `${title} failed: ${error.message}`, {
      hint:
        adviceFor(record) ?? error.hint ?? "The tag has not moved. Mend the step and run the command again.",
    });
  }
}

/** Text that is copied from a web page often has these spaces, and no error shows them. */
function adviceFor(step: BakeStep): string | undefined {
  return "command" in step && step.command.includes("\u00A0")
    ? "The command has a no-break space (U+00A0), which a shell takes for part of a word. Type an ordinary space there."
    : undefined;
}

/** An interpreter that holds nothing yet starts afresh. Resolves to whether one that did was stopped. */
async function changeDefaults(vm: Vm, { defaults }: BakeStep, history: Recipe): Promise<boolean> {
  if (!defaults) return false;
  const isWarm = history.some(({ kind }) => kind === "eval" || kind === "branch");
  const nameOf = (user: string | undefined): string => (!user || user === "0" ? "root" : user);
  const isSameUser =
    defaults.user === undefined || nameOf(defaults.user) === nameOf((await vm.defaults()).user);
  await vm.changeDefaults(defaults, isWarm && isSameUser);
  return isWarm && !isSameUser;
}

async function warmAgain(program: StepProgram, history: Recipe): Promise<void> {
  const message = "The warm interpreter starts again as the new user, and repeats the earlier eval steps";
  program.options.onProgress?.({ kind: "notice", message });
  for (const [index, step] of history.entries()) {
    if (step.kind !== "eval") continue;
    await perform(program, { ...step, language: guestDefaults([history.slice(0, index + 1)]).language }, []);
  }
}

async function perform(program: StepProgram, step: BakeStep, history: Recipe): Promise<void> {
  const { vm, options } = program;
  const run: RunOptions = {
    timeoutMs: timeoutOf(options),
    onOutput: (_stream, data) => options.onProgress?.({ kind: "output", data }),
  };
  if (step.kind === "copy") return copyIn(await vm.files(ROOT_USER), step.source, step.destination, options);
  if (step.kind === "start") return startService(program, step);
  if (step.kind === "eval") {
    const language = [...history, step]
      .flatMap((each) => (each.kind === "eval" && each.language) || [])
      .at(-1);
    const { error, traceback, timedOut } = await vm.eval(step.code, { ...run, language });
    checkExit({ exitCode: 0, timedOut }, "", options);
    if (error !== null) throw new StepFailure(error, traceback ?? "");
  } else if (step.command) {
    const result = await vm.exec(step.args ?? ["/bin/sh", "-c", step.command], {
      ...run,
      ...withSettings({}, step),
    });
    checkExit(result, result.stderr.toString(), options);
  }
}

/** @internal */
export function describeStep(step: BakeStep): string {
  if (step.kind === "copy") return shorten(`copy ${step.source} to ${step.destination}`);
  if (step.kind === "eval") return shorten(`eval ${step.code}`);
  if (step.command) return shorten(`${step.kind} ${step.command}`);
  const settings = formatSettings(step.defaults);
  return settings ? shorten(`set ${settings}`) : "apply the settings";
}

function shorten(text: string): string {
  const line = text.trim().replace(/\s+/g, " ");
  return line.length > 105 ? `${line.slice(0, 105)}…` : line;
}
