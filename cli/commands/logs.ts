import type { Command } from "commander";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { refuseLegacyFlag } from "../options/legacy-flags.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { formatTime } from "../terminal/tag-facts.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("show a sandbox's history, console and programs' latest output, or why it ended")
    .argument("<id>", "a sandbox's id or name. It may have ended")
    .action(async (id: string, flags: DaemonFlags) => {
      const logs = await (await connect(flags)).sandboxLogs(sandboxId(id));
      if (flags.json) return printJson(logs);
      const { events, ending, processes, console } = logs;
      for (const { at_unix, message } of events) printLine(`${formatTime(at_unix)}  ${message}`);
      if (ending) printLine(`${formatTime(ending.at_unix)}  ended: ${ending.reason}`);
      if (ending?.hint) printLine(ending.hint);
      if (console) printSection("console", console);
      for (const { pid, args, exit_code, output } of processes) {
        const outcome = exit_code === null ? "running" : `exit code ${exit_code}`;
        printSection(`${args.join(" ").replace(/\s+/g, " ").slice(0, 80)} (pid ${pid}, ${outcome})`, output);
      }
    });
  refuseLegacyFlag(
    command,
    "-f, --follow",
    "Run it again, or under `watch`. `forkd exec` shows output as it comes.",
  );
  addNotes(
    command,
    "It shows the last 32 events, and the last 16 KiB of each program's output. Of a sandbox that has ended, only the events and the reason are kept.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd logs $id", "forkd logs notebook --json");
}

function printSection(title: string, text: string): void {
  printLine(`\n==> ${title} <==\n${text.replace(/\r\n?/g, "\n")}`.trimEnd());
}
