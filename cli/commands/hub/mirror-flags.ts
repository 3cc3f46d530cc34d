import { type Command, InvalidArgumentError } from "commander";
import type { MirrorOptions } from "../../../hub/options.js";
import { ForkdError } from "../../../schemas/errors.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { HUB_DEFAULTS } from "../../../schemas/hub-defaults.js";
import { parseDuration, parseSize } from "../../options/quantities.js";

export interface MirrorFlags {
  mirror?: string[];
  mirrorPublic?: string[];
  mirrorSize?: number;
  mirrorTtl?: number;
}

export function withMirrorFlags(command: Command): void {
  const repeated = (typed: string, all: string[] = []) => [...all, typed];
  const [size, minutes] = [formatBytes(HUB_DEFAULTS.mirrorBytes), HUB_DEFAULTS.mirrorTtlMs / 60_000];
  command
    .option(
      "--mirror <name=url>",
      "serve NAME/owner/repo from that hub or registry, with any token in FORKD_HUB_MIRROR_TOKEN_<NAME>; repeatable",
      repeated,
    )
    .option(
      "--mirror-public <name>",
      "let anyone read that mirror, not only its members; repeatable",
      repeated,
    )
    .option("--mirror-size <size>", `the most that each mirror keeps (default: ${size})`, parseMirrorSize)
    .option(
      "--mirror-ttl <time>",
      `how long a mirror serves a tag before it asks upstream again (default: ${minutes}m)`,
      parseDuration,
    );
}

export function mirrorsOf({
  mirror = [],
  mirrorPublic = [],
  mirrorSize,
  mirrorTtl,
}: MirrorFlags): MirrorOptions[] {
  const open = mirrorPublic.map((name) => name.trim().toLowerCase());
  const mirrors = mirror.map((typed) => {
    // The text may hold a password, so no error quotes it.
    const [, name, url] = /^([^=:/]+)=(.+)$/s.exec(typed)?.map((part) => part.trim()) ?? [];
    if (!name || !url) throw usage("--mirror is not NAME=URL");
    const credential = process.env[`FORKD_HUB_MIRROR_TOKEN_${name.toUpperCase().replaceAll("-", "_")}`];
    const isPublic = open.includes(name.toLowerCase());
    return { name, url, credential, public: isPublic, maxBytes: mirrorSize, ttlMs: mirrorTtl };
  });
  const unknown = open.find((name) => !mirrors.some((each) => each.name.toLowerCase() === name));
  if (unknown !== undefined) throw usage(`--mirror-public ${JSON.stringify(unknown)} names no --mirror`);
  if (mirrors.length === 0 && (mirrorSize ?? mirrorTtl) !== undefined)
    throw usage("--mirror-size and --mirror-ttl need a --mirror");
  return mirrors;
}

function usage(message: string): ForkdError {
  return new ForkdError("FORKD_USAGE", message, {
    hint: "Name a mirror as in --mirror hq=https://hub.example.com.",
  });
}

/** A bare `500` would be taken for bytes, and the mirror would keep nothing. */
function parseMirrorSize(typed: string): number {
  const bytes = parseSize(typed);
  if (bytes >= 2 ** 20) return bytes;
  throw new InvalidArgumentError("Give at least 1MiB, with its unit, such as 500GiB.");
}
