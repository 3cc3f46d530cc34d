import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { Language } from "../../schemas/recipe.js";
import { integerIn, jsonOption, languageOption } from "../options/common.js";
import { hintAtDashes, operandAndCommand } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Flags {
  tag: string;
  eval?: string;
  language?: Language;
  timeoutSecs: number;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("record the pages that a sample job uses, so that forks load them first")
    .usage("<tag> [options] [-- command...]")
    .argument("[tag]", "a local tag, which is moved to the result")
    .argument("[command...]", "a program to run as the sample, after --")
    .option("--tag <tag>", "the same as the first argument")
    .option("--eval <code>", "code to run as the sample (default: a trivial evaluation)")
    .addOption(languageOption())
    .option("--timeout-secs <seconds>", "the sample's time limit; 0 for none", integerIn(0, 1e6), 600)
    .addOption(jsonOption())
    .action(() => {
      const [tag, args] = operandAndCommand(command, "--tag");
      return run(args, { ...command.opts<Flags>(), tag });
    });
  hintAtDashes(command);
  addNotes(
    command,
    "These pages are the snapshot's working set. A bake records one for a trivial evaluation, and your own job gives a better one.",
    "The sample runs twice, with no network, and changes nothing in the snapshot. If it fails, the tag stays. Otherwise the snapshot gets a new digest, so sign it afterwards. Recording needs FUSE.",
  );
  addVariables(command, "store", "guests");
  addExamples(
    command,
    "forkd profile py-pandas --eval 'pandas.DataFrame({\"a\": [1]}).describe()'",
    "forkd profile my-tests -- pytest -q",
  );
}

async function run(args: string[], flags: Flags): Promise<void> {
  const { eval: code, language } = flags;
  if (code !== undefined && args.length > 0) {
    throw new ForkdError("FORKD_USAGE", "both --eval and a command were given", {
      hint: "Give one of them.",
    });
  }
  const sample = code !== undefined ? { code, language } : args.length > 0 ? { args } : undefined;
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const { profile } = await import("../../runtime/profile/profile.js");
  const options = { sample, timeoutMs: flags.timeoutSecs * 1000, onProgress: showProgress() };
  const result = await withEngine({}, (engine) => profile(engine, flags.tag, options));
  const { tag, snapshot, touchedPages: touched_pages, writtenPages: written_pages, startBytes } = result;
  if (flags.json)
    return printJson({ tag, digest: snapshot.digest, touched_pages, written_pages, start_bytes: startBytes });
  printLine(
    `Profiled ${tag}: it starts after ${formatBytes(startBytes)}, and touches ${touched_pages} pages`,
  );
  printLine(`Digest: ${snapshot.digest}`);
}
