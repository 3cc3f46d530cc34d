import type { Command } from "commander";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { operand, STORED_SNAPSHOT } from "../options/operands.js";
import { allowSecretOption } from "../options/secret.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Options {
  allowSecret?: string[];
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("look for private keys and tokens in a snapshot's whole chain")
    .usage("<snapshot> [options]")
    .argument("[snapshot]", STORED_SNAPSHOT)
    .option("--tag <tag>", "the same as the argument")
    .addOption(allowSecretOption())
    .addOption(hubOption())
    .addOption(jsonOption())
    .action((typed: string | undefined, flags: Options) => run(operand(command, typed, "--tag"), flags));
  addNotes(
    command,
    "It reads the memory, disk and recipes of the snapshot and all its ancestors, and exits with 1 at a finding. It knows private keys and the tokens of common services. It cannot see passwords, or what is compressed or encrypted, so a clean scan proves nothing.",
  );
  addVariables(command, "store");
  addExamples(command, "forkd scan py-pandas", "forkd scan my-app --allow-secret 3f9a1c0e5b7d2468");
}

async function run(typed: string, { allowSecret, hub, json }: Options): Promise<void> {
  const store = await (await import("../../store/open-store.js")).openStore();
  const { refuseFindings, scan } = await import("../../store/scan/scan.js");
  const { name, snapshot } = await findTag(store, typed, hub);
  const { findings, rulesVersion, scannedLinks } = await scan(store, snapshot, {
    allowSecrets: allowSecret,
    onProgress: showProgress(),
  });
  if (json) {
    const { digest } = snapshot;
    if (findings.some(({ allowed }) => !allowed)) process.exitCode = 1;
    return printJson({
      tag: name,
      digest,
      rules_version: rulesVersion,
      scanned_links: scannedLinks,
      findings,
    });
  }
  refuseFindings(findings);
  printLine(`Found no secret in ${name}${findings.length > 0 ? ", but for those allowed" : ""}.`);
}
