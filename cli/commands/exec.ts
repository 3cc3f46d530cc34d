import { isatty } from "node:tty";
import type { Command } from "commander";
import { attach, printOutput, terminalSize } from "../daemon/attach.js";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { integerIn } from "../options/common.js";
import { envOf, envOption } from "../options/env.js";
import { refuseGuestAddress } from "../options/legacy-flags.js";
import { hintAtDashes } from "../options/operands.js";
import { exitCodeOf } from "../terminal/exit-code.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable, printJson, printLine } from "../terminal/output.js";

interface Flags extends DaemonFlags {
  cwd?: string;
  user?: string;
  env?: string[];
  interactive?: boolean;
  stdin: boolean;
  tty?: boolean;
  detach?: boolean;
  timeoutSecs?: number;
}

export function define(command: Command): void {
  command
    .description("run a program in a sandbox, and exit with its code")
    .argument("<id>", "a sandbox's id, the start of its id, or its name")
    .argument("<command...>", "a program and its arguments, after --")
    .option("-i, --interactive", "pass on input from a terminal too")
    .option("--no-stdin", "pass on no input")
    .option("-t, --tty", "give it a terminal")
    .option("-d, --detach", "leave it running, and print its process id")
    .addOption(envOption())
    .option("-w, --cwd <folder>", "the command's working folder")
    .option("-u, --user <user>", "the guest's user to run it as")
    .option(
      "--timeout-secs <seconds>",
      "the time limit; 0 for none (default: 30, or none with -t or -d)",
      integerIn(0, 1e6),
    );
  addDaemonOptions(refuseGuestAddress(hintAtDashes(command))).action(exec);
  addNotes(
    command,
    "There is no shell unless you start one. Input from a pipe or a file is passed on. The exit code is 128+N after signal N, 124 at the time limit, and 127 if the program is missing.",
  );
  addVariables(command, "daemon");
  addExamples(
    command,
    "forkd exec $id -- uname -a",
    "forkd exec $id -it -- bash",
    "tar c src | forkd exec $id -- tar x -C /opt",
  );
}

async function exec(typed: string, args: string[], flags: Flags): Promise<void> {
  const [id, daemon] = [sandboxId(typed), await connect(flags)];
  const { cwd, user, tty = false, detach, timeoutSecs = tty || detach ? 0 : undefined } = flags;
  const options = {
    env: envOf(flags.env),
    cwd,
    user,
    timeoutSecs,
    terminal: tty ? terminalSize() : undefined,
  };
  if (detach) {
    const started = await daemon.processes(id).start(args, options);
    return flags.json ? printJson(started) : printLine(String(started.pid));
  }
  const stdin = flags.stdin && (Boolean(flags.interactive) || !isatty(0));
  let undo: (() => void) | undefined;
  const onStart = (pid: number): void => {
    undo = attach(daemon.processes(id), pid, { stdin, tty });
  };
  const onOutput = flags.json ? undefined : printOutput;
  const answer = await daemon
    .execCommand(id, args, { ...options, openStdin: stdin, onStart, onOutput })
    .finally(() => undo?.());
  if (flags.json) printJson(answer);
  else if (answer.error) process.stderr.write(printable(`forkd: ${answer.error}\n`));
  process.exitCode = exitCodeOf(answer.exit_code, answer.timed_out);
}
