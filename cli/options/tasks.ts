import { homedir } from "node:os";
import { posix } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { integerIn } from "./common.js";

/** A long file of inputs would otherwise take all of the host's memory. */
export const DEFAULT_INPUT_JOBS = 100;

export interface Collection {
  /** In the guest. */
  path: string;
  /** On the host. */
  folder: string;
}

export interface TaskFlags {
  inputs?: string;
  jobs?: number;
  collect?: Collection[];
  interactive?: boolean;
}

export function addTaskOptions(command: Command): Command {
  const inputs =
    "fork one child for each line of this file, with the line in FORKD_INPUT; - is standard input";
  const jobs = `how many children exist at once (default: all, or ${DEFAULT_INPUT_JOBS} with --inputs)`;
  const collect = "copy this file or folder from each child into DIR/INDEX/; repeatable";
  return command
    .addOption(new Option("--inputs <file>", inputs).conflicts("n"))
    .option("-j, --jobs <count>", jobs, integerIn(1, 10_000))
    .option("--collect </path:DIR>", collect, addCollection)
    .addOption(
      new Option(
        "-i, --interactive",
        "pass standard input to the command. With several children, each gets a copy, of up to 256 MiB",
      ).conflicts("eval"),
    );
}

function addCollection(typed: string, earlier: Collection[] = []): Collection[] {
  const [, path, folder] = /^(\/[^:]*):(.+)$/s.exec(typed) ?? [];
  if (!path || !folder)
    throw new InvalidArgumentError("Write it like /tmp/out:results, with the guest's whole path first.");
  // A shell leaves a ~ after a colon as it is.
  return [...earlier, { path: posix.resolve(path), folder: folder.replace(/^~(?=\/|$)/, homedir) }];
}
