import type { Command } from "commander";
import { addBakeOptions, type BakeFlags, bakeImage } from "../options/bake.js";
import { addImageOptions, type ImageFlags } from "../options/image.js";
import { refuseBuildFile } from "../options/refuse-build-file.js";
import { addExamples } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("boot an image, and store the running machine as a base snapshot")
    .usage("<image> --tag <tag> [options]")
    .argument("<image>", "a root file system as a folder, tar or ext4 file, or a container image");
  const bakeOptions = addBakeOptions(command);
  addImageOptions(command).action(
    async (image: string, tag: string | undefined, flags: BakeFlags & ImageFlags) => {
      await refuseBuildFile(image);
      await bakeImage(image, bakeOptions(tag, flags), flags);
    },
  );
  addExamples(
    command,
    "forkd from-image ./debian-root.tar --tag py-base",
    "forkd from-image python:3.12-slim --tag py-base --mem-size-mib 1024 --vcpus 2",
  );
}
