/** `sha256:` and 64 lowercase hex digits. Names a blob, a manifest or a link. */
export type Digest = `sha256:${string}`;

export function isDigest(text: unknown): text is Digest {
  return typeof text === "string" && /^sha256:[0-9a-f]{64}$/.test(text);
}

export function digestHex(digest: Digest): string {
  return digest.slice("sha256:".length);
}

/** The first 12 hex digits, for people to read. */
export function shortDigest(digest: Digest): string {
  return digestHex(digest).slice(0, 12);
}
