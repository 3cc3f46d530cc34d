import type { Command } from "commander";
import { addBakeOptions, type BakeFlags, bakeImage } from "../options/bake.js";
import { addImageOptions, type ImageFlags } from "../options/image.js";
import { refuseBuildFile } from "../options/refuse-build-file.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

export function define(command: Command): void {
  command
    .description("boot an image, and store the running VM as a snapshot")
    .usage("<image> --tag <tag> [options]")
    .argument(
      "<image>",
      "a container image, an OCI layout, a tar from `docker save`, or a root file system as a folder, tar or ext4 file",
    );
  const bakeOptions = addBakeOptions(command);
  addImageOptions(command).action(
    async (image: string, tag: string | undefined, flags: BakeFlags & ImageFlags) => {
      await refuseBuildFile(image);
      await bakeImage(image, bakeOptions(tag, flags), flags);
    },
  );
  addNotes(
    command,
    "An image in a registry is named as for Docker, and needs no Docker. A path that exists comes before a name, and docker://NAME always means the registry. An archive may be compressed with gzip, zstd or xz. If it holds several images, add :NAME to its path.",
    "The image's Python is started if it has one. Its ENTRYPOINT and CMD are not run. For a Dockerfile, use `forkd build`.",
  );
  addVariables(command, "store", "hub", "bake", "guests");
  addExamples(
    command,
    "forkd from-image ./debian-root.tar --tag py-base",
    "forkd from-image python:3.12-slim --tag py-base --mem-size-mib 1024 --vcpus 2",
  );
}
