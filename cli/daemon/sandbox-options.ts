import { type Command, Option } from "commander";
import type { SpawnOptions } from "../../sdk/typescript/index.js";
import { fetchOption, integerIn, pullOption, rebootOption } from "../options/common.js";
import { envOf, envOption } from "../options/env.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { addLimitOptions } from "../options/limit.js";
import { addNetworkOptions } from "../options/network.js";
import { volumeOption } from "../options/volume.js";
import { showEvents } from "./connect.js";

/** The flags that `spawn` and `workspace create` share. Returns the function that reads them. */
export function addSandboxOptions(command: Command): () => Omit<SpawnOptions, "snapshotTag"> {
  command
    .option(
      "--ttl-secs <seconds>",
      "its lifetime (default: until no request has used it for the daemon's --idle-timeout)",
      integerIn(1, 1e9),
    )
    .addOption(envOption())
    .addOption(volumeOption())
    .addOption(pullOption())
    .addOption(fetchOption())
    .addOption(rebootOption());
  const network = addNetworkOptions(addLimitOptions(command), { publish: true });
  command
    .addOption(
      new Option(
        "--previews <access>",
        "whether its previews need a token (default: the daemon's setting)",
      ).choices(["private", "public"]),
    )
    .option(
      "--preview-host <host>",
      "the Host header that its web servers get from a preview, such as localhost",
    );
  ignoreLegacyFlags(command, "--per-child-netns", "--prewarm", "--live-fork", "--hugepages");
  // The other flags have the names of the SDK's options.
  return () => ({
    ...command.opts(),
    fetchMode: command.opts().fetch,
    env: envOf(command.opts().env),
    network: network(),
    previews: {
      public: command.opts().previews && command.opts().previews === "public",
      host: command.opts().previewHost,
    },
    volumes: command.opts().volume,
    onProgress: showEvents(),
  });
}
