import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { parseHubUrl, qualify } from "../../schemas/hub-url.js";
import { formatReference, isLocalTag, parseReference, type Reference } from "../../schemas/reference.js";
import type { Snapshot, Store } from "../../store/types.js";
import { findTag } from "../find-tag.js";
import { hubOption, jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";
import { showProgress } from "../progress.js";
import { canAsk, confirm } from "../prompt.js";

interface Options {
  tag?: string;
  public?: boolean;
  description?: string;
  yes?: boolean;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("send a snapshot to a hub or any OCI registry")
    .argument("<reference>", "[host/]owner/name[:version]")
    .option(
      "--tag <tag>",
      "the local snapshot (default: the tag `name`, or what was pulled as this reference)",
    )
    .option("--public", "let anyone pull the repository; a new one is private otherwise")
    .option("--description <text>", "one line about the repository, for search")
    .option("-y, --yes", "do not ask before links of private repositories become public")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addExamples(
    command,
    "forkd push --tag py-pandas demo/py-pandas",
    'forkd push --tag py-pandas hub.example.com/demo/py-pandas:v2 --public --description "Warm pandas"',
  );
}

async function run(typed: string, { tag, hub, description, ...options }: Options): Promise<void> {
  const target = qualify(parseReference(typed), parseHubUrl(hub));
  const store = await (await import("../../store/open-store.js")).openStore();
  const { push } = await import("../../store/transfer/index.js");
  const snapshot =
    tag === undefined ? await guessSource(store, target) : (await findTag(store, tag, hub)).snapshot;
  const onProgress = showProgress();
  const confirmExposure = async (warning: string): Promise<boolean> => {
    if (!options.yes && !canAsk()) return false;
    onProgress({ kind: "notice", message: `Warning: ${warning}` });
    return options.yes ?? confirm("Push anyway?");
  };

  const { reference, visibility, uploadedBytes, reusedBytes } = await push(store, snapshot, typed, {
    hub,
    description,
    isPublic: options.public,
    confirmExposure,
    onProgress,
  });
  const { digest } = snapshot;
  if (options.json) {
    return printJson({
      reference,
      digest,
      visibility: visibility ?? null,
      uploaded_bytes: uploadedBytes,
      reused_bytes: reusedBytes,
    });
  }
  printLine(
    `Pushed ${reference}${visibility ? ` (${visibility})` : ""}: ${formatBytes(uploadedBytes)} uploaded, ${formatBytes(reusedBytes)} there already`,
  );
  printLine(`Digest: ${digest}`);
}

/** Without --tag, two names could be meant. Pushing the wrong one would roll the hub back, so they must agree. */
async function guessSource(store: Store, target: Reference): Promise<Snapshot> {
  const pulledName = formatReference(target);
  const name = target.repository.split("/").at(-1) ?? "";
  const [local, pulled] = await Promise.all([
    isLocalTag(name) ? store.getTag(name) : undefined,
    store.getTag(pulledName),
  ]);
  const hint = "Say which snapshot to push with --tag; `forkd images` lists them.";
  if (local && pulled && local.digest !== pulled.digest) {
    throw new ForkdError("FORKD_USAGE", `the tags ${name} and ${pulledName} name different snapshots`, {
      hint,
    });
  }
  const snapshot = local ?? pulled;
  if (snapshot) return snapshot;
  throw new ForkdError("FORKD_NO_SUCH_TAG", `there is no tag ${name} in ${store.home}`, { hint });
}
