import type { Command } from "commander";
import { shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { jsonOption } from "../options/common.js";
import { addIdentityOption, decryptionOf } from "../options/encryption.js";
import { withoutSidecarOption } from "../options/pack.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options {
  tag?: string;
  force?: boolean;
  identity?: string[];
  withoutSidecar?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("store the snapshot from a file that `forkd pack` or forkd 0.5 wrote")
    .argument("<file>", "the pack; - is standard input")
    .option("--tag <tag>", "the snapshot's name (default: the one in the pack)")
    .option("--force", "replace tags that name other snapshots")
    .addOption(withoutSidecarOption())
    .addOption(jsonOption())
    .action(run);
  addIdentityOption(command);
  addNotes(
    command,
    "Every byte is checked before the tag is set. If that fails, an old tag still works, even with --force.",
  );
  addVariables(command, "store", "pull");
  addExamples(
    command,
    "forkd unpack py-pandas.forkd-snapshot.tar.zst",
    "ssh host forkd pack py-pandas -o - | forkd unpack - --tag pandas",
  );
}

async function run(file: string, { json, ...options }: Options): Promise<void> {
  if (/^\s*https?:\/\//i.test(file)) {
    throw new ForkdError("FORKD_USAGE", "unpack reads files, not URLs", {
      hint: "Give the URL to `forkd pull`.",
    });
  }
  if (file === "-" && process.stdin.isTTY) {
    throw new ForkdError("FORKD_USAGE", "standard input is a terminal", {
      hint: "Name a file, or pipe a pack in.",
    });
  }
  const store = await (await import("../../store/open-store.js")).openStore();
  const { unpack } = await import("../../store/pack/index.js");
  const from = file === "-" ? process.stdin : file;
  const { name, tags, snapshot, format, description, baseImage, signedBy } = await unpack(store, from, {
    ...options,
    ...decryptionOf(options),
    onProgress: showProgress(),
  });
  const { digest } = snapshot;
  const bootable = snapshot.platform !== undefined;
  if (json) {
    const labels = { description: description ?? null, base_image: baseImage ?? null };
    return printJson({ tag: name, tags, digest, format, bootable, signed_by: signedBy ?? null, ...labels });
  }
  printLine(
    `Unpacked ${tags.join(", ")}${bootable ? "" : " (not bootable: its files are from another monitor)"}`,
  );
  printLine(`Digest: ${digest}`);
  if (signedBy) printLine(`Signed by the trusted key ${shortDigest(signedBy)}`);
}
