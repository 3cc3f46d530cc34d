import type { Command } from "commander";
import type { EvalOptions } from "../../sdk/typescript/index.js";
import { printOutput } from "../daemon/attach.js";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { integerIn, languageOption } from "../options/common.js";
import { refuseGuestAddress } from "../options/legacy-flags.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printable, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("run code in a sandbox's Python or Node.js, and print the value of its last expression")
    .argument("<id>", "a sandbox's id, the start of its id, or its name")
    .argument("<code...>", "the code; several words are joined by spaces")
    .addOption(languageOption())
    .option("--timeout-secs <seconds>", "the time limit; 0 for none", integerIn(0, 1e6), 30);
  addDaemonOptions(refuseGuestAddress(command)).action(
    async (id: string, words: string[], flags: DaemonFlags & EvalOptions) => {
      const options = { ...flags, onOutput: flags.json ? undefined : printOutput };
      const answer = await (await connect(flags)).evalCode(sandboxId(id), words.join(" "), options);
      process.exitCode = answer.exit_code;
      if (flags.json) return printJson(answer);
      if (answer.truncated) process.stderr.write("forkd: the output was cut\n");
      if (answer.result !== null) printLine(answer.result);
      const failure = (!answer.timed_out && answer.traceback) || answer.error;
      if (failure) process.stderr.write(printable(`${failure.trimEnd()}\n`));
    },
  );
  addNotes(
    command,
    "Imports and variables last between calls, and are kept by a pause or a snapshot. At the time limit the code is interrupted. If it then runs for five more seconds, the interpreter is killed and its variables are lost.",
  );
  addVariables(command, "daemon");
  addExamples(command, 'forkd eval $id -- "pandas.Series([1, 2, 3]).sum()"');
}
