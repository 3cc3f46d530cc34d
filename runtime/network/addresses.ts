import { type AddressRange, parseAddress } from "../../schemas/network-rule.js";

export function range(text: string): AddressRange {
  const [address = "", bits = "32"] = text.split("/");
  return { base: parseAddress(address) as number, bits: Number(bits) };
}

// Each guest has a network to itself, so all have the same addresses. They are frozen into every
// snapshot; native/common/network_addresses.h is their twin.
export const SUBNET = range("10.42.0.0/24");
/** Stands for the host's loopback. */
export const GATEWAY = SUBNET.base + 1;
export const GUEST = SUBNET.base + 2;
export const RESOLVER = SUBNET.base + 3;
export const DNS_PORT = 53;
export const GUEST_MAC = Buffer.from("aafc00000001", "hex");
export const GATEWAY_MAC = Buffer.from("aafc00000002", "hex");
