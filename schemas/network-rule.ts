import { ForkdError } from "./errors.js";

export const NETWORK_MODES = ["public", "restricted", "none"] as const;
export const MAX_PORT = 65535;

/** The IPv4 addresses, as numbers, that share their first `bits` bits with `base`. */
export interface AddressRange {
  base: number;
  bits: number;
}

/** What an `allow` or `deny` entry names. `host` is the host's loopback, and `dns` the resolver. */
export interface NetworkRule {
  target: AddressRange | "host" | "dns";
  /** First and last, for TCP and UDP alike. Without them a rule covers ping too. */
  ports: [number, number] | undefined;
}

/** Four decimal numbers. A leading zero is refused, because some programs read it as octal. */
export function parseAddress(text: string): number | undefined {
  const parts = text.split(".");
  if (parts.length !== 4 || !parts.every((part) => /^(0|[1-9]\d{0,2})$/.test(part) && Number(part) < 256))
    return undefined;
  return parts.reduce((sum, part) => sum * 256 + Number(part), 0);
}

export function formatAddress(address: number): string {
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
}

export function isInRange(address: number, { base, bits }: AddressRange): boolean {
  return bits === 0 || (address ^ base) >>> (32 - bits) === 0;
}

/** `ADDRESS[/BITS][:PORT[-PORT]]`, `host:PORT[-PORT]` or `dns`. */
export function parseNetworkRule(typed: string): NetworkRule {
  const refuse = (why: string, hint: string): ForkdError =>
    new ForkdError("FORKD_BAD_INPUT", `the network rule ${JSON.stringify(typed)} ${why}`, { hint });
  const forms = "Write it like 10.0.0.0/8, 192.168.1.5:5432, 10.1.0.0/16:8000-8100, host:8080 or dns.";
  const text = typed.trim().toLowerCase();
  if (text === "dns") return { target: "dns", ports: undefined };
  const match = /^([^:/]+)(?:\/(\d{1,2}))?(?::(\d{1,5})(?:-(\d{1,5}))?)?$/.exec(text);
  if (!match) throw refuse(/:[\da-f]*:/.test(text) ? "is IPv6, which guests lack" : "cannot be read", forms);

  const [, name = "", typedBits, first, last = first] = match;
  const ports: NetworkRule["ports"] = first === undefined ? undefined : [Number(first), Number(last)];
  if (ports && !(ports[0] >= 1 && ports[0] <= ports[1] && ports[1] <= MAX_PORT))
    throw refuse("has impossible ports", `Ports go from 1 to ${MAX_PORT}, the lower first.`);
  if (name === "host" && typedBits === undefined) {
    if (ports) return { target: "host", ports };
    throw refuse("names no port", "Name the port, as in host:8080: the daemon listens there too.");
  }
  if (name === "localhost" || name.startsWith("127.")) {
    const hint = `For the host's, write host:${first ?? 8080}. Guests reach it as host.forkd.internal.`;
    throw refuse("names the guest's own loopback", hint);
  }
  const [base, bits] = [parseAddress(name), Number(typedBits ?? 32)];
  if (base === undefined || bits > 32) throw refuse("names no IPv4 address or range", forms);
  const excess = base % 2 ** (32 - bits);
  if (excess === 0) return { target: { base, bits }, ports };
  throw refuse(
    "could mean one address or a range",
    `Write ${name} or ${formatAddress(base - excess)}/${bits}.`,
  );
}
