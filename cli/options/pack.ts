import { Option } from "commander";
import { PACK_FORMATS } from "../../schemas/pack.js";

export function formatOption(): Option {
  return new Option(
    "--format <version>",
    "the pack's version: v3, or for forkd 0.5 v2 (a chain) or v1 (flat)",
  ).choices(PACK_FORMATS);
}

export function withoutSidecarOption(): Option {
  return new Option("--without-sidecar", "accept a forkd 0.5 pack whose separate disk file is missing");
}
