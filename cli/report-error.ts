import { asForkdError } from "../schemas/errors.js";
import { printable, printJson } from "./output.js";

/** Prints a failure for people on stderr, and with `--json` for programs on stdout. Returns the exit code. */
export function reportError(error: unknown, args: string[]): number {
  const known = asForkdError(error);
  if (!known) {
    process.stderr.write(`Error: forkd hit a bug.\n${error instanceof Error ? error.stack : error}\n`);
    return 1;
  }
  const { code, message, hint } = known;
  process.stderr.write(printable(`Error: ${message} [${code}]\n${hint ? `${hint}\n` : ""}`));
  const flags = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (flags.includes("--json")) printJson({ error: { code, message, hint } });
  return code === "FORKD_USAGE" ? 2 : 1;
}
