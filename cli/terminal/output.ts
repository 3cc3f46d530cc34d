import type { Command } from "commander";

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
}

export function printLine(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

export function printLines(lines: string[]): void {
  for (const line of lines) printLine(line);
}

/** Text from a guest, a pack or a hub must not steer the terminal. Keeps newlines and tabs. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

/** One `name: value` a line, without those that are empty. */
export function printFacts(facts: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(facts)) if (value) printLine(`${`${name}:`.padEnd(13)}${value}`);
}

export function printTable(header: string[], rows: string[][]): void {
  const all = [header, ...rows];
  const widths = header.map((_, column) =>
    all.reduce((max, row) => Math.max(max, row[column]?.length ?? 0), 0),
  );
  for (const row of all) {
    printLine(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
  }
}

/** Ends a command's `--help` with command lines to copy. */
export function addExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((line) => `  ${line}`).join("\n")}`);
}
