import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import type { DecryptOptions, Encryption } from "../../store/encrypt/keys.js";
import { ask, canAsk } from "../terminal/prompt.js";
import { repeatable } from "./common.js";
import { askNewSecret } from "./secret.js";

export interface EncryptFlags {
  encrypt?: boolean;
  recipient?: string[];
}

export function addEncryptOptions(command: Command): void {
  command
    .option("--encrypt", "encrypt it with age: to each --recipient, or else with a passphrase")
    .addOption(
      repeatable("--recipient <age1…|file>", "encrypt it to this age recipient, or to each in this file"),
    );
}

export async function encryptionOf({ encrypt, recipient }: EncryptFlags): Promise<Encryption | undefined> {
  if (recipient)
    return { recipients: await (await import("../../store/encrypt/keys.js")).readRecipients(recipient) };
  if (!encrypt) return undefined;
  const passphrase = process.env.FORKD_PASSPHRASE || (canAsk() && (await askNewSecret("Passphrase: ")));
  if (passphrase) return { passphrase };
  throw new ForkdError("FORKD_USAGE", "--encrypt needs recipients or a passphrase", {
    hint: "Add --recipient, or set FORKD_PASSPHRASE.",
  });
}

export function addIdentityOption(command: Command): void {
  command.addOption(
    repeatable("--identity <file>", "the age identity that decrypts it (env: FORKD_IDENTITY)"),
  );
}

export function decryptionOf({ identity }: { identity?: string[] }): DecryptOptions {
  const passphrase = canAsk() ? () => ask("Passphrase: ", { isSecret: true }) : undefined;
  return { identityFiles: identity, passphrase };
}
