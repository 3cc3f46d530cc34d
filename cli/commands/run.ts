import { type Command, Option } from "commander";
import type { Engine } from "../../runtime/engine.js";
import type { Vm } from "../../runtime/vm/vm.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { NetworkSettings } from "../../schemas/network.js";
import { integerIn } from "../options/common.js";
import { envOf, envOption } from "../options/env.js";
import { findTag } from "../options/find-tag.js";
import { addImageOptions, extraSteps, type ImageFlags, machineOf } from "../options/image.js";
import { refuseLegacyFlag, slug } from "../options/legacy-flags.js";
import { addLimitOptions, type LimitFlags, limitsOf } from "../options/limit.js";
import { addNetworkOptions, reportNetwork } from "../options/network.js";
import { hintAtDashes, operandAndCommand } from "../options/operands.js";
import { refuseBuildFile } from "../options/refuse-build-file.js";
import { exitCodeOf } from "../terminal/exit-code.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Flags extends ImageFlags, LimitFlags {
  image?: string;
  env?: string[];
  cwd?: string;
  user?: string;
  timeoutSecs: number;
}

export function define(command: Command): void {
  command
    .description("run a command in a fresh VM made from an image or a snapshot, and exit with its code")
    .usage("<image> [options] -- <command...>")
    .argument("[image]", "a snapshot in the local store, or else an image, as for from-image")
    .argument("[command...]", "a program and its arguments, after --")
    .option("--image <image>", "the same as the first argument, but never a snapshot")
    .addOption(envOption())
    .option("-w, --cwd <folder>", "the command's working folder")
    .option("-u, --user <user>", "the guest's user to run it as")
    .option("--timeout-secs <seconds>", "the command's time limit; 0 for none", integerIn(0, 1e6), 0)
    // Docker's flag. The VM always ends with its command.
    .addOption(new Option("--rm").hideHelp());
  const spawn = "Start a sandbox with `forkd spawn SNAPSHOT`, then use `forkd exec ID -it -- COMMAND`.";
  for (const flags of ["-d, --detach", "-i, --interactive", "-t, --tty", "--name <name>"])
    refuseLegacyFlag(command, flags, spawn);
  refuseLegacyFlag(
    command,
    "-v, --volume <dir>",
    "`forkd fork SNAPSHOT -v DIR:/PATH -- COMMAND` mounts one.",
  );
  const network = addNetworkOptions(command, { publish: true });
  addLimitOptions(addImageOptions(hintAtDashes(command))).action(() => run(command, network()));
  addNotes(
    command,
    "An image is baked on first use, and again only when it has changed. The command gets no input. The exit code is 124 at the time limit.",
  );
  addVariables(command, "store", "hub", "bake", "guests");
  addExamples(
    command,
    "forkd run python:3.12-slim -- python3 -c 'print(6 * 7)'",
    "forkd run py-pandas -- pip list",
  );
}

async function run(command: Command, network: NetworkSettings): Promise<void> {
  const flags = command.opts<Flags>();
  const [source, args] = operandAndCommand(command, "--image", "the image");
  if (args.length === 0)
    throw new ForkdError("FORKD_USAGE", "there is no command to run", { hint: "Give one after --." });
  await refuseBuildFile(source);
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const [onProgress, env] = [showProgress(), envOf(flags.env)];
  const { exitCode, timedOut } = await withEngine({ kernel: flags.kernel }, async (engine) => {
    const isSnapshot = flags.image === undefined && (await isStored(engine, source));
    const tag = isSnapshot ? source : `run-${slug(source).slice(-52)}`;
    if (isSnapshot) refuseImageFlags(command, source);
    else {
      const { build } = await import("../../runtime/build/build.js");
      const steps = extraSteps(flags).map((step) => ({ step }));
      const plan = { tag, base: { image: source }, steps, ...machineOf(flags) };
      await build(engine, plan, { onProgress, network: { ...network, publish: [] } });
    }
    const [vm] = (await engine.fork(tag, { onProgress, limits: limitsOf(flags), network, env })) as [Vm];
    reportNetwork(vm.network, (message) => onProgress({ kind: "notice", message }));
    return vm.exec(args, {
      cwd: flags.cwd,
      user: flags.user,
      timeoutMs: flags.timeoutSecs * 1000,
      maxOutputBytes: 0,
      onOutput: (stream, data) => process[stream].write(data),
    });
  });
  if (timedOut)
    onProgress({ kind: "notice", message: `Stopped at the time limit of ${flags.timeoutSecs} s.` });
  process.exitCode = exitCodeOf(exitCode, timedOut);
}

function isStored({ store }: Engine, typed: string): Promise<boolean> {
  return findTag(store, typed, process.env.FORKD_HUB_URL).then(
    () => true,
    (error) => (hasErrno(error, "FORKD_NO_SUCH_TAG", "FORKD_BAD_REFERENCE") ? false : Promise.reject(error)),
  );
}

function refuseImageFlags(command: Command, snapshot: string): void {
  const isTyped = (option: Option): boolean => command.getOptionValueSource(option.attributeName()) === "cli";
  const given = addImageOptions(command.createCommand()).options.find(isTyped);
  if (!given) return;
  throw new ForkdError("FORKD_USAGE", `${given.long} is for an image, and ${snapshot} is a snapshot`, {
    hint: `Leave it out, or give --image ${snapshot} for the image of that name.`,
  });
}
