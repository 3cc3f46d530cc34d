import { type Command, InvalidArgumentError, Option } from "commander";
import type { GuestNetwork } from "../../runtime/network/guest-network.js";
import type { ForkdError } from "../../schemas/errors.js";
import type { NetworkSettings, PortRequest, PublishedPort } from "../../schemas/network.js";
import { MAX_PORT, NETWORK_MODES, parseNetworkRule } from "../../schemas/network-rule.js";
import { integerIn } from "./common.js";

/** Adds the flags for a guest's network. Returns the function that reads them, once they are parsed. */
export function addNetworkOptions(command: Command, { publish = false } = {}): () => NetworkSettings {
  const modes =
    "public: guests reach public addresses and DNS. restricted: only what --allow names. none: nothing, in or out (default: public, or restricted if --allow has a host name)";
  command
    .addOption(new Option("--network <mode>", modes).choices(NETWORK_MODES))
    .option(
      "--allow <rule>",
      "let guests reach [*.]NAME[:PORTS], ADDRESS[/BITS][:PORTS], host:PORTS (the host's loopback) or dns; repeatable, or a list with commas, up to 1,024",
      addRules,
    )
    .option(
      "--deny <rule>",
      "block what the rule names, written as for --allow. The narrowest rule wins",
      addRules,
    );
  if (publish) {
    command.option(
      "-p, --publish <port>",
      "forward a TCP port of the host to the guest: [[ADDRESS:]HOST_PORT:]GUEST_PORT, by default a free port of 127.0.0.1; repeatable",
      addPort,
    );
  }
  return () => {
    const flags = command.opts<Omit<NetworkSettings, "mode"> & { network?: NetworkSettings["mode"] }>();
    return { mode: flags.network, allow: flags.allow, deny: flags.deny, publish: flags.publish };
  };
}

/** Tells of the published ports now, and of refusals and faults as they come. */
export function reportNetwork(network: GuestNetwork, notify: (message: string) => void): void {
  network.onNotice = notify;
  for (const port of network.ports) notify(`Published ${describePort(port)}`);
}

export function describePort({ host_address, host_port, guest_port }: PublishedPort): string {
  return `${host_address.includes(":") ? `[${host_address}]` : host_address}:${host_port}->${guest_port}`;
}

function addRules(typed: string, earlier: string[] = []): string[] {
  const rules = typed.split(",").map((rule) => rule.trim());
  try {
    for (const rule of rules) parseNetworkRule(rule);
  } catch (error) {
    const { message, hint } = error as ForkdError;
    throw new InvalidArgumentError(`${message.replace(/^t/, "T")}. ${hint}`);
  }
  return [...earlier, ...rules];
}

/** As Docker writes it. */
function addPort(typed: string, earlier: PortRequest[] = []): PortRequest[] {
  const match = /^(?:(?:(?:\[(.+)\]|([^:]+)):)?(\d*):)?(\d+)(?:\/tcp)?$/i.exec(typed.trim());
  if (!match) {
    throw new InvalidArgumentError("Write it like 8000, 80:8000 or 0.0.0.0:80:8000. Only TCP is published.");
  }
  const [, ipv6, address = ipv6, hostPort, guestPort = ""] = match;
  const request = {
    guest_port: integerIn(1, MAX_PORT)(guestPort),
    host_port: hostPort ? integerIn(0, MAX_PORT)(hostPort) : undefined,
    host_address: address?.toLowerCase() === "localhost" ? "127.0.0.1" : address,
  };
  return [...earlier, request];
}
