import { type Digest, isDigest } from "../../../schemas/digest.js";
import { ForkdError } from "../../../schemas/errors.js";

/** A container image's name, completed by Docker's rules. It has a tag, a digest or both. */
export interface ImageName {
  host: string;
  repository: string;
  tag: string | undefined;
  digest: Digest | undefined;
}

const DOCKER_HUB = "docker.io";
const HOST = /^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?$/;
const COMPONENT = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;

/** Whether the first part of a name is a registry, and not an account on Docker Hub. */
function isHost(part: string): boolean {
  return /[.:]/.test(part) || part.toLowerCase() === "localhost";
}

/** `python:3.12-slim` is `docker.io/library/python:3.12-slim`. */
export function parseImageName(typed: string): ImageName {
  const refuse = (reason: string) =>
    new ForkdError("FORKD_BAD_REFERENCE", `${JSON.stringify(typed)} is not an image name: ${reason}`, {
      hint: "Names look like python:3.12-slim or ghcr.io/owner/image:tag. Begin a path with ./ or /.",
    });
  const text = typed.trim().replace(/^(docker|https?):\/\//i, "");
  if (text.length > 512) throw refuse("it is too long");
  const [, path = "", tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(text) ?? [];
  const parts = path.toLowerCase().split("/");
  let host = parts.length > 1 && isHost(parts[0] as string) ? (parts.shift() as string) : DOCKER_HUB;

  if (host === "hub.docker.com" && (parts[0] === "_" || parts[0] === "r")) {
    // The address of an image's web page.
    parts.shift();
    host = DOCKER_HUB;
  }
  if (/^(index|registry-1)\.docker\.io$/.test(host)) host = DOCKER_HUB;
  if (host === DOCKER_HUB && parts.length === 1) parts.unshift("library");

  if (!HOST.test(host) || !URL.canParse(`https://${host}`)) throw refuse("its registry is not a valid host");
  if (parts.length === 0 || !parts.every((part) => COMPONENT.test(part))) {
    throw refuse("each part must be letters and digits, with only . _ or - between them");
  }
  if (tag !== undefined && !TAG.test(tag)) throw refuse("its tag is not valid");
  if (digest !== undefined && !isDigest(digest)) throw refuse("a digest is sha256: and 64 hex digits");
  return { host, repository: parts.join("/"), tag: tag ?? (digest ? undefined : "latest"), digest };
}

export function formatImageName({ host, repository, tag, digest }: ImageName): string {
  return `${host}/${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}
