import { type Command, InvalidArgumentError } from "commander";
import type { BakeOptions, BakeResult } from "../runtime/bake/finish.js";
import type { BakeStep } from "../runtime/bake/steps.js";
import { formatBytes } from "../schemas/format-bytes.js";
import { integerIn, jsonOption } from "./options.js";
import { printJson, printLine } from "./output.js";
import { showProgress } from "./progress.js";

export interface BakeFlags {
  tag: string;
  execTimeoutSecs: number;
  json?: boolean;
}

/** Adds the flags that every bake takes. Returns the function that reads them, with the steps in the order typed. */
export function addBakeOptions(command: Command): (flags: BakeFlags) => BakeOptions & { steps: BakeStep[] } {
  const steps: BakeStep[] = [];
  const addStep = (flags: string, description: string, parse: (typed: string) => BakeStep): void => {
    command.option(flags, description, (typed: string) => void steps.push(parse(typed)));
  };
  command.requiredOption("--tag <tag>", "the new snapshot's name");
  addStep("--copy <src:dest>", "copy a file, or a folder's contents, into the guest", parseCopy);
  addStep("--exec <command>", "run a shell command in the guest", (command) => ({ kind: "exec", command }));
  addStep("--eval <code>", "run code in the warm Python", (code) => ({ kind: "eval", code }));
  addStep("--start <command>", "start a service, and leave it running", (command) => ({
    kind: "start",
    command,
  }));
  command
    .option(
      "--exec-timeout-secs <seconds>",
      "the time limit of each step; 0 for none",
      integerIn(0, 1e6),
      600,
    )
    .addOption(jsonOption())
    .addHelpText("after", "\nSteps may be repeated, and run in the order given.");
  return ({ tag, execTimeoutSecs }) => ({
    tag,
    steps,
    stepTimeoutMs: execTimeoutSecs * 1000,
    onProgress: showProgress(),
  });
}

/** A host path may hold colons, so the split is at the last one that a slash follows. */
function parseCopy(typed: string): BakeStep {
  const at = typed.lastIndexOf(":/");
  if (at < 1) throw new InvalidArgumentError("Write it as SOURCE:/PATH/IN/GUEST, such as ./app:/opt/app.");
  return { kind: "copy", source: typed.slice(0, at), destination: typed.slice(at + 1) };
}

export function printBake(result: BakeResult, flags: BakeFlags, parent?: string): void {
  const fields = {
    tag: result.tag,
    digest: result.digest,
    ...(parent === undefined ? {} : { parent_tag: parent }),
    pause_ms: Math.round(result.pauseMs),
    diff_physical_bytes: result.linkBytes,
    total_bytes: result.totalBytes,
  };
  if (flags.json) {
    printJson(fields);
    return;
  }
  process.stderr.write(
    `Baked ${result.tag}: ${formatBytes(result.linkBytes)} in its newest link, ${formatBytes(result.totalBytes)} in all\n`,
  );
  for (const [name, value] of Object.entries(fields)) printLine(`${name}: ${value}`);
}
