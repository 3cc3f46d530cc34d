import { type Command, InvalidArgumentError, Option } from "commander";
import type { HubOptions } from "../../../hub/options.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { HUB_DEFAULTS, LARGEST_BLOB_BYTES } from "../../../schemas/hub-defaults.js";
import { integerIn } from "../../options/common.js";
import { parseDuration, parseSize } from "../../options/quantities.js";
import { stopSignal, tlsOf } from "../../options/serving.js";
import { addNotes } from "../../terminal/help.js";
import { addExamples, printLine } from "../../terminal/output.js";
import { type MirrorFlags, mirrorsOf, withMirrorFlags } from "./mirror-flags.js";
import { type HubFlags, locationOf, withHubFlags } from "./shared.js";
import { addSignOnOptions, type SignOnFlags, signOnOf } from "./sign-on-options.js";

type Flags = HubFlags &
  MirrorFlags &
  SignOnFlags &
  Omit<HubOptions, "data"> & { tlsCert?: string; tlsKey?: string; maxBlobSize?: number; drain?: number };

export function define(command: Command): void {
  const { bind, rateLimit, anonymousRateLimit, maxBlobBytes, drainMs } = HUB_DEFAULTS;
  const rate = integerIn(1, 1e9);
  withHubFlags(command)
    .description("serve the registry, its catalogue and its web site")
    .addOption(
      new Option("--bind <host:port>", "where to listen; port 0 takes a free one")
        .default(bind)
        .env("FORKD_HUB_BIND"),
    )
    .option("--tls-cert <file>", "serve HTTPS with this PEM certificate chain; SIGHUP reads it again")
    .option("--tls-key <file>", "the certificate's PEM key")
    .option("--public-url <url>", "the origin that clients use, if a proxy hides it")
    .option(
      "--proxies <count>",
      "how many reverse proxies add to X-Forwarded-For (default: 0, which ignores it)",
      integerIn(0, 16),
    )
    .option(
      "--redirect-downloads",
      "send blob downloads to presigned S3 URLs, which clients must be able to reach",
    )
    .option(
      "--max-blob-size <size>",
      `the largest blob (default: ${formatBytes(maxBlobBytes)})`,
      parseBlobSize,
    )
    .option("--rate-limit <count>", "requests a second for each account", rate, rateLimit)
    .option(
      "--anonymous-rate-limit <count>",
      "the same for each address with no token",
      rate,
      anonymousRateLimit,
    )
    .option(
      "--webhook-allow <host>",
      "let webhooks go to HOST[:PORT] or ADDRESS/BITS[:PORT] (default: nowhere); repeatable",
      (typed, all: string[] = []) => [...all, ...typed.split(",")],
    )
    .option(
      "--drain <time>",
      `how long a stop waits for requests (default: ${drainMs / 1000}s)`,
      parseDuration,
    )
    .addOption(
      new Option("--log-level <level>", "for the JSON log on stderr")
        .choices(["debug", "info", "warn", "error", "silent"])
        .default("info")
        .env("FORKD_HUB_LOG_LEVEL"),
    )
    .action(serve);
  withMirrorFlags(command);
  addSignOnOptions(command);
  addNotes(
    command,
    "The first account is admin. Its token is FORKD_HUB_ADMIN_TOKEN, or else is generated into admin-token in the data folder, where your own forkd commands find it. Beyond loopback, use TLS or a proxy that does.",
    "For S3 it reads AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT_URL and AWS's other usual settings. Times are written like 90s or 15m, and sizes like 20GiB. In the variable of a repeatable option, put ; between the values.",
  );
  addExamples(
    command,
    "forkd hub serve",
    "forkd hub serve --bind 0.0.0.0:443 --data /var/lib/forkd-hub --tls-cert hub.crt --tls-key hub.key",
    "forkd hub serve --storage s3://snapshots/hub --database postgres://forkd@db/forkd",
    "forkd hub serve --mirror hq=https://hub.example.com --mirror-size 500GiB",
  );
}

async function serve(flags: Flags): Promise<void> {
  const tls = tlsOf(flags);
  const { startHub } = await import("../../../hub/start-hub.js");
  const hub = await startHub({
    ...flags,
    ...locationOf(flags),
    ...signOnOf(flags),
    adminToken: process.env.FORKD_HUB_ADMIN_TOKEN,
    tls,
    mirrors: mirrorsOf(flags),
    maxBlobBytes: flags.maxBlobSize,
  });
  const signalled = stopSignal();
  // `reload` has logged why, and the hub goes on with the certificate that it had.
  process.on("SIGHUP", () => hub.reload().catch(() => {}));

  const { url, adminTokenFile } = hub;
  if (flags.json) printLine(JSON.stringify({ url, admin_token_file: adminTokenFile ?? null }));
  else {
    printLine(`The hub is listening on ${url}`);
    if (adminTokenFile) printLine(`Its admin token is in ${adminTokenFile}`);
  }
  await signalled;
  await hub.stop({ drainMs: flags.drain });
}

function parseBlobSize(typed: string): number {
  const bytes = parseSize(typed);
  if (bytes > 0 && bytes <= LARGEST_BLOB_BYTES) return bytes;
  throw new InvalidArgumentError(`Give a size from 1 B to ${formatBytes(LARGEST_BLOB_BYTES)}.`);
}
