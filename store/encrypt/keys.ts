import { existsSync } from "node:fs";
import { delimiter } from "node:path";
import { Decrypter, Encrypter, identityToRecipient } from "age-encryption";
import type { Environment } from "../../registry/settings.js";
import { configPath } from "../../schemas/config-path.js";
import { ForkdError } from "../../schemas/errors.js";
import { badKey, readKeyFile } from "../sign/key-files.js";

/** Who may read: the holders of these age recipients' identities, or of a passphrase. */
export type Encryption = { recipients: string[] } | { passphrase: string };

export interface DecryptOptions {
  /** Paths of age identity files. By default `FORKD_IDENTITY`, or else identity.txt in forkd's config folder. */
  identityFiles?: string[] | undefined;
  /** Used only if the snapshot needs one. By default `FORKD_PASSPHRASE`. */
  passphrase?: string | (() => Promise<string>) | undefined;
  env?: Environment | undefined;
}

export type Secrets = { identities: string[] } | { passphrase: string };

export function defaultIdentityPath(env: Environment): string {
  return configPath("identity.txt", env);
}

/** Each is a recipient, or a file with one on each line. */
export async function readRecipients(typed: string[]): Promise<string[]> {
  const lists = typed.map(async (text) => {
    if (/^\s*(age1|ssh-)\S*(\s|$)/i.test(text) && !existsSync(text)) return [text.trim()];
    return linesOf(await readKeyFile(text));
  });
  return (await Promise.all(lists)).flat();
}

/** @internal */
export function encrypterFor(encryption: Encryption): Encrypter {
  const encrypter = new Encrypter();
  if ("passphrase" in encryption) {
    if (!encryption.passphrase)
      throw badKey("the passphrase is empty", "Set FORKD_PASSPHRASE, or name a --recipient.");
    encrypter.setPassphrase(encryption.passphrase);
    return encrypter;
  }
  const hint =
    "A recipient starts with age1, and `forkd keys encryption` prints one. SSH keys and plugins are not supported.";
  if (encryption.recipients.length === 0) throw badKey("there is no recipient", hint);
  for (const [at, recipient] of encryption.recipients.entries()) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      // It is not quoted, since it may be the identity.
      throw badKey(`recipient ${at + 1} is not an age recipient`, hint);
    }
  }
  return encrypter;
}

/** @internal */
export function decrypterFor(secrets: Secrets): Decrypter {
  const decrypter = new Decrypter();
  if ("passphrase" in secrets) decrypter.addPassphrase(secrets.passphrase);
  else for (const identity of secrets.identities) decrypter.addIdentity(identity);
  return decrypter;
}

/** What the user has for the age file that starts with `head`, and the error to throw if that does not open it. */
export async function findSecrets(
  head: Buffer,
  what: string,
  { identityFiles, passphrase, env = process.env }: DecryptOptions,
): Promise<{ secrets: Secrets; explain(error: unknown): ForkdError }> {
  const refuse = (fault: string, hint: string) =>
    new ForkdError("FORKD_CANNOT_DECRYPT", `${what} is encrypted, and ${fault}`, { hint });
  const explainAs = (wrong: ForkdError) => (error: unknown) =>
    /no identity matched/.test(String(error)) ? wrong : damaged(what, error);
  if (/^[^\n]*\n-> scrypt /.test(head.toString("latin1", 0, 64))) {
    const hint = "Set FORKD_PASSPHRASE, or run `forkd pull` or `forkd unpack` on a terminal to be asked.";
    const given =
      typeof passphrase === "string" ? passphrase : env.FORKD_PASSPHRASE || (await passphrase?.());
    if (!given) throw refuse("needs a passphrase", hint);
    return { secrets: { passphrase: given }, explain: explainAs(refuse("the passphrase is wrong", hint)) };
  }
  const hint = "Name the identity file of one of its recipients, with --identity or FORKD_IDENTITY.";
  const paths = identityPaths(env, identityFiles);
  if (paths.length === 0) throw refuse("needs an age identity", hint);
  const identities = (await Promise.all(paths.map(readIdentities))).flat();
  const wrong = refuse(`not to any identity in ${paths.join(" or ")}`, hint);
  return { secrets: { identities }, explain: explainAs(wrong) };
}

/** @internal What a pull with this environment can open, if anything. */
export async function ownEncryption(env: Environment): Promise<Encryption | undefined> {
  const identities = (await Promise.all(identityPaths(env).map(readIdentities))).flat();
  if (identities.length > 0) return { recipients: await Promise.all(identities.map(identityToRecipient)) };
  return env.FORKD_PASSPHRASE ? { passphrase: env.FORKD_PASSPHRASE } : undefined;
}

export function damaged(what: string, cause: unknown): ForkdError {
  if (cause instanceof ForkdError) return cause;
  return new ForkdError("FORKD_CORRUPT", `${what} does not decrypt: it is damaged, cut short or altered`, {
    hint: "Get it again, or ask its publisher to.",
    cause,
  });
}

function identityPaths(env: Environment, given?: string[]): string[] {
  const named = given ?? env.FORKD_IDENTITY?.split(delimiter).filter(Boolean);
  return named?.length ? named : [defaultIdentityPath(env)].filter((path) => existsSync(path));
}

async function readIdentities(path: string): Promise<string[]> {
  const identities = linesOf(await readKeyFile(path)).map((line) => line.toUpperCase());
  try {
    decrypterFor({ identities });
    if (identities.length > 0) return identities;
  } catch {}
  throw badKey(
    `${path} is not an age identity file`,
    "Give a file of `forkd keys encryption` or age-keygen.",
  );
}

function linesOf(text: string): string[] {
  return text.split("\n").flatMap((line) => line.replace(/#.*/, "").trim() || []);
}
