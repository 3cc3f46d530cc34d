import type { Command } from "commander";
import type { FullReport } from "../../runtime/doctor/full-report.js";
import { jsonOption } from "../options/common.js";
import { stopSignal } from "../options/serving.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

const ROUTES = {
  direct: "Linux guests run directly on this host's KVM.",
  emulated: "Linux guests run in the emulated host: the same monitor inside QEMU, many times slower.",
};

/** As a shell shows SIGINT. */
const INTERRUPTED = 130;
const INDENT = " ".repeat(22);

type Report = Omit<FullReport, "system"> & Partial<FullReport>;

export function define(command: Command): void {
  command
    .description("check whether and how this host can run guests, and say what is missing")
    .option(
      "--full",
      "also bake, fork and branch a small Linux guest, and describe the host for a bug report",
    )
    .addOption(jsonOption())
    .action(async (flags: { full?: boolean; json?: boolean }) => {
      const report = await (flags.full ? examineFully(command.parent?.version() ?? "") : examine());
      if (report.checks.some((check) => check.status === "fail")) process.exitCode = 1;
      if (flags.json) printJson(report);
      else printReport(report);
    });
  addNotes(
    command,
    "Guests run directly on KVM if the CPU has VT-x or AMD-V. Otherwise they run in the emulated host, inside QEMU, many times slower. The exit code is 1 if a check fails.",
  );
  addVariables(command, "store", "bake", "guests");
  addExamples(command, "forkd doctor", "forkd doctor --full >report.txt");
}

async function examine(): Promise<Report> {
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const { examineHost } = await import("../../runtime/doctor/examine-host.js");
  return withEngine({}, examineHost);
}

async function examineFully(version: string): Promise<Report> {
  const { fullReport } = await import("../../runtime/doctor/full-report.js");
  // Ctrl-C stops the trial in good order, so that its files are removed.
  const stop = new AbortController();
  stopSignal().then(() => stop.abort());
  const report = await fullReport({ onProgress: showProgress(), signal: stop.signal }).catch((error) => {
    if (stop.signal.aborted) process.exit(INTERRUPTED);
    throw error;
  });
  return { ...report, system: { forkd: version, ...report.system } };
}

function printReport({ system, route, checks }: Report): void {
  for (const [name, value] of Object.entries(system ?? {}))
    printLine(`${name.padEnd(INDENT.length)}${value}`);
  if (system) printLine("");
  for (const { name, status, detail, hint } of checks) {
    const text = printable([detail, hint].filter(Boolean).join("\n"));
    printLine(`${status}  ${name.padEnd(14)}  ${text.replaceAll("\n", `\n${INDENT}`)}`);
  }
  printLine(`\n${route ? `Route: ${route}. ${ROUTES[route]}` : "Guests cannot run on this host."}`);
}
