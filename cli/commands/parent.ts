import { mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { jsonOption } from "../options/common.js";
import { diskSizeOption } from "../options/image.js";
import { refuseLegacyFlag, slug } from "../options/legacy-flags.js";
import { refuseBuildFile } from "../options/refuse-build-file.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

const EXAMPLE = "forkd parent build python:3.12-slim -o python.ext4";

export function define(command: Command): void {
  addExamples(command.description("make a disk from an image, without booting it"), EXAMPLE);
  const build = command
    .command("build")
    .description("turn an image into an ext4 file")
    .argument("<image>", "an image, as for from-image")
    .option("-o, --output <file>", "where to write it (default: named after the image)")
    .addOption(diskSizeOption())
    .addOption(jsonOption())
    .action(async (image: string, flags: { output?: string; sizeMib?: number; json?: boolean }) => {
      await refuseBuildFile(image);
      const { buildDisk } = await import("../../runtime/image/build-disk.js");
      const path = flags.output ?? `${slug(image)}.ext4`;
      const scratch = await mkdtemp(join(dirname(path), ".forkd-parent-"));
      try {
        const out = join(scratch, "rootfs.ext4");
        await buildDisk(image, { out, scratch, sizeMib: flags.sizeMib, onProgress: showProgress() });
        await rename(out, path);
      } finally {
        await rm(scratch, { recursive: true, force: true });
      }
      if (flags.json) return printJson({ path });
      printLine(path);
    });
  refuseLegacyFlag(
    build,
    "--extra <package>",
    "Installing needs a running guest: use `forkd from-image --extra`.",
  );
  addExamples(build, EXAMPLE);
}
