import { createReadStream } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { DaemonOptions } from "../../daemon/start-daemon.js";
import { DAEMON_DEFAULTS } from "../../schemas/daemon-defaults.js";
import { fetchOption, hubOption, integerIn, jsonOption } from "../options/common.js";
import { KERNEL_SOURCE } from "../options/image.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { parseDuration, parseSize } from "../options/quantities.js";
import { readText } from "../options/read-text.js";
import { stopSignal, tlsOf } from "../options/serving.js";
import { volumeRootOption } from "../options/volume.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printLine } from "../terminal/output.js";

interface Flags extends DaemonOptions {
  tokenFile?: string;
  previews: "private" | "public";
  tlsCert?: string;
  tlsKey?: string;
  maxLifetime?: number;
  idleTimeout?: number;
  keepPaused?: number;
  keepEnded?: number;
  drain?: number;
  cacheSize?: number;
  quotaMemory?: number;
  quotaPaused?: number;
  nodeTimeout?: number;
  volumeRoot?: DaemonOptions["volumeRoots"];
  json?: boolean;
}

export function define(command: Command): void {
  const { bind, maxSandboxes, branchConcurrency } = DAEMON_DEFAULTS;
  const options = [
    new Option("--bind <host:port>", "where to listen; port 0 takes a free one").default(bind),
    new Option(
      "--token-file <file>",
      "a file with the token that clients must send, of at least 16 characters",
    ),
    new Option("--users <source>", "let the hub's accounts run sandboxes, each with its own token").choices([
      "hub",
    ]),
    new Option("--quota-sandboxes <count>", "the most sandboxes that each user may run").argParser(
      integerIn(0, 1e6),
    ),
    new Option("--quota-memory <size>", "the most memory that each user's running guests may have").argParser(
      parseSize,
    ),
    new Option("--quota-paused <size>", "the most that each user's paused sandboxes may store").argParser(
      parseSize,
    ),
    new Option("--tls-cert <file>", "serve HTTPS with this PEM certificate chain; SIGHUP reads it again"),
    new Option("--tls-key <file>", "the certificate's PEM key"),
    new Option(
      "--preview-url <origin>",
      "the origin whose subdomains point at this daemon and serve previews (default: the one that the client used)",
    ),
    new Option("--previews <access>", "whether previews need a token, unless a sandbox chooses otherwise")
      .choices(["private", "public"])
      .default("private"),
    new Option("--state <file>", "the database of sandboxes (default: daemon/state.db in FORKD_HOME)"),
    new Option(
      "--database <url>",
      "join the fleet of daemons that share this PostgreSQL database and --hub; replaces --state",
    ),
    new Option(
      "--advertise <url>",
      "where the other daemons of the fleet reach this one; port 0 means the one that it listens on",
    ),
    new Option(
      "--node-timeout <time>",
      "how long a node may miss its heartbeats before it counts as dead (default: 20s)",
    ).argParser(parsePeriod),
    new Option(
      "--on-stop <action>",
      "kill running sandboxes, or pause them for the next start or another node (default: kill; in a fleet, pause)",
    ).choices(["kill", "pause"]),
    new Option(
      "--audit-log <file>",
      "where to write one JSON line for each request, with ts, method, path, status, latency_us, ua, remote, sandbox and account (default: daemon/audit.log in FORKD_HOME)",
    ),
    new Option("--max-sandboxes <count>", "the most sandboxes that may run at once; a further spawn gets 503")
      .argParser(integerIn(1, 1e6))
      .default(maxSandboxes),
    new Option(
      "--branch-concurrency <count>",
      "how many sandboxes may be stored at once; a further branch gets 503, and a pause or fork waits",
    )
      .argParser(integerIn(1, 1e4))
      .default(branchConcurrency),
    new Option(
      "--max-lifetime <time>",
      "the longest lifetime that a spawn, resume or renewal can give (default: 24h)",
    ).argParser(parsePeriod),
    new Option(
      "--idle-timeout <time>",
      "end a sandbox without --ttl-secs when no request has used it for this long (default: 1h)",
    ).argParser(parsePeriod),
    new Option("--keep-paused <time>", "how long a paused sandbox is kept (default: 30d)").argParser(
      parsePeriod,
    ),
    new Option(
      "--keep-ended <time>",
      "how long the record of an ended sandbox is kept (default: 24h)",
    ).argParser(parsePeriod),
    new Option(
      "--cache-size <size>",
      "limit the cache of unpacked snapshots, and likewise what users have forked. The least recently used go first, and those in use stay",
    ).argParser(parseSize),
    fetchOption().default("whole"),
    volumeRootOption(),
    new Option("--drain <time>", "how long a stop waits for requests (default: 30s)").argParser(
      parseDuration,
    ),
    new Option("--kernel <source>", KERNEL_SOURCE),
    new Option("--log-level <level>", "for the JSON log on stderr")
      .choices(["debug", "info", "warn", "error", "silent"])
      .default("info"),
  ];
  for (const option of options)
    command.addOption(option.env(`FORKD_${option.name().toUpperCase().replaceAll("-", "_")}`));
  ignoreLegacyFlags(command, "--snapshot-root", "--prewarm-scratch-dir")
    .description("run the daemon, which keeps sandboxes and serves the REST API")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(serve);
  addNotes(
    command,
    "An address other than loopback needs --token-file. Without a token, every user of this machine can use the daemon. The API is described at /v1/openapi.json, and /healthz, /readyz and /metrics serve monitoring.",
    "SIGTERM and SIGINT stop the daemon as --on-stop says, and a second signal stops it at once. SIGHUP reads the TLS files again and reopens the audit log. Times are written like 90s, 15m, 2h or 30d, and sizes like 20GiB.",
  );
  addVariables(command, "store", "hub", "pull", "push", "lazy", "bake", "guests");
  addExamples(
    command,
    "forkd serve",
    "forkd serve --on-stop pause",
    "forkd serve --token-file token --users hub --quota-sandboxes 20 --quota-memory 16GiB",
    "forkd serve --bind 0.0.0.0:8889 --token-file token --database $db --advertise http://10.0.0.5:8889",
    "forkd serve --bind 0.0.0.0:8889 --token-file token --tls-cert forkd.crt --tls-key forkd.key",
  );
}

async function serve(flags: Flags): Promise<void> {
  const tls = tlsOf(flags);
  const { tokenFile } = flags;
  const bearerToken =
    tokenFile === undefined ? undefined : await readText(createReadStream(tokenFile), tokenFile, 4096);
  const { startDaemon } = await import("../../daemon/start-daemon.js");
  const periods = {
    maxLifetimeMs: flags.maxLifetime,
    idleTimeoutMs: flags.idleTimeout,
    keepPausedMs: flags.keepPaused,
    keepEndedMs: flags.keepEnded,
    nodeTimeoutMs: flags.nodeTimeout,
  };
  const daemon = await startDaemon({
    ...flags,
    ...periods,
    tls,
    bearerToken,
    publicPreviews: flags.previews === "public",
    cacheSizeBytes: flags.cacheSize,
    quotaMemoryBytes: flags.quotaMemory,
    quotaPausedBytes: flags.quotaPaused,
    volumeRoots: flags.volumeRoot,
  });
  const signalled = stopSignal();
  process.on("SIGHUP", () =>
    daemon.reload().catch((err) => daemon.services.log.error({ err }, "keeping the old certificate")),
  );
  printLine(flags.json ? JSON.stringify({ url: daemon.url }) : `The daemon is listening on ${daemon.url}`);
  await signalled;
  await daemon.stop({ drainMs: flags.drain });
}

function parsePeriod(typed: string): number {
  const ms = parseDuration(typed);
  if (ms > 0) return ms;
  throw new InvalidArgumentError("Give a time above zero, such as 15m or 365d.");
}
