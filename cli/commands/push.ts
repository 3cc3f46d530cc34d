import type { Command } from "commander";
import type { TransferResult } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { PackFormat } from "../../schemas/pack.js";
import type { Controller } from "../../sdk/typescript/index.js";
import type { Store } from "../../store/open-store.js";
import { showEvents } from "../daemon/connect.js";
import {
  addStoreOptions,
  notWithDaemon,
  onStore,
  type StoreFlags,
  snapshotName,
} from "../daemon/store-options.js";
import { hubOption } from "../options/common.js";
import { addEncryptOptions, type EncryptFlags, encryptionOf } from "../options/encryption.js";
import { optionalOperand } from "../options/operands.js";
import { formatOption } from "../options/pack.js";
import { allowSecretOption } from "../options/secret.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { printPlatforms } from "../terminal/platforms.js";
import { showProgress } from "../terminal/progress.js";
import { canAsk, confirm } from "../terminal/prompt.js";

interface Options extends EncryptFlags, StoreFlags {
  tag?: string | undefined;
  addPlatform?: boolean;
  public?: boolean;
  description?: string;
  baseImage?: string;
  format?: PackFormat;
  yes?: boolean;
  allowSecret?: string[];
}

export function define(command: Command): void {
  addStoreOptions(command)
    .description("send a snapshot to a hub or any OCI registry, or as a pack to a presigned URL")
    .usage("[snapshot] <reference> [options]")
    .argument(
      "[snapshot]",
      "a local tag (default: name:version, or else name, or what was pulled as the reference)",
    )
    .argument("[reference]", "[host/]owner/name[:version], or a URL that takes a PUT")
    .option("--tag <snapshot>", "the same as the first argument")
    .option(
      "--add-platform",
      "keep the reference's snapshots for other CPUs, so that it resumes on AMD and Intel",
    )
    .option("--public", "let anyone pull the repository; a new one is private otherwise")
    .option("--description <text>", "one line about the repository, for search")
    .option("--base-image <text>", "for a pack: the image that it was made from")
    .addOption(formatOption())
    .option("-y, --yes", "do not ask before making public what only private repositories hold")
    .addOption(allowSecretOption())
    .addOption(hubOption())
    .action((first: string | undefined, second: string | undefined, flags: Options) => {
      if (first === undefined)
        throw new ForkdError("FORKD_USAGE", "the reference to push to is missing", {
          hint: "For example: forkd push small:v1 team/small:v1",
        });
      const tag = optionalOperand(command, second === undefined ? undefined : first, "--tag");
      return run(second ?? first, { ...flags, tag });
    });
  addEncryptOptions(command);
  addNotes(
    command,
    "Only data that the other side lacks is sent, and the tag there moves last. If a push fails, run it again.",
    "A snapshot holds the memory and disk of all its ancestors, with any secret in them. So a push to a public repository is scanned first, as by `forkd scan`, and stops at a finding. With --daemon, the daemon's hub and credentials are used.",
  );
  addVariables(command, "store", "hub", "push");
  addExamples(
    command,
    "forkd push small:v1 team/small:v1",
    "forkd push py-pandas demo/py-pandas --add-platform",
    'forkd push py-pandas hub.example.com/demo/py-pandas:v2 --public --description "Warm pandas"',
    'forkd push py-pandas "$PRESIGNED_URL"',
  );
}

async function run(typed: string, flags: Options): Promise<void> {
  const pushed = await onStore(flags, {
    local: (store) => pushLocal(store, typed, flags),
    daemon: (daemon) => pushFromDaemon(daemon, typed, flags),
  });
  const {
    reference,
    digest,
    index,
    visibility = null,
    transferred_bytes: uploaded_bytes,
    reused_bytes,
  } = pushed;
  const encrypted = Boolean(flags.encrypt || flags.recipient);
  if (flags.json)
    return printJson({ reference, digest, index, visibility, encrypted, uploaded_bytes, reused_bytes });
  const uploaded = `${formatBytes(uploaded_bytes)} uploaded`;
  const how = `${encrypted ? ", encrypted" : ""}${visibility ? ` (${visibility})` : ""}`;
  if (pushed.pack) printLine(`Pushed ${pushed.tag} to ${reference}: ${uploaded}`);
  else printLine(`Pushed ${reference}${how}: ${uploaded}, ${formatBytes(reused_bytes)} there already`);
  printLine(`Digest: ${digest}`);
  if (index) printLine(`Index: ${index.digest}`);
  printPlatforms(index?.platforms);
}

async function pushLocal(store: Store, reference: string, flags: Options): Promise<TransferResult> {
  const { pushTyped } = await import("../../store/operations/push.js");
  const { addPlatform: add_platform, allowSecret: allow_secrets, baseImage: base_image } = flags;
  const onProgress = showProgress();
  return pushTyped(
    store,
    { ...flags, reference, add_platform, allow_secrets, base_image },
    {
      hub: flags.hub,
      onProgress,
      encryption: () => encryptionOf(flags),
      confirmExposure: (warning) =>
        mayExpose(flags, warning, (message) => onProgress({ kind: "notice", message })),
    },
  );
}

async function pushFromDaemon(
  daemon: Controller,
  reference: string,
  flags: Options,
): Promise<TransferResult> {
  if (flags.encrypt && !flags.recipient)
    throw notWithDaemon(
      "--encrypt with a passphrase",
      "A passphrase stays on this machine. Name a --recipient.",
    );
  const tag = flags.tag === undefined ? undefined : snapshotName(flags.tag);
  const onProgress = showEvents();
  const options = { ...flags, ...(await encryptionOf(flags)), allowSecrets: flags.allowSecret, onProgress };
  // The daemon cannot ask. It refuses before it sends anything, with the warning as its message.
  return daemon.push(tag, reference, options).catch(async (error) => {
    const say = (message: string): void => onProgress({ type: "notice", message });
    if (error.code !== "FORKD_NOT_CONFIRMED" || !(await mayExpose(flags, error.message, say))) throw error;
    return daemon.push(tag, reference, { ...options, confirmExposure: true });
  });
}

async function mayExpose(
  { yes }: Options,
  warning: string,
  say: (message: string) => void,
): Promise<boolean> {
  if (!yes && !canAsk()) return false;
  say(`Warning: ${warning}`);
  return yes ?? confirm("Push anyway?");
}
