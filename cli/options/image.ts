import { type Command, InvalidArgumentError, Option } from "commander";
import type { MachineOptions } from "../../runtime/bake/boot.js";
import type { BakeStep } from "../../runtime/bake/steps.js";
import { integerIn } from "./common.js";
import { ignoreLegacyFlags } from "./legacy-flags.js";

export const KERNEL_SOURCE =
  "the kernel to boot: a Debian package, its URL#sha256=DIGEST, an installed vmlinuz, or a snapshot. List the packages of a split kernel with commas";

export interface ImageFlags {
  memSizeMib: number;
  vcpus: number;
  sizeMib?: number;
  cpu: "portable" | "host";
  kernel?: string;
  extra?: string[];
}

export function diskSizeOption(): Option {
  return new Option(
    "--size-mib <mib>",
    "the size of the guest's disk (default: 1536, or more to leave 768 free)",
  ).argParser(integerIn(1, 2 ** 22));
}

/** The flags of every command that boots an image. */
export function addImageOptions(command: Command): Command {
  command
    .option(
      "--mem-size-mib <mib>",
      "the guest's memory, 128 or more. The boot needs that much free; a fork takes only what it changes",
      integerIn(128, 1024 * 1024),
      512,
    )
    .option("--vcpus <count>", "the guest's CPUs, up to 64", integerIn(1, 64), 1)
    .addOption(diskSizeOption())
    .addOption(
      new Option(
        "--cpu <kind>",
        "portable is about x86-64-v3. host adds what this CPU has, such as AVX-512, and resumes on fewer hosts",
      )
        .choices(["portable", "host"])
        .default("portable"),
    )
    .option("--kernel <source>", `${KERNEL_SOURCE} (env: FORKD_KERNEL)`)
    .option("--extra <package>", "install a package with apt before the other steps; repeatable", addPackage);
  return ignoreLegacyFlags(command, "--cache", "--tap", "--boot-wait-secs");
}

function addPackage(typed: string, before: string[] = []): string[] {
  const names = typed.split(/[\s,]+/).filter(Boolean);
  if (names.length > 0 && names.every((name) => /^[a-z0-9][\w.+:=~/-]*$/.test(name)))
    return [...before, ...names];
  throw new InvalidArgumentError("Give the name of a Debian package, such as python3-numpy.");
}

export function machineOf(flags: ImageFlags): MachineOptions & { diskMib: number | undefined } {
  return { memoryMib: flags.memSizeMib, vcpus: flags.vcpus, diskMib: flags.sizeMib, cpu: flags.cpu };
}

export function extraSteps({ extra }: ImageFlags): BakeStep[] {
  if (!extra) return [];
  const install = `DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${extra.join(" ")}`;
  return [{ kind: "exec", command: `apt-get update && ${install} && apt-get clean` }];
}
