import { type Command, Option } from "commander";
import { addBakeOptions, type BakeFlags, printBake } from "../bake-options.js";
import { integerIn } from "../options.js";
import { addExamples } from "../output.js";

interface Flags extends BakeFlags {
  memSizeMib: number;
  vcpus: number;
  sizeMib?: number;
  cpu: "portable" | "host";
  kernel?: string;
}

export function define(command: Command): void {
  command
    .description("Boot an image, and store the running machine as a base snapshot")
    .argument("<image>", "a root file system as a folder, tar or ext4 file, or a container image");
  const bakeOptions = addBakeOptions(command);
  command
    .option("--mem-size-mib <mib>", "the guest's memory", integerIn(128, 1024 * 1024), 512)
    .option("--vcpus <count>", "the guest's CPUs", integerIn(1, 64), 1)
    .option(
      "--size-mib <mib>",
      "the guest's disk (default: 1536, or what the image needs)",
      integerIn(1, 2 ** 22),
    )
    .addOption(
      new Option("--cpu <kind>", "`host` is faster for some code, and resumes on fewer hosts")
        .choices(["portable", "host"])
        .default("portable"),
    )
    .addOption(
      new Option("--kernel <file>", "a Debian kernel package, or an installed vmlinuz").env("FORKD_KERNEL"),
    )
    .action(async (image: string, flags: Flags) => {
      const { withEngine } = await import("../../runtime/open-runtime.js");
      const { fromImage } = await import("../../runtime/bake/from-image.js");
      const machine = {
        memoryMib: flags.memSizeMib,
        vcpus: flags.vcpus,
        diskMib: flags.sizeMib,
        cpu: flags.cpu,
      };
      const result = await withEngine({ kernel: flags.kernel || undefined }, (engine) =>
        fromImage(engine, image, { ...bakeOptions(flags), ...machine }),
      );
      printBake(result, flags);
    });
  addExamples(
    command,
    "forkd from-image ./debian-root.tar --tag py-base",
    "forkd from-image python:3.12-slim --tag py-base --mem-size-mib 1024 --vcpus 2",
  );
}
