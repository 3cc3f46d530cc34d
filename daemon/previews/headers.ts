import type { IncomingMessage } from "node:http";
import { type Headers, headersOf } from "../../runtime/network/http/relay.js";
import { isGeneratedSecret } from "../../schemas/hub-api/accounts.js";
import { HOPS_HEADER, NODE_HEADER } from "../fleet/forwarder.js";
import { isSameSecret } from "../rest/guards.js";
import { type Admission, splitTarget, TOKEN_HEADERS } from "./admit.js";
import { isOurCookie } from "./cookies.js";
import { expiryOf } from "./tokens.js";

/** Apps use these too, so they are dropped only if they hold something of ours. */
const SHARED_HEADERS = ["authorization", "x-api-key", "x-access-token"];
/** With these a server makes the proxy before it answer with another address, or with a file. */
const PROXY_ORDERS = ["x-accel-redirect", "x-sendfile", "x-lighttpd-send-file", "x-reproxy-url"];

interface Visit {
  port: number;
  scheme: string;
  /** In place of the request's own. */
  host: string | undefined;
  sandboxToken: string;
  daemonToken: string | undefined;
}

/** A request's headers, with no credential of ours. */
export function headersForGuest(incoming: IncomingMessage, visit: Visit): Headers {
  const headers = headersOf(incoming);
  for (const name of [...TOKEN_HEADERS, NODE_HEADER, HOPS_HEADER]) headers.delete(name);
  for (const name of SHARED_HEADERS) edit(headers, name, (value) => (isOurs(value, visit) ? "" : value));
  edit(headers, "referer", (value) => splitTarget(value).path);
  edit(headers, "cookie", (value) =>
    value
      .split(";")
      .filter((pair) => !isOurCookie(pair))
      .join(";")
      .trim(),
  );
  const asked = incoming.headers.host ?? "";
  headers.set("host", [visit.host?.replaceAll(/\$\{PORT\}/g, `${visit.port}`) ?? asked]);
  return headers.set("x-forwarded-host", [asked]).set("x-forwarded-proto", [visit.scheme]);
}

/** Keeps a guest's answer from acting on any host but its own. */
export function confineAnswer(headers: Headers, { from }: Admission): void {
  edit(headers, "set-cookie", (value) => {
    // A cookie with no name is sent back as its bare value.
    return isOurCookie(value.replace(/^\s*=/, "")) ? "" : value.replace(/;\s*domain\s*=[^;]*/gi, "");
  });
  // It clears the cookies of the whole site.
  headers.delete("clear-site-data");
  for (const name of PROXY_ORDERS) headers.delete(name);
  // Else two pages could agree on a `document.domain`.
  headers.set("origin-agent-cluster", ["?1"]);
  if (from !== "cookie") return;
  // These hold where the daemon is not asked, as in a browser's cache, or cannot tell who asks.
  headers.delete("access-control-allow-origin");
  headers.set("cross-origin-resource-policy", ["same-origin"]);
}

function isOurs(value: string, { sandboxToken, daemonToken, port }: Visit): boolean {
  const token = value.replace(/^Bearer +/i, "");
  const secrets = daemonToken === undefined ? [sandboxToken] : [sandboxToken, daemonToken];
  return (
    isGeneratedSecret(token) ||
    secrets.some((secret) => isSameSecret(token, secret)) ||
    expiryOf(token, sandboxToken, port) !== undefined
  );
}

/** A value that becomes empty is dropped. */
function edit(headers: Headers, name: string, change: (value: string) => string): void {
  const values = (headers.get(name) ?? []).map(change).filter(Boolean);
  if (values.length > 0) headers.set(name, values);
  else headers.delete(name);
}
