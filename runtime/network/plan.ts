import type { ZodType } from "zod";
import { ForkdError } from "../../schemas/errors.js";
import { type NetworkSettings, networkSchema, type PortRequest } from "../../schemas/network.js";
import { modeOf, parseNetworkRule } from "../../schemas/network-rule.js";
import { privateRanges } from "./host-facts.js";
import type { Policy } from "./rules.js";

export interface NetworkOptions {
  /** What guests may reach, and their published ports. By default public addresses and DNS, and no port. */
  network?: NetworkSettings | undefined;
}

export interface NetworkPlan extends Policy {
  publish: PortRequest[];
}

/** Checks the settings that `guests` guests will share. */
export function planNetwork({ network }: NetworkOptions, guests = 1): NetworkPlan {
  const settings = network === undefined ? {} : checked(networkSchema, network);
  const { allow = [], deny = [], publish = [] } = settings;
  // A mistake in it has to show now, and not at the first packet.
  privateRanges();
  const fixed = publish.find((request) => request.host_port);
  if (fixed && guests > 1) {
    throw new ForkdError("FORKD_BAD_INPUT", `${guests} guests cannot share host port ${fixed.host_port}`, {
      hint: "Name only the guest's port, and each guest gets a free one on the host.",
    });
  }
  return {
    mode: modeOf(settings),
    allow: allow.map(parseNetworkRule),
    deny: deny.map(parseNetworkRule),
    publish,
    publicOnly: settings.public_only,
  };
}

export function checked<T>(schema: ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const where = issue?.path.length ? ` at ${issue.path.join(".")}` : "";
  throw new ForkdError("FORKD_BAD_INPUT", `the network's settings are wrong${where}: ${issue?.message}`, {
    hint: "docs/guides/network.md describes them.",
  });
}
