import type { Command } from "commander";
import { shortDigest } from "../../schemas/digest.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { isLocalTag, parseReference } from "../../schemas/reference.js";
import { hubOption, jsonOption } from "../options/common.js";
import { findTag } from "../options/find-tag.js";
import { keyPassword } from "../options/secret.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { printPlatforms } from "../terminal/platforms.js";
import { showProgress } from "../terminal/progress.js";

interface Options {
  key: string;
  tag?: string;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("sign a snapshot in a registry, or a local one before it is pushed or packed")
    .argument("[reference]", "[host/]owner/name[:version] or @digest, or a local tag")
    .option("--tag <tag>", "sign this local snapshot instead")
    .requiredOption("--key <file>", "a private key of `forkd keys signing`, cosign or OpenSSL")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addNotes(
    command,
    "Every later push or pack of a local snapshot carries its signature. Sign an encrypted snapshot by its reference, after the push. A name with no owner means the hub's library/NAME if that exists, and otherwise the local tag; --tag always means the local one.",
  );
  addVariables(command, "store", "hub", "key");
  addExamples(
    command,
    "forkd sign --key forkd.key --tag py-pandas",
    "forkd sign --key forkd.key demo/py-pandas:v2",
  );
}

async function run(typed: string | undefined, { tag, hub, json, ...options }: Options): Promise<void> {
  if ((typed === undefined) === (tag === undefined)) {
    throw new ForkdError("FORKD_USAGE", "name one snapshot to sign", {
      hint: "Give a reference, or a local snapshot with --tag.",
    });
  }
  const store = await (await import("../../store/open-store.js")).openStore();
  const { keyFingerprint } = await import("../../store/format/signature.js");
  const { readSigningKey } = await import("../../store/sign/keys.js");
  const { signLocal, signRemote } = await import("../../store/sign/sign.js");
  const { tryHub } = await import("../../store/operations/find-tag.js");
  const key = await readSigningKey(options.key, () => keyPassword(`Password of ${options.key}: `));
  const signOwn = async (own: string) => {
    const { name, snapshot } = await findTag(store, own, hub);
    await signLocal(store, snapshot, key);
    return { tag: name, digest: snapshot.digest };
  };
  // Scripts for release 1.0.0 sign `library/NAME` as NAME after a push, so here the hub comes before a local tag.
  const signNamed = async (name: string) => {
    const isOwn = isLocalTag(name.trim()) && (await store.summarizeTag(name.trim())) !== undefined;
    const options = { hub, onProgress: showProgress() };
    const onHub = (more = {}) => signRemote(store, parseReference(name), key, { ...options, ...more });
    if (!isOwn) return onHub();
    try {
      const result = await tryHub(store, name, hub, onHub);
      process.stderr.write(`That is the hub's ${name}. To sign your local tag, give --tag ${name}.\n`);
      return result;
    } catch (error) {
      if (hasErrno(error, "FORKD_NO_SUCH_TAG")) return signOwn(name);
      if (!hasErrno(error, "FORKD_HUB_UNREACHABLE", "FORKD_UNAUTHORIZED")) throw error;
      const { code, message, hint } = (error as ForkdError).cause as ForkdError;
      throw new ForkdError(code, message, { hint: `${hint} To sign your local tag, give --tag ${name}.` });
    }
  };
  const signed = await (typed === undefined ? signOwn(tag as string) : signNamed(typed));
  if (json) return printJson({ ...signed, key: keyFingerprint(key) });
  printLine(
    `Signed ${"tag" in signed ? signed.tag : signed.reference} with the key ${shortDigest(keyFingerprint(key))}`,
  );
  printLine(`Digest: ${signed.digest}`);
  if ("platforms" in signed) printPlatforms(signed.platforms);
}
