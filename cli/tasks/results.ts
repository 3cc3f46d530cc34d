import { listSome } from "../../schemas/list-some.js";
import { printChild } from "../terminal/child-report.js";
import type { ShowProgress } from "../terminal/progress.js";
import type { TaskReport } from "./plan-tasks.js";

/** Takes the children's reports as they end, and passes them on in the order of their tasks. */
export class Results {
  /** Only for `--json`: a report that has been printed is not kept. */
  readonly kept: TaskReport[] = [];
  readonly failed: number[] = [];
  readonly #count: number;
  readonly #isJson: boolean;
  readonly #show: ShowProgress;
  readonly #early = new Map<number, TaskReport>();
  #next = 0;

  constructor(count: number, isJson: boolean, show: ShowProgress) {
    this.#count = count;
    this.#isJson = isJson;
    this.#show = show;
  }

  add(report: TaskReport): void {
    this.#early.set(report.index, report);
    if (report.exit_code !== 0) this.failed.push(report.index);
    const ready: TaskReport[] = [];
    for (; this.#early.has(this.#next); this.#early.delete(this.#next++))
      ready.push(this.#early.get(this.#next) as TaskReport);
    this.showProgress(() => {
      for (const each of ready) {
        if (this.#isJson) this.kept.push(each);
        else printChild(each, this.#labelOf(each));
      }
    });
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
