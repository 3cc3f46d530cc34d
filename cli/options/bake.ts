import { type Command, InvalidArgumentError, Option } from "commander";
import type { BakeOptions, BakeResult } from "../../runtime/bake/finish.js";
import type { BakeStep } from "../../runtime/bake/steps.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { Language } from "../../schemas/recipe.js";
import type { Volume } from "../../schemas/volume.js";
import { addNotes } from "../terminal/help.js";
import { printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";
import { integerIn, jsonOption, languageOption } from "./common.js";
import { extraSteps, type ImageFlags, machineOf } from "./image.js";
import { addNetworkOptions } from "./network.js";
import { operand } from "./operands.js";

export interface BakeFlags {
  execTimeoutSecs: number;
  language?: Language;
  profile: boolean;
  json?: boolean;
}

/** Adds the flags that every bake takes. Returns the function that reads them, with the steps in the order typed. */
export function addBakeOptions(
  command: Command,
): (tag: string | undefined, flags: BakeFlags) => BakeOptions & { steps: BakeStep[] } {
  const steps: BakeStep[] = [];
  const addStep = (flags: string, description: string, parse: (typed: string) => BakeStep): void => {
    command.option(flags, description, (typed: string) => void steps.push(parse(typed)));
  };
  command
    .argument("[tag]", "the new snapshot's name, such as app or app:v1. It is moved if it exists")
    .option("-t, --tag <tag>", "the same as the second argument");
  addStep(
    "--copy <src:dest>",
    "step: copy a file, or a folder's contents, into the guest as root. A file goes into DEST if that is a folder",
    parseCopy,
  );
  addStep("--exec <command>", "step: run a command under /bin/sh", (command) => ({ kind: "exec", command }));
  addStep(
    "--eval <code>",
    "step: run code in the guest's Python or Node.js, which keeps its imports and variables in every fork",
    (code) => ({ kind: "eval", code }),
  );
  addStep(
    "--start <command>",
    "step: start a service, which then runs in every fork. Its output goes to /tmp/forkd-start.*",
    (command) => ({
      kind: "start",
      command,
    }),
  );
  const network = addNetworkOptions(command);
  command
    .addOption(languageOption())
    .addOption(stepTimeoutOption())
    .addOption(noProfileOption())
    .addOption(jsonOption());
  addNotes(
    command,
    "Steps may be repeated, and run in the order given. The tag is set only when all have succeeded. Programs start with the image's ENV, WORKDIR and USER.",
  );
  return (tag, { execTimeoutSecs, language, profile }) => ({
    tag: operand(command, tag, "--tag", "the new snapshot's name"),
    profile: profile ? undefined : false,
    steps: steps.map((step) => (step.kind === "eval" && language ? { ...step, language } : step)),
    network: network(),
    stepTimeoutMs: execTimeoutSecs * 1000,
    onProgress: showProgress(),
  });
}

export function noProfileOption(): Option {
  return new Option("--no-profile", "do not record the pages that forks need first (see `forkd profile`)");
}

export function stepTimeoutOption(): Option {
  return new Option("--exec-timeout-secs <seconds>", "the time limit of each step; 0 for none")
    .argParser(integerIn(0, 1e6))
    .default(600);
}

/** What `from-image` does, and `snapshot` with a root file system. */
export async function bakeImage(
  image: string,
  options: BakeOptions,
  flags: ImageFlags & { json?: boolean },
  volumes?: Volume[],
): Promise<void> {
  if (volumes) await (await import("../../runtime/volume/source.js")).trySources({ volumes }, 1);
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const { fromImage } = await import("../../runtime/bake/from-image.js");
  const steps = [...extraSteps(flags), ...(options.steps ?? [])];
  await withEngine({ kernel: flags.kernel }, async (engine) => {
    const baked = await fromImage(engine, image, { ...options, ...machineOf(flags), steps });
    if (volumes) {
      const { rememberVolumes } = await import("../../runtime/volume/remembered.js");
      await rememberVolumes(engine.store, baked.snapshot, volumes);
      const message = "`forkd fork` on this host will mount its volumes. Anywhere else, give them with -v.";
      options.onProgress?.({ kind: "notice", message });
    }
    printBake(baked, engine.store.home, flags);
  });
}

/** A host path may hold colons, so the split is at the last one that a slash follows. */
function parseCopy(typed: string): BakeStep {
  const at = typed.lastIndexOf(":/");
  if (at < 1) throw new InvalidArgumentError("Write it as SOURCE:/PATH/IN/GUEST, such as ./app:/opt/app.");
  return { kind: "copy", source: typed.slice(0, at), destination: typed.slice(at + 1) };
}

export function printBake(result: BakeResult, dir: string, flags: { json?: boolean }, parent?: string): void {
  const fields = {
    tag: result.tag,
    dir,
    digest: result.snapshot.digest,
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
