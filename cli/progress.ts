import { formatBytes } from "../schemas/format-bytes.js";
import type { ProgressEvent } from "../schemas/progress.js";
import { printable } from "./output.js";

type Task = Extract<ProgressEvent, { kind: "bytes" }>;
type Terminal = Pick<NodeJS.WriteStream, "write" | "isTTY" | "columns">;

const BAR_WIDTH = 24;
const MAX_BARS = 8;
const REDRAW_MS = 80;
const PLAIN_LINE_MS = 5000;

/** Shows progress as bars on a terminal, and as plain lines elsewhere. */
export function showProgress(out: Terminal = process.stderr): (event: ProgressEvent) => void {
  const hasBars = out.isTTY && process.env.TERM !== "dumb";
  const tasks = new Map<string, Task>();
  let drawnLines = 0;
  let drawnAt = Date.now();

  const draw = (above: string): void => {
    const bars = hasBars ? [...tasks.values()].slice(0, MAX_BARS).map((task) => bar(task, out.columns)) : [];
    out.write((drawnLines > 0 ? `\x1b[${drawnLines}A\x1b[J` : "") + above + bars.join(""));
    drawnLines = bars.length;
    drawnAt = Date.now();
  };

  return (event) => {
    if (event.kind === "notice") return draw(`${printable(event.message)}\n`);
    if (event.kind === "output")
      return draw(printable(Buffer.from(event.data).toString().replaceAll("\r", "")));
    if (event.done >= event.total) {
      tasks.delete(event.label);
      return draw(`${printable(event.label)}: ${formatBytes(event.total)}, done\n`);
    }
    tasks.set(event.label, event);
    if (Date.now() - drawnAt < (hasBars ? REDRAW_MS : PLAIN_LINE_MS)) return;
    draw(
      hasBars
        ? ""
        : [...tasks.values()].map((task) => `${printable(task.label)}: ${amount(task)}\n`).join(""),
    );
  };
}

function amount({ done, total }: Task): string {
  return `${formatBytes(done)} of ${formatBytes(total)}`;
}

function bar(task: Task, columns: number): string {
  const filled = "=".repeat(Math.floor((BAR_WIDTH * task.done) / task.total)).padEnd(BAR_WIDTH);
  // A line that wraps would break the count of lines to erase.
  return `${`${printable(task.label)} [${filled}] ${amount(task)}`.slice(0, (columns || 80) - 1)}\n`;
}
