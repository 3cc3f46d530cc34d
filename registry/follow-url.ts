import { BlockList } from "node:net";
import { RegistryError, redact } from "./registry-error.js";

/** Loopback, unspecified and link-local addresses. The list matches IPv4's also when they are mapped into IPv6. */
const LOCAL = new BlockList();
LOCAL.addSubnet("0.0.0.0", 8);
LOCAL.addSubnet("127.0.0.0", 8);
LOCAL.addSubnet("169.254.0.0", 16);
LOCAL.addSubnet("::", 127, "ipv6");
LOCAL.addSubnet("fe80::", 10, "ipv6");

function isLocal({ hostname }: URL): boolean {
  if (hostname.startsWith("[")) return LOCAL.check(hostname.slice(1, -1), "ipv6");
  return LOCAL.check(hostname) || /(^|\.)localhost\.?$/.test(hostname);
}

/**
 * Resolves an address that a registry handed out: a redirect, an upload or a token service. Registries
 * are untrusted, so a remote one may not point at this machine, nor an encrypted one at plain HTTP.
 */
export function followUrl(location: string, from: URL, { allowsPlain = false } = {}): URL {
  const refuse = (reason: string): RegistryError =>
    new RegistryError("FORKD_HUB_REFUSED", `${from.origin} pointed to ${reason}`, {
      hint: "Ask its operator to check its public address and its reverse proxy.",
    });
  const url = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw refuse("something that is not an HTTP address");

  if (isLocal(url) && !isLocal(from)) throw refuse(`the local address ${redact(url)}`);
  if (from.protocol === "https:" && url.protocol === "http:") {
    // A registry behind a proxy that ends TLS often believes itself to be on plain HTTP.
    if (url.host === from.host) url.protocol = "https:";
    else if (!allowsPlain) throw refuse(`the unencrypted ${redact(url)}`);
  }
  return url;
}
