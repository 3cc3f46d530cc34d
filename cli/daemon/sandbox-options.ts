import { type Command, InvalidArgumentError, Option } from "commander";
import type { SpawnRequest } from "../../schemas/daemon-api.js";
import { ignoreLegacyFlags } from "../legacy-flags.js";
import { addLimitOptions } from "../limit-options.js";
import { addNetworkOptions } from "../network-options.js";
import { integerIn, pullOption, rebootOption } from "../options.js";

export function envOption(): Option {
  return new Option(
    "-e, --env <name=value>",
    "set a variable; a name alone takes its value from here",
  ).argParser(addVariable);
}

/** The flags that `spawn` and `workspace create` share. Returns the function that reads them. */
export function addSandboxOptions(command: Command): () => Omit<SpawnRequest, "snapshot_tag"> {
  command
    .option(
      "--ttl-secs <seconds>",
      "its lifetime (default: until it has been idle for the daemon's limit)",
      integerIn(1, 1e9),
    )
    .addOption(envOption())
    .addOption(pullOption())
    .addOption(rebootOption());
  const network = addNetworkOptions(addLimitOptions(command), { publish: true });
  ignoreLegacyFlags(command, "--per-child-netns", "--prewarm", "--live-fork", "--hugepages");
  return () => {
    const flags = command.opts();
    return {
      ...{
        ttl_secs: flags.ttlSecs,
        env: flags.env,
        pull: flags.pull,
        reboot: flags.reboot,
        network: network(),
      },
      memory_limit_mib: flags.memoryLimitMib,
      cpu_limit: flags.cpuLimit,
      pids_limit: flags.pidsLimit,
      disk_limit_mib: flags.diskLimitMib,
    };
  };
}

function addVariable(typed: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = process.env[typed]] = /^([^=]+)(?:=(.*))?$/s.exec(typed) ?? [];
  if (name && value !== undefined) return { ...earlier, [name]: value };
  throw new InvalidArgumentError("Write NAME=VALUE, or the name of a variable that is set here.");
}
