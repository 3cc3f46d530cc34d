import type { Command } from "commander";
import { type Digest, shortDigest } from "../../schemas/digest.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { showEvents } from "../daemon/connect.js";
import { addStoreOptions, onStore, type StoreFlags } from "../daemon/store-options.js";
import { hubOption, platformOption } from "../options/common.js";
import { addIdentityOption, decryptionOf } from "../options/encryption.js";
import { withoutSidecarOption } from "../options/pack.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options extends StoreFlags {
  tag?: string;
  force?: boolean;
  platform?: string;
  identity?: string[];
  restore?: boolean;
  withoutSidecar?: boolean;
}

export function define(command: Command): void {
  addStoreOptions(command)
    .description("fetch a snapshot from a hub, any OCI registry, a pack's URL or a forkd 0.5 index")
    .argument("<reference>", "[host/]owner/name[:version], or a URL")
    .option("--tag <tag>", "a local name for it (default: the reference, or the tag in a pack)")
    .option("--force", "replace --tag if it names another snapshot")
    .option("--restore", "also unpack it while it downloads, so that the first fork is quick")
    .addOption(platformOption())
    .addOption(withoutSidecarOption())
    .addOption(hubOption())
    .action(run);
  addIdentityOption(command);
  addNotes(
    command,
    "Only missing data is downloaded, and all of it is verified. An interrupted pull continues where it stopped. `forkd fork` and `forkd spawn` fetch a missing snapshot by themselves.",
    "A name with no owner means the hub's library/NAME, even if there is a local tag of that name. With --daemon, the daemon's hub, credentials and trust policy are used.",
  );
  addVariables(command, "store", "hub", "pull");
  addExamples(
    command,
    "forkd pull demo/py-pandas --restore",
    "forkd pull hub.example.com/demo/py-pandas:v2 --tag py-pandas",
    "forkd pull https://files.example.com/py-pandas.forkd-snapshot.tar.zst",
  );
}

async function run(typed: string, flags: Options): Promise<void> {
  const { force: replace, restore, platform, withoutSidecar } = flags;
  const request = { tag: flags.tag, replace, restore, platform };
  const pulled = await onStore(flags, {
    async local(store) {
      const { pullTyped } = await import("../../store/operations/pull.js");
      const options = { hub: flags.hub, ...decryptionOf(flags), onProgress: showProgress() };
      return pullTyped(store, { ...request, reference: typed, without_sidecar: withoutSidecar }, options);
    },
    daemon: (daemon) => daemon.pull(typed, { ...request, withoutSidecar, onProgress: showEvents() }),
  });
  const {
    reference,
    tag,
    digest,
    index,
    signed_by = null,
    transferred_bytes: downloaded_bytes,
    reused_bytes,
  } = pulled;
  if (flags.json)
    return printJson({
      reference,
      tag,
      digest,
      index,
      signed_by,
      downloaded_bytes,
      reused_bytes,
      restored: restore === true,
    });
  printLine(
    `Pulled ${reference}${tag === reference ? "" : ` as ${tag}`}: ${formatBytes(downloaded_bytes)} downloaded, ${formatBytes(reused_bytes)} here already`,
  );
  printLine(`Digest: ${digest}`);
  if (index && pulled.platform) {
    const all = index.platforms.map((each) => each.name).join(" and ");
    printLine(`Platform: ${pulled.platform} (the reference has ${all})`);
  }
  if (signed_by) printLine(`Signed by the trusted key ${shortDigest(signed_by as Digest)}`);
}
