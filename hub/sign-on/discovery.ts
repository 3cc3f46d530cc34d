import * as oidc from "openid-client";
import type { Connections } from "../../registry/http/connections.js";
import type { HttpError } from "../../server/errors.js";
import { hubError } from "../errors.js";
import { isSafeUrl, plainIssuer } from "./settings.js";

const MAX_ANSWER_BYTES = 1 << 20;
const METADATA_MS = 3_600_000;

interface ProviderRequest {
  method: string;
  headers: Headers | Record<string, string>;
  body?: unknown;
  signal?: AbortSignal | undefined;
}

/** `fetch` with the proxy and the authorities that the environment names, which Node's own ignores. */
export function fetchThrough(connections: Connections) {
  return async (address: string, { method, headers, body, signal }: ProviderRequest): Promise<Response> => {
    const url = new URL(address);
    if (!isSafeUrl(url))
      throw unavailable(url.origin, new Error("the provider names an address without TLS"));
    try {
      const reply = await connections.send({
        method: method === "POST" ? "POST" : "GET",
        url,
        headers: Object.fromEntries(new Headers(headers)),
        ...(body ? { body: Buffer.from(String(body)) } : {}),
        signal,
      });
      const bytes = await reply.bytes(MAX_ANSWER_BYTES);
      const type = reply.header("content-type") ?? "";
      return new Response(bytes.length > 0 ? bytes : null, {
        status: reply.status,
        headers: { "content-type": type },
      });
    } catch (error) {
      throw unavailable(url.origin, error);
    }
  };
}

/** Gives what `use` makes of an issuer's metadata. That is fetched on first use, so a provider's outage stops no start. */
export function discovered<T>(
  issuer: string,
  connections: Connections,
  use: (metadata: oidc.ServerMetadata) => T,
): () => Promise<T> {
  let known: { result: Promise<T>; until: number } | undefined;

  async function discover(): Promise<T> {
    // Given the metadata's own address, the library leaves comparing the issuer to us.
    const url = new URL(`${issuer}/.well-known/openid-configuration`);
    const options = { [oidc.customFetch]: fetchThrough(connections), execute: [oidc.allowInsecureRequests] };
    const metadata = (await oidc.discovery(url, "forkd", undefined, undefined, options)).serverMetadata();
    if (plainIssuer(metadata.issuer) !== issuer)
      throw new Error(`the provider calls itself ${metadata.issuer}`);
    return use(metadata);
  }

  return () => {
    if (known && known.until > Date.now()) return known.result;
    const result = discover().catch((error) => {
      known = undefined;
      throw unavailable(issuer, error);
    });
    known = { result, until: Date.now() + METADATA_MS };
    return result;
  };
}

export function unavailable(issuer: string, cause: unknown): HttpError {
  return hubError("UNAVAILABLE", `the hub got no usable answer from the identity provider ${issuer}`, {
    hint: "Try again. If it keeps failing, the hub's log has the cause.",
    cause,
  });
}
