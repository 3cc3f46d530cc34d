import type { ExecOptions } from "../../runtime/agent/exec.js";
import type { Sandbox } from "../../runtime/vm/vm.js";
import { asForkdError } from "../../schemas/errors.js";
import type { PublishedPort } from "../../schemas/network.js";
import type { Language } from "../../schemas/recipe.js";
import { printable } from "./output.js";

export interface Job extends Pick<ExecOptions, "env" | "stdin"> {
  code: string | undefined;
  language: Language | undefined;
  args: string[];
  timeoutMs: number;
}

/** One child in the output of `forkd fork --json`. */
export interface ChildReport {
  id: string;
  exit_code: number;
  result?: string | null;
  stdout?: string;
  stderr?: string;
  error?: string;
  traceback?: string;
  timed_out?: true;
  truncated?: true;
  ports?: PublishedPort[];
  /** One for each `--collect`. */
  collected?: { path: string; skipped?: string[]; skipped_count?: number; error?: string }[];
}

/** A child that crashes is reported like any other failure, so that its siblings' results are not lost. */
export async function runInChild(
  child: Sandbox,
  { code, language, args, timeoutMs, env, stdin }: Job,
): Promise<ChildReport> {
  const { ports } = child.network;
  const identity = { id: child.id, ...(ports.length > 0 && { ports }) };
  if (code === undefined && args.length === 0) return { ...identity, exit_code: 0 };
  try {
    const run = await (code === undefined
      ? child.exec(args, { timeoutMs, env, stdin })
      : child.eval(code, { timeoutMs, env, language }));
    const outcome =
      "exitCode" in run
        ? { exit_code: run.exitCode }
        : {
            result: run.result,
            exit_code: run.error === null && !run.timedOut ? 0 : 1,
            error: run.error ?? undefined,
            traceback: run.traceback ?? undefined,
          };
    return {
      ...identity,
      ...outcome,
      stdout: run.stdout.toString(),
      stderr: run.stderr.toString(),
      ...(run.timedOut && { timed_out: true, error: `stopped at the time limit of ${timeoutMs / 1000} s` }),
      ...(run.truncated && { truncated: true }),
    };
  } catch (error) {
    return { ...identity, exit_code: 1, error: explain(error) };
  }
}

/** The cause and the next step. A bug is thrown on. */
export function explain(thrown: unknown): string {
  const error = asForkdError(thrown);
  if (!error) throw thrown;
  return [error.message, error.hint].filter(Boolean).join("\n");
}

/** A lone child's output is printed as it is. With more, each line starts with its child's id. */
export function printChildren(children: ChildReport[]): void {
  for (const child of children) printChild(child, children.length > 1 ? child.id : undefined);
}

/** Each line starts with `label`, if there is one. */
export function printChild(child: ChildReport, label: string | undefined): void {
  const print = (stream: NodeJS.WriteStream, text: string | null | undefined, isLine = true): void => {
    if (!text) return;
    const whole = text.endsWith("\n") || (!isLine && !label) ? text : `${text}\n`;
    const shown = label ? whole.replace(/[^\n]*\n/g, (line) => `${label}: ${line}`) : whole;
    stream.write(stream.isTTY ? printable(shown) : shown);
  };
  print(process.stdout, child.stdout, Boolean(child.result));
  print(process.stdout, child.result);
  print(process.stderr, child.stderr);
  print(process.stderr, child.timed_out ? child.error : (child.traceback ?? child.error));
  if (child.truncated) print(process.stderr, "its output was cut at 16 MiB");
  if (child.exit_code !== 0 && !child.error) print(process.stderr, `exited with status ${child.exit_code}`);
  for (const { path, error, skipped = [], skipped_count = 0 } of child.collected ?? []) {
    if (error && !child.error?.endsWith(error)) print(process.stderr, `cannot collect ${path}: ${error}`);
    const more = skipped_count > 1 ? ` and ${skipped_count - 1} more` : "";
    if (skipped[0])
      print(
        process.stderr,
        `skipped ${skipped[0]}${more}: only files and folders with UTF-8 names are collected`,
      );
  }
}
