import { type Command, InvalidArgumentError } from "commander";
import type { Limits } from "../../runtime/vm/limits.js";
import { LIMIT_RANGES } from "../../schemas/limit-ranges.js";
import { integerIn } from "./common.js";

export interface LimitFlags {
  memoryLimitMib?: number;
  cpuLimit?: number;
  pidsLimit?: number;
  diskLimitMib?: number;
}

export function addLimitOptions(command: Command): Command {
  const { memoryMib, pids, diskMib } = LIMIT_RANGES;
  return command
    .option(
      "--memory-limit-mib <mib>",
      "kill a child whose unshared memory passes this. Needs a cgroup v2",
      integerIn(...memoryMib),
    )
    .option(
      "--cpu-limit <cpus>",
      "how many of the host's CPUs each child may use, such as 0.5. Needs a cgroup v2",
      parseCpus,
    )
    .option(
      "--pids-limit <count>",
      "the most processes and threads in each child. The guest's root can lift it",
      integerIn(...pids),
    )
    .option(
      "--disk-limit-mib <mib>",
      "the most that each child may write to its disk",
      integerIn(...diskMib),
    );
}

export function limitsOf(flags: LimitFlags): Limits {
  return {
    memoryMib: flags.memoryLimitMib,
    cpus: flags.cpuLimit,
    pids: flags.pidsLimit,
    diskMib: flags.diskLimitMib,
  };
}

function parseCpus(typed: string): number {
  const cpus = Number(typed.replace(",", "."));
  const [min, max] = LIMIT_RANGES.cpus;
  if (cpus >= min && cpus <= max) return cpus;
  throw new InvalidArgumentError(`Give a number from ${min} to ${max}.`);
}
