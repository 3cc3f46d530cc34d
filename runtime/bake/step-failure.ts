import type { WorkOptions } from "../../schemas/progress.js";

export const DEFAULT_STEP_TIMEOUT_MS = 600_000;
export const KEPT_OUTPUT = 2000;

export interface StepOptions extends WorkOptions {
  /** For each step; by default ten minutes. */
  stepTimeoutMs?: number | undefined;
}

/** Why a step failed. Whoever runs the step adds which one it was. */
export class StepFailure extends Error {
  readonly hint: string | undefined;

  constructor(reason: string, output = "", hint?: string) {
    const detail = output.trim().slice(-KEPT_OUTPUT);
    super(detail ? `${reason}\n${detail}` : reason);
    this.hint = hint;
  }
}

/** The end of a program's output. */
export class OutputTail {
  #bytes = Buffer.alloc(0);

  add(data: Buffer): void {
    this.#bytes = Buffer.concat([this.#bytes, data]).subarray(-KEPT_OUTPUT);
  }

  get text(): string {
    return this.#bytes.toString();
  }
}

/** Zero stands for none. */
export function timeoutOf({ stepTimeoutMs = DEFAULT_STEP_TIMEOUT_MS }: StepOptions): number {
  return stepTimeoutMs;
}

export function checkExit(
  { exitCode, timedOut }: { exitCode: number; timedOut: boolean },
  errors: string,
  options: StepOptions,
): void {
  if (timedOut) {
    const reason = `it was stopped at its time limit of ${timeoutOf(options) / 1000} s`;
    throw new StepFailure(reason, "", "Allow it more with --exec-timeout-secs.");
  }
  if (exitCode !== 0)
    throw new StepFailure(`it exited with status ${exitCode}`, errors, sizeHint(exitCode, errors));
}

function sizeHint(exitCode: number, errors: string): string | undefined {
  if (errors.includes("No space left on device"))
    return "The guest's disk is full. Give it more with --size-mib.";
  const wasKilled = exitCode === 137 || exitCode === -9;
  return wasKilled ? "The guest may have run out of memory. Give it more with --mem-size-mib." : undefined;
}
