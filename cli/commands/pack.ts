import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { type Manifest, machineLinks } from "../../schemas/manifest.js";
import { PACK_SUFFIX, type PackFormat, packTagOf } from "../../schemas/pack.js";
import { isBareTag, parseReference } from "../../schemas/reference.js";
import type { Store } from "../../store/open-store.js";
import { hubOption, jsonOption } from "../options/common.js";
import { addEncryptOptions, type EncryptFlags, encryptionOf } from "../options/encryption.js";
import { findTag } from "../options/find-tag.js";
import { operand, STORED_SNAPSHOT } from "../options/operands.js";
import { formatOption } from "../options/pack.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options extends EncryptFlags {
  tag: string;
  out?: string;
  since?: string;
  format?: PackFormat;
  description?: string;
  baseImage?: string;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("write a snapshot, with its whole chain and its disk, as one file")
    .usage("<snapshot> [options]")
    .argument("[snapshot]", STORED_SNAPSHOT)
    .option("--tag <snapshot>", "the same as the argument")
    .option(
      "-o, --out <file>",
      `the file or folder to write to; - is standard output (default: ./TAG${PACK_SUFFIX})`,
    )
    .addOption(
      new Option(
        "--since <reference>",
        "leave out what this snapshot has too; the receiver must then have it",
      ),
    )
    .addOption(formatOption())
    .option("--description <text>", "a line for the pack's manifest")
    .option("--base-image <text>", "the image that it was made from, for the pack's manifest")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action((typed: string | undefined, flags: Options) =>
      run({ ...flags, tag: operand(command, typed, "--tag") }),
    );
  addEncryptOptions(command);
  addNotes(
    command,
    "The file is called a pack. It holds the guest's memory, with any secret in it, and is not scanned, so it is written with mode 0600. `forkd unpack` stores it again.",
  );
  addVariables(command, "store");
  addExamples(
    command,
    "forkd pack py-pandas",
    "forkd pack py-pandas --since py-numpy -o - | ssh host forkd unpack -",
    "forkd pack imported --format v2 -o for-0.5.tar.zst",
  );
}

async function run({ out = ".", hub, json, ...options }: Options): Promise<void> {
  const isStdout = out === "-" || out === "/dev/stdout";
  if (isStdout && (json || process.stdout.isTTY)) {
    const fault = json ? "--json and the pack cannot share standard output" : "a pack is not for a terminal";
    throw new ForkdError("FORKD_USAGE", fault, { hint: "Name a file with --out, or pipe the pack alone." });
  }
  const store = await (await import("../../store/open-store.js")).openStore();
  const { pack } = await import("../../store/pack/index.js");
  const { name, snapshot } = await findTag(store, options.tag, hub);
  const since =
    options.since === undefined ? undefined : await findSince(store, options.since, snapshot, hub);
  const encryption = await encryptionOf(options);
  const onProgress = showProgress();
  const tag = packTagOf(name);

  // A reader that leaves early ends this process at once, and here that is a failure.
  process.exitCode = 1;
  const result = await pack(store, snapshot, isStdout ? process.stdout : out, {
    ...options,
    tag,
    since,
    encryption,
    onProgress,
  });
  process.exitCode = 0;
  const { path, bytes, needs } = result;
  if (since && needs.length === 0)
    onProgress({
      kind: "notice",
      message: `${name} shares no link with ${options.since}, so nothing is left out.`,
    });
  if (json) {
    const { format = "v3" } = options;
    const sidecar = result.sidecarPath ?? null;
    return printJson({ tag, digest: snapshot.digest, format, path, sidecar, size_bytes: bytes, needs });
  }
  const thin =
    needs.length > 0 ? `, without ${needs.length} of its ${machineLinks(snapshot.links).length} links` : "";
  if (path) printLine(`Packed ${name} to ${path}: ${formatBytes(bytes)}${thin}`);
}

/**
 * Only a manifest is needed, so a reference that was never fetched is looked up on its hub. Of a platform
 * index, the receiver has the snapshot for the CPUs that `packed` is for.
 */
async function findSince(
  store: Store,
  typed: string,
  packed: Manifest,
  hub: string | undefined,
): Promise<Manifest> {
  try {
    return (await findTag(store, typed, hub)).snapshot;
  } catch (error) {
    const isAbsent = error instanceof ForkdError && error.code === "FORKD_NO_SUCH_TAG";
    if (!isAbsent || isBareTag(typed.trim())) throw error;
  }
  const reference = parseReference(typed);
  const { chooseManifest } = await import("../../store/transfer/choose-platform.js");
  const { withRegistry } = await import("../../registry/with-registry.js");
  const { parseSnapshot } = await import("../../store/snapshot.js");
  const { bytes } = await withRegistry(reference, { hub }, (registry) =>
    chooseManifest(registry, reference, { hostVendor: async () => packed.platform?.cpu.vendor }),
  );
  return parseSnapshot(bytes);
}
