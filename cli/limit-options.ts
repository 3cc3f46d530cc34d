import { type Command, InvalidArgumentError } from "commander";
import type { Limits } from "../runtime/limits.js";
import { integerIn } from "./options.js";

export interface LimitFlags {
  memoryLimitMib?: number;
  cpuLimit?: number;
  pidsLimit?: number;
  diskLimitMib?: number;
}

export function addLimitOptions(command: Command): Command {
  return command
    .option("--memory-limit-mib <mib>", "kill a child that takes more host memory", integerIn(8, 2 ** 20))
    .option("--cpu-limit <cpus>", "the host CPU time of each child, such as 0.5", parseCpus)
    .option("--pids-limit <count>", "the processes and threads in each child", integerIn(4, 2 ** 22))
    .option("--disk-limit-mib <mib>", "what each child may write to its disk", integerIn(1, 2 ** 22));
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
  if (cpus >= 0.01 && cpus <= 64) return cpus;
  throw new InvalidArgumentError("Give a number from 0.01 to 64.");
}
