import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Command } from "commander";
import { shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { jsonOption } from "../options/common.js";
import { keyPassword } from "../options/secret.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

interface Options {
  json?: boolean;
}

export function define(command: Command): void {
  command.description("make keys for signing and for encryption");
  addNotes(command, "An existing key is never replaced.");
  addVariables(command, "key");
  addExamples(command, "forkd keys signing", "forkd keys encryption");
  const signing = command
    .command("signing")
    .description("write PATH.key and PATH.pub, which cosign reads too")
    .argument("[path]", "the files' name, without an ending", "forkd")
    .addOption(jsonOption())
    .action(makeSigningKey);
  addExamples(signing, "forkd keys signing release");
  const encryption = command
    .command("encryption")
    .description("write an age identity, and print the recipient that others encrypt to")
    .argument("[file]", "where to write it (default: where pull, unpack and fork look for one)")
    .addOption(jsonOption())
    .action(makeIdentity);
  addExamples(encryption, "forkd keys encryption");
}

async function makeSigningKey(name: string, { json }: Options): Promise<void> {
  const { keyFingerprint } = await import("../../store/format/signature.js");
  const { generateSigningKey, publicPem } = await import("../../store/sign/keys.js");
  const stem = name.replace(/\.(key|pub)$/, "");
  const [private_key, public_key] = [`${stem}.key`, `${stem}.pub`];
  checkNew(private_key, public_key);
  const password = await keyPassword("Password for the key (may be empty): ", { isNew: true });
  const { privatePem, publicKey } = generateSigningKey(password);
  await writeNew(private_key, privatePem, 0o600);
  await writeNew(public_key, publicPem(publicKey), 0o644);
  const key = keyFingerprint(publicKey);
  if (json) return printJson({ private_key, public_key, key });
  printLine(`Made the key ${shortDigest(key)}. Keep ${private_key} to yourself, and hand out ${public_key}.`);
}

async function makeIdentity(file: string | undefined, { json }: Options): Promise<void> {
  const { generateIdentity, identityToRecipient } = await import("age-encryption");
  const { defaultIdentityPath } = await import("../../store/encrypt/keys.js");
  const path = file ?? defaultIdentityPath(process.env);
  checkNew(path);
  const identity = await generateIdentity();
  const recipient = await identityToRecipient(identity);
  await writeNew(path, `# public key: ${recipient}\n${identity}\n`, 0o600);
  if (json) return printJson({ identity: path, recipient });
  process.stderr.write(
    `Wrote ${path}. Back it up: without it, what is encrypted to this recipient is lost.\n`,
  );
  printLine(recipient);
}

function checkNew(...paths: string[]): void {
  const taken = paths.find((path) => existsSync(path));
  if (taken)
    throw new ForkdError("FORKD_BAD_INPUT", `${taken} exists, and no key is ever replaced`, {
      hint: "Choose another name.",
    });
}

async function writeNew(path: string, text: string, mode: number): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await writeFile(path, text, { flag: "wx", mode, flush: true });
}
