import { existsSync } from "node:fs";
import { join } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { parseHubUrl, qualify } from "../../schemas/hub-url.js";
import { highestFirst, listSome } from "../../schemas/list-some.js";
import {
  formatReference,
  isBareTag,
  isLocalTag,
  isRepositoryName,
  localTagOf,
  parseReference,
  splitVersion,
} from "../../schemas/reference.js";
import type { Store } from "../open-store.js";
import type { Snapshot } from "../snapshot.js";

/** The names in the store that what a user typed may stand for, best first. */
export function* candidateNames(typed: string, hub: string | undefined): Generator<string> {
  const local = localTagOf(typed);
  if (local) yield local;
  // A name that is no local tag is fetched from library/, and kept under that reference.
  if (!local || mayBeOnHub(local)) yield formatReference(qualify(parseReference(typed), parseHubUrl(hub)));
}

/** A hub takes fewer names than the local store does. */
export function mayBeOnHub(tag: string): boolean {
  return isRepositoryName(splitVersion(tag).name.toLowerCase());
}

/** Looks in the local store only. */
export async function findTag(
  store: Store,
  typed: string,
  hub: string | undefined,
): Promise<{ name: string; snapshot: Snapshot }> {
  for (const name of candidateNames(typed, hub)) {
    const snapshot = await store.getTag(name);
    if (snapshot) return { name, snapshot };
  }
  throw noSuchTag(store, typed, hub);
}

export function noSuchTag(store: Store, typed: string, hub: string | undefined): ForkdError {
  const tag = typed.trim();
  const legacy = join(store.home, "snapshots", tag);
  const message = `there is no tag ${tag} in ${store.home}${otherVersions(store, tag, hub)}`;
  return new ForkdError("FORKD_NO_SUCH_TAG", message, {
    hint:
      isBareTag(tag) && existsSync(legacy)
        ? `forkd 0.5 has a snapshot of that name, which \`forkd import ${legacy} --tag ${tag}\` stores here.`
        : "List the tags with `forkd images`, or fetch this one with `forkd pull`.",
  });
}

/** For a message about a missing name: the versions of it that the store has, in brackets, or else nothing. */
export function otherVersions(store: Store, typed: string, hub: string | undefined): string {
  const nameOf = (tag: string): string => splitVersion(tag).name.toLowerCase();
  const names = [...candidateNames(typed, hub)].map(nameOf);
  const others = store.tagNames().filter((tag) => names.includes(nameOf(tag)));
  return others.length > 0 ? ` (only ${listSome(others.sort(highestFirst))})` : "";
}

/**
 * Asks the hub about a name that the store lacks. If it could have been a local tag, a failure says so too.
 * With no hub named and none running, such a name is most likely a typing mistake, so that is not retried.
 */
export async function tryHub<T>(
  store: Store,
  typed: string,
  hub: string | undefined,
  ask: (options: { failFast?: true }) => Promise<T>,
): Promise<T> {
  const tag = typed.trim();
  if (!isLocalTag(tag)) return ask({});
  if (!mayBeOnHub(tag)) throw noSuchTag(store, tag, hub);
  const isGuess = !hub?.trim();
  try {
    return await ask(isGuess ? { failFast: true } : {});
  } catch (cause) {
    if (!hasErrno(cause, "FORKD_NO_SUCH_TAG", "FORKD_HUB_UNREACHABLE", "FORKD_UNAUTHORIZED")) throw cause;
    const { code, message, hint } = cause as ForkdError;
    const isMissing = code === "FORKD_NO_SUCH_TAG" || (isGuess && code === "FORKD_HUB_UNREACHABLE");
    const both = `there is no local tag ${tag}${otherVersions(store, tag, hub)}, and ${message}`;
    throw new ForkdError(isMissing ? "FORKD_NO_SUCH_TAG" : code, both, {
      hint: isMissing ? "`forkd images` lists local tags, and `forkd search` those of the hub." : hint,
      cause,
    });
  }
}
