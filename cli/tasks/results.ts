import { listSome } from "../../schemas/list-some.js";
import { printChild } from "../terminal/child-report.js";
import type { ShowProgress } from "../terminal/progress.js";
import type { TaskReport } from "./plan-tasks.js";

/** Of results that wait for an earlier one. Past it no further child starts. */
const MAX_WAITING_CHARACTERS = 256 << 20;

/** Takes the children's reports as they end, and passes them on in the order of their tasks. */
export class Results {
  readonly failed: number[] = [];
  readonly #count: number;
  readonly #isJson: boolean;
  readonly #show: ShowProgress;
  readonly #early = new Map<number, TaskReport>();
  /** Only for `--json`. Together they may be more than one string, or the heap, can hold. */
  readonly #json: Buffer[] = [];
  readonly #waiters: (() => void)[] = [];
  #next = 0;
  #waitingCharacters = 0;

  constructor(count: number, isJson: boolean, show: ShowProgress) {
    this.#count = count;
    this.#isJson = isJson;
    this.#show = show;
  }

  add(report: TaskReport): void {
    this.#early.set(report.index, report);
    this.#waitingCharacters += sizeOf(report);
    if (report.exit_code !== 0) this.failed.push(report.index);
    const ready: TaskReport[] = [];
    for (; this.#early.has(this.#next); this.#early.delete(this.#next++))
      ready.push(this.#early.get(this.#next) as TaskReport);
    this.showProgress(() => {
      for (const each of ready) {
        this.#waitingCharacters -= sizeOf(each);
        if (this.#isJson) this.#keep(each);
        else printChild(each, this.#labelOf(each));
      }
    });
    if (ready.length > 0) for (const wake of this.#waiters.splice(0)) wake();
  }

  /** Resolves once few enough results wait for a slow child. That child never has to wait here. */
  async room(): Promise<void> {
    while (this.#waitingCharacters > MAX_WAITING_CHARACTERS)
      await new Promise<void>((wake) => this.#waiters.push(wake));
  }

  /** As `printJson` would, with the reports in the place of `children`. */
  printJson(outline: { children: [] } & Record<string, unknown>): void {
    const [head, tail] = JSON.stringify(outline, null, 2).split(/(?<=^ {2}"children": \[)/m);
    const pieces = [Buffer.from(`${head}`), ...this.#json, Buffer.from(`\n  ${tail}\n`)];
    const isSmall = pieces.reduce((sum, { length }) => sum + length, 0) < 1 << 20;
    for (const piece of isSmall ? [Buffer.concat(pieces)] : pieces) process.stdout.write(piece);
  }

  #keep(report: TaskReport): void {
    const text = `\n${JSON.stringify(report, null, 2)}`.replaceAll("\n", "\n    ");
    this.#json.push(Buffer.from(this.#json.length > 0 ? `,${text}` : text));
  }

  /** `print` writes above the bar. */
  showProgress(print = (): void => {}): void {
    const [done, total] = [this.#next + this.#early.size, this.#count];
    const note = this.failed.length > 0 ? `${this.failed.length} failed` : undefined;
    if (total > 1) this.#show({ kind: "count", label: "Children", done, total, note, print });
    else print();
  }

  summary(times: string): string {
    const { length } = this.failed;
    const line = `${this.#count - length} of ${this.#count} children succeeded: ${times}`;
    if (length === 0 || this.#count === 1) return line;
    return `Failed, by index: ${listSome(this.failed.toSorted((a, b) => a - b))}\n${line}`;
  }

  #labelOf({ id, index, input }: TaskReport): string | undefined {
    if (input !== undefined) return String(index);
    return this.#count > 1 ? id || String(index) : undefined;
  }
}

function sizeOf({ stdout, stderr, result, error, traceback }: TaskReport): number {
  return [stdout, stderr, result, error, traceback].reduce((sum, text) => sum + (text?.length ?? 0), 0);
}
