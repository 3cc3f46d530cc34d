// Release 1.0.0 took most snapshots by a flag, such as --tag. Now each may be an argument as well.
import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";

export const FORKED_SNAPSHOT = "a local tag, or a reference on a hub, which is fetched if it is missing";
export const STORED_SNAPSHOT = "a local tag, or a reference that was fetched";

/** The value of an argument, or of the flag that may stand for it. */
export function optionalOperand(
  command: Command,
  argument: string | undefined,
  flag: string,
): string | undefined {
  const flagged: string | undefined = command.getOptionValue(attributeOf(command, flag));
  if (argument === undefined || flagged === undefined) return argument ?? flagged;
  throw misuse(command, `both ${flag} ${flagged} and the argument ${argument} were given: leave one out`);
}

export function operand(
  command: Command,
  argument: string | undefined,
  flag: string,
  what = "the snapshot",
): string {
  const value = optionalOperand(command, argument, flag);
  if (value !== undefined) return value;
  throw misuse(command, `${what} is missing: give it as an argument, or with ${flag}`);
}

/** Splits `SNAPSHOT [NEW]`. With `flag` for the snapshot, a lone argument is the new name. */
export function operandPair(
  command: Command,
  first: string | undefined,
  second: string | undefined,
  flag: string,
): [string, string | undefined] {
  const isShifted = second === undefined && optionalOperand(command, undefined, flag) !== undefined;
  return isShifted ? [operand(command, undefined, flag), first] : [operand(command, first, flag), second];
}

/** Splits `SNAPSHOT [--] COMMAND…`. With `flag`, all is the command, and so is whatever follows `--`. */
export function operandAndCommand(command: Command, flag: string, what?: string): [string, string[]] {
  const [first, ...rest] = command.args;
  const { rawArgs } = command.parent as Command & { rawArgs: string[] };
  const afterDashes = rawArgs.includes("--") ? rawArgs.length - rawArgs.indexOf("--") - 1 : 0;
  const isFlagged = command.getOptionValue(attributeOf(command, flag)) !== undefined;
  if (isFlagged || command.args.length <= afterDashes)
    return [operand(command, undefined, flag, what), command.args];
  return [first as string, rest];
}

/** For a command that ends in a program's words, whose flags are taken for ours unless `--` comes first. */
export function hintAtDashes(command: Command): Command {
  return command.configureOutput({
    outputError: (text, write) =>
      write(
        /unknown option(?!.*Did you mean)/s.test(text)
          ? `${text}(If it is the program's, put -- before the program.)\n`
          : text,
      ),
  });
}

function attributeOf(command: Command, flag: string): string {
  return command.options.find(({ long }) => long === flag)?.attributeName() ?? "";
}

function misuse(command: Command, message: string): ForkdError {
  return new ForkdError("FORKD_USAGE", message, {
    hint: `Usage: ${command.createHelp().commandUsage(command)}`,
  });
}
