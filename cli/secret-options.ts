import { Option } from "commander";
import { ForkdError } from "../schemas/errors.js";
import { ask, canAsk } from "./prompt.js";

/** An option that may be given several times, and gathers its values. */
export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; repeatable`).argParser((value, earlier: string[] = []) => [
    ...earlier,
    value,
  ]);
}

export function allowSecretOption(): Option {
  return repeatable("--allow-secret <fingerprint>", "accept this finding of the secret scan");
}

export function envOption(): Option {
  return repeatable(
    "--env <name[=value]>",
    "set a variable in each child; without a value, pass on your own",
  );
}

export function envOf(typed: string[] | undefined): Record<string, string> | undefined {
  const entries = typed?.map((text): [string, string] => {
    const at = text.indexOf("=");
    if (at >= 0) return [text.slice(0, at), text.slice(at + 1)];
    if (Object.hasOwn(process.env, text)) return [text, process.env[text] as string];
    // It is not quoted, since `--env $KEY` is an easy slip, and puts the secret here.
    throw new ForkdError("FORKD_USAGE", "--env names a variable that is not set here", {
      hint: "Export it and give its name without a $, or give NAME=VALUE.",
    });
  });
  return entries && Object.fromEntries(entries);
}

/** The password of a signing key. With nobody to ask, it is empty. */
export async function keyPassword(question: string, { isNew = false } = {}): Promise<string> {
  const given = process.env.FORKD_KEY_PASSWORD ?? process.env.COSIGN_PASSWORD;
  if (given !== undefined || !canAsk()) return given ?? "";
  return isNew ? askNewSecret(question) : ask(question, { isSecret: true });
}

/** Asks twice, since a slip would lock its owner out. */
export async function askNewSecret(question: string): Promise<string> {
  const secret = await ask(question, { isSecret: true });
  if (secret === "" || secret === (await ask("Again: ", { isSecret: true }))) return secret;
  throw new ForkdError("FORKD_BAD_INPUT", "the two do not match", { hint: "Run the command again." });
}
