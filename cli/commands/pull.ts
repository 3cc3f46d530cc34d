import type { Command } from "commander";
import { formatBytes } from "../../schemas/format-bytes.js";
import { parseLocalTag, parseReference } from "../../schemas/reference.js";
import { hubOption, jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";
import { showProgress } from "../progress.js";

interface Options {
  tag?: string;
  force?: boolean;
  restore?: boolean;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("fetch a snapshot from a hub or any OCI registry")
    .argument("<reference>", "[host/]owner/name[:version]")
    .option("--tag <tag>", "a local name for it (default: the reference)")
    .option("--force", "replace --tag if it names another snapshot")
    .option("--restore", "also make it ready to fork, while it downloads")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addExamples(
    command,
    "forkd pull demo/py-pandas --restore",
    "forkd pull hub.example.com/demo/py-pandas:v2 --tag py-pandas",
  );
}

async function run(typed: string, { json, ...options }: Options): Promise<void> {
  const reference = parseReference(typed);
  const tag = options.tag === undefined ? undefined : parseLocalTag(options.tag);
  const [{ openStore }, { pull }] = await Promise.all([
    import("../../store/open-store.js"),
    import("../../store/transfer/pull.js"),
  ]);
  const store = await openStore();
  const lease = await store.lease();
  const pulling = pull(store, lease, reference, { ...options, tag, onProgress: showProgress() });
  const { name, snapshot, downloadedBytes, reusedBytes, ...result } = await pulling.finally(() =>
    lease.close(),
  );
  if (json) {
    return printJson({
      reference: result.reference,
      tag: name,
      digest: snapshot.digest,
      downloaded_bytes: downloadedBytes,
      reused_bytes: reusedBytes,
      restored: options.restore === true,
    });
  }
  printLine(
    `Pulled ${result.reference}${tag ? ` as ${tag}` : ""}: ${formatBytes(downloadedBytes)} downloaded, ${formatBytes(reusedBytes)} here already`,
  );
  printLine(`Digest: ${snapshot.digest}`);
}
