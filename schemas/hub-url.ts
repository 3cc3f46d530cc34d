import { ForkdError } from "./errors.js";
import { withScheme } from "./loopback.js";
import { formatReference, localTagOf, parseReference, type Reference } from "./reference.js";

export const DEFAULT_HUB_URL = "http://127.0.0.1:8890";

/** A hub's address as people type it. */
export function parseHubUrl(typed: string | undefined): URL {
  const text = typed?.trim() || DEFAULT_HUB_URL;
  const full = withScheme(text);
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new ForkdError("FORKD_BAD_INPUT", `${JSON.stringify(text)} is not an HTTP address of a hub`, {
      hint: `Set --hub or FORKD_HUB_URL to an address such as ${DEFAULT_HUB_URL}.`,
    });
  }
  url.pathname = url.pathname.replace(/(\.json)\/+$/i, "$1");
  return url;
}

/** Whether a hub's address is that of a forkd 0.5 index, a file which lists packs. */
export function isIndexUrl(hub: URL): boolean {
  return /\.json$/i.test(hub.pathname);
}

/** What was typed as an HTTP address, if it is one. It may be signed, so no error quotes it. */
export function parseWebUrl(typed: string): URL | undefined {
  const text = typed.trim();
  if (!/^https?:\/\//i.test(text)) return undefined;
  if (URL.canParse(text)) return new URL(text);
  throw new ForkdError("FORKD_BAD_REFERENCE", "the address is not a valid URL", {
    hint: "Copy it again, and put it in quotes.",
  });
}

/** A reference with its host filled in from the default hub. */
export function qualify(reference: Reference, hub: URL): Reference & { host: string } {
  return { ...reference, host: reference.host ?? hub.host };
}

/** The name under which the local store keeps what a user typed: a tag, or a reference with its host. */
export function storeName(typed: string, hub: URL): string {
  return localTagOf(typed) ?? formatReference(qualify(parseReference(typed), hub));
}
