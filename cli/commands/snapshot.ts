import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import type { Volume } from "../../schemas/volume.js";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { bakeImage } from "../options/bake.js";
import { addImageOptions, type ImageFlags } from "../options/image.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { operandPair, optionalOperand } from "../options/operands.js";
import { volumeOption } from "../options/volume.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Flags extends DaemonFlags, ImageFlags {
  tag?: string | undefined;
  fromSandbox?: string;
  rootfs?: string;
  live?: boolean;
  diff?: boolean;
  wait: boolean;
  force?: boolean;
  volume?: Volume[];
}

export function define(command: Command): void {
  command
    .description("store a running sandbox as a snapshot, or boot a root file system into one")
    .argument("[id]", "the sandbox to store, which keeps running")
    .argument("[tag]", "the new snapshot's name (default: one made from the id)")
    .option("--from-sandbox <id>", "the same as the first argument")
    .option("-t, --tag <tag>", "the same as the second argument")
    .option(
      "--no-wait",
      "return as soon as the sandbox runs again, while the snapshot is still being written",
    )
    .option("--force", "move the tag if it exists")
    .addOption(new Option("--live", "for forkd 0.5's scripts; has no effect").conflicts("diff"))
    .option("--diff", "for forkd 0.5's scripts; has no effect")
    .addOption(new Option("--rootfs <path>", "the root file system to boot").env("FORKD_ROOTFS"));
  ignoreLegacyFlags(addImageOptions(command), "--rw", "--keep-workdir");
  command.addOption(
    volumeOption("for `forkd fork` of this tag on this host to mount").conflicts("fromSandbox"),
  );
  addDaemonOptions(command).action((first: string | undefined, second: string | undefined, flags: Flags) => {
    if (first === undefined && flags.fromSandbox === undefined) return boot(flags);
    if (flags.volume || (command.getOptionValueSource("rootfs") === "cli" && first !== undefined))
      throw new ForkdError("FORKD_USAGE", "--rootfs and --volume cannot be used with a sandbox", {
        hint: "With --rootfs, name the result with --tag.",
      });
    const [id, tag] = operandPair(command, first, second, "--from-sandbox");
    return branch(id, { ...flags, tag: optionalOperand(command, tag, "--tag") });
  });
  addNotes(
    command,
    "A snapshot of a sandbox is called a branch. It has the sandbox's processes, variables and files as they are now, and is kept in the daemon's store. The sandbox stops only for an instant.",
    "With --rootfs it works as `forkd from-image` does, and needs no daemon. The flags for memory, CPUs, disk, kernel and volumes apply only then.",
  );
  addVariables(command, "daemon", "store", "bake", "guests");
  addExamples(command, "forkd snapshot $id attempt:1", "forkd snapshot --rootfs ./rootfs.ext4 --tag base");
}

async function branch(id: string, flags: Flags): Promise<void> {
  const options = { tag: flags.tag, mode: "live", wait: flags.wait, replace: flags.force } as const;
  const info = await (await connect(flags)).branchSandbox(sandboxId(id), options);
  if (flags.json) return printJson(info);
  for (const name of ["tag", "dir", "branched_from", "status", "pause_ms", "diff_physical_bytes"] as const) {
    if (info[name] !== undefined) printLine(`${name}: ${info[name]}`);
  }
}

async function boot(flags: Flags): Promise<void> {
  const { tag, rootfs } = flags;
  if (flags.live || flags.diff || !flags.wait)
    throw new ForkdError("FORKD_USAGE", "--live, --diff and --no-wait need --from-sandbox");
  if (!tag || !rootfs)
    throw new ForkdError("FORKD_USAGE", "there is nothing to snapshot", {
      hint: "Name a sandbox (--from-sandbox ID is the same), or give --rootfs and --tag.",
    });
  await bakeImage(rootfs, { tag, onProgress: showProgress() }, flags, flags.volume);
}
