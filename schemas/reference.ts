import { type Digest, isDigest } from "./digest.js";
import { ForkdError } from "./errors.js";

export const MAX_REPOSITORY_LENGTH = 255;

/** A snapshot or image on a registry: `[host/]owner/name[:version]`, `…@version` or `…@sha256:…`. */
export interface Reference {
  /** With its port, if any. Absent means the default hub. */
  host: string | undefined;
  repository: string;
  /** An OCI tag or a digest. */
  version: string | Digest;
}

const HOST = /^(\[[0-9a-f:.]+\]|[a-z0-9]([a-z0-9.-]*[a-z0-9])?)(:\d{1,5})?$/;
const PATH_PART = /^[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*$/;

/** A local tag with no version, in either of forkd 0.5's two grammars: its command line's, and its daemon's. */
export function isBareTag(text: string): boolean {
  return /^([A-Za-z0-9_][A-Za-z0-9._-]{0,63}|[A-Za-z0-9_-]{1,64})$/.test(text);
}

/** `name[:version]`. The store keeps a reference with its host, and so with a slash: the two never collide. */
export function isLocalTag(text: string): boolean {
  const [name = "", version = "latest", ...more] = text.split(":", 3);
  return isBareTag(name) && isVersionTag(version) && more.length === 0 && !isDigest(text);
}

/** The store's name for the local tag that was typed, if it is one. `small:latest` is `small`. */
export function localTagOf(typed: string): string | undefined {
  const text = typed.trim();
  return isLocalTag(text) ? text.replace(/:latest$/, "") : undefined;
}

/** Of a local tag, or of a reference as `formatReference` writes it. Checks nothing. */
export function splitVersion(text: string): { name: string; version: string | undefined } {
  const last = text.lastIndexOf("/") + 1;
  const at = text.slice(last).search(/[:@]/);
  if (at < 0) return { name: text, version: undefined };
  return { name: text.slice(0, last + at), version: text.slice(last + at + 1) };
}

export function isRepositoryName(text: string): boolean {
  return text.length <= MAX_REPOSITORY_LENGTH && text.split("/").every((part) => PATH_PART.test(part));
}

export function isVersionTag(text: string): boolean {
  return /^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$/.test(text);
}

/** Trims and checks a name for a local snapshot. */
export function parseLocalTag(typed: string): string {
  const tag = localTagOf(typed);
  if (tag !== undefined) return tag;
  throw new ForkdError("FORKD_BAD_REFERENCE", `${quote(typed)} is not a valid tag`, {
    hint: typed.includes("/")
      ? "A local tag has no owner or host. Those come with the push: `forkd push small:v1 team/small:v1`."
      : "A tag has 1 to 64 letters, digits, dots, dashes and underscores, and may have a version: py-numpy, or py-numpy:v1.",
  });
}

/** Hosts and repositories are folded to lower case, and a name with no owner is in `library/`. */
export function parseReference(given: string): Reference {
  const typed = fromBrowser(given);
  const refuse = (reason: string): ForkdError =>
    new ForkdError("FORKD_BAD_REFERENCE", `${quote(typed)} is not a valid reference: ${reason}`, {
      hint: "Write it as [host/]owner/name[:version], such as demo/py-pandas:latest.",
    });

  const [name = "", pinned, ...extra] = typed.trim().split("@");
  if (extra.length > 0) throw refuse("it has more than one @");
  const parts = name.split("/");
  const first = parts[0]?.toLowerCase() ?? "";
  const hasHost = parts.length > 1 && (/[.:]/.test(first) || first === "localhost");
  if (hasHost && !HOST.test(first)) throw refuse(`${quote(first)} is not a host`);

  const [path = "", tag, ...more] = parts
    .slice(hasHost ? 1 : 0)
    .join("/")
    .split(":");
  if (more.length > 0) throw refuse("it has more than one colon after the name");
  const repository = (hasHost || path.includes("/") ? path : `library/${path}`).toLowerCase();
  if (!isRepositoryName(repository)) {
    throw refuse(
      `a name has up to ${MAX_REPOSITORY_LENGTH} letters and digits, joined by single dots, dashes, underscores and slashes`,
    );
  }

  if (tag !== undefined && pinned !== undefined && !isDigest(pinned)) throw refuse("it has two versions");
  const version = pinned ?? tag ?? "latest";
  if (!isDigest(version) && !isVersionTag(version)) {
    throw refuse(`${quote(version)} is neither a version nor a sha256 digest`);
  }
  return { host: hasHost ? first : undefined, repository, version };
}

/** A hub's pages, its API and the Distribution API, each as a repository and what follows it. */
const PAGE_PATH =
  /^(?:r|api\/v1\/repositories)\/(.+?)(?:\/-(?:\/(?:snapshots|manifests|tags)\/([^/]+))?(?:\/.*)?)?$/;
const MANIFEST_PATH = /^v2\/(.+)\/manifests\/([^/]+)$/;

/** Turns an address copied from a browser into a reference. Its query and password, which may be secrets, go. */
function fromBrowser(typed: string): string {
  const text = typed.trim();
  const scheme = /^(https?|oci|docker):\/\//i.exec(text)?.[0] ?? "";
  if (!scheme && !text.includes("/-/")) return typed;
  const [authority = "", ...parts] = (text.slice(scheme.length).split(/[?#]/, 1)[0] ?? "").split("/");
  const path = parts.filter(Boolean).join("/").replace(/%3A/gi, ":").replace(/%40/g, "@");
  const isWeb = !/^(oci|docker)/i.test(scheme) && path.length < 1000;
  const [, name = path, version] = (isWeb && (PAGE_PATH.exec(path) ?? MANIFEST_PATH.exec(path))) || [];
  return `${authority.split("@").at(-1)}/${name}${version ? `@${version}` : ""}`;
}

export function formatReference({ host, repository, version }: Reference): string {
  return `${host ? `${host}/` : ""}${repository}${isDigest(version) ? "@" : ":"}${version}`;
}

function quote(text: string): string {
  return JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}…` : text);
}
