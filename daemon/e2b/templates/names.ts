// How E2B's names of templates become tags of the store.

import { type ErrorCode, ForkdError } from "../../../schemas/errors.js";
import { isBareTag } from "../../../schemas/reference.js";
import { isStateTag } from "../../../schemas/state-tags.js";
import { HttpError } from "../../../server/errors.js";
import { packagePath } from "../../../store/package-root.js";

/** Keeps E2B's versions, where `default` is the plain name, apart from the store's, where `latest` is. */
const SEPARATOR = "__";
/** Ends the tag under which the builder keeps the steps of a build that has not succeeded. */
const UNFINISHED = ".partial";
export const DEFAULT_VERSION = "default";
/** A hub does not tell a stranger whether a repository is missing or private. */
const NOT_THERE: ErrorCode[] = ["FORKD_NO_SUCH_TAG", "FORKD_UNAUTHORIZED"];

/** What the clients ask for when they are given no template, and the snapshots that may stand for it. */
const DEFAULT_TEMPLATES = new Map([
  ["base", ["base", "py-base"]],
  ["code-interpreter-v1", ["code-interpreter-v1", "py-pandas", "base", "py-base"]],
]);

export function splitName(typed: string): { name: string; version: string | undefined } {
  const [, name = typed, version] = /^([^:]*):([^:/]*)$/.exec(typed) ?? [];
  return { name, version };
}

function join(name: string, version = DEFAULT_VERSION): string {
  return version === DEFAULT_VERSION ? name : `${name}${SEPARATOR}${version}`;
}

/** The tag that a build, or `assign_tags`, writes. */
export function tagOf(name: string, version?: string): string {
  const tag = join(name, version);
  if (isBareTag(tag) && version !== "" && !isStateTag(tag) && !tag.endsWith(UNFINISHED)) return tag;
  throw new HttpError(
    400,
    `${JSON.stringify(tag)} cannot name a template. With its tag, a name has up to 62 letters, digits, dots, dashes and underscores`,
  );
}

/** The version that a tag of the store is of a template, if any. */
export function versionOf(tag: string, name: string): string | undefined {
  if (tag === name) return DEFAULT_VERSION;
  if (tag.endsWith(UNFINISHED)) return undefined;
  return tag.startsWith(name + SEPARATOR) ? tag.slice(name.length + SEPARATOR.length) : undefined;
}

/** Whether a tag of the store holds the steps of a template's build that has not succeeded. */
export function isUnfinishedOf(tag: string, name: string): boolean {
  return tag.endsWith(UNFINISHED) && versionOf(tag.slice(0, -UNFINISHED.length), name) !== undefined;
}

/** The names in a store that may stand for a template. */
export function templateNamesOf(typed: string): string[] {
  const { name, version } = splitName(typed.trim());
  const tag = join(name, version);
  return DEFAULT_TEMPLATES.get(tag) ?? [...new Set([tag, typed.trim()])];
}

/**
 * Resolves to what `use` makes of the first snapshot that may stand for a template: one of the store, and then
 * one of the hub.
 */
export async function withTemplate<T>(
  typed: string,
  use: (name: string, pull: "never" | "missing") => Promise<T>,
): Promise<T> {
  const { name, version } = splitName(typed);
  const names = DEFAULT_TEMPLATES.get(join(name, version)) ?? [version === DEFAULT_VERSION ? name : typed];
  const local =
    names.length > 1 ? names : [join(name, version)].filter((tag) => tag !== typed && isBareTag(tag));
  const tries = [
    ...local.map((each) => [each, "never"] as const),
    ...names.map((each) => [each, "missing"] as const),
  ];
  let reason = "";
  for (const [each, pull] of tries) {
    try {
      return await use(each, pull);
    } catch (error) {
      // `name:version` is E2B's own form, and so no sign that there is a hub.
      const isOwnForm = version !== undefined && !name.includes("/");
      const missing = isOwnForm ? [...NOT_THERE, "FORKD_HUB_UNREACHABLE"] : NOT_THERE;
      if (!(error instanceof ForkdError && missing.includes(error.code))) throw error;
      reason = error.message;
    }
  }
  throw names.length > 1 ? noDefault(name, names) : notFound(typed, reason);
}

export function notFound(typed: string, reason: string): HttpError {
  const { name, version } = splitName(typed);
  const tag = join(name, version);
  const hint = isBareTag(tag)
    ? `Make it with \`forkd build DIR --tag ${tag}\``
    : `Make it with \`forkd build DIR --tag NAME\` and \`forkd push --tag NAME ${typed}\`. A private one needs the daemon's hub token`;
  return new HttpError(404, `template '${typed}' not found: ${reason}. ${hint}`);
}

function noDefault(name: string, names: string[]): HttpError {
  const reason = `neither the store nor the hub has any of ${names.join(", ")}`;
  const command = `forkd build ${packagePath("recipes", `${name}.toml`)}`;
  return new HttpError(404, `template '${name}' not found: ${reason}. Make it with \`${command}\``);
}
