import { splitVersion } from "./reference.js";

/** No tag or reference holds either character. */
export function isTagPattern(typed: string): boolean {
  return /[*?]/.test(typed);
}

/**
 * Whether a name in the store fits `name[:version]`, where `*` is any text and `?` any character. Name and version
 * match apart, so `*test` does not take all that ends in `:latest`, and no version stands for all of them.
 * What was fetched from `hubHost` also matches without that host.
 */
export function matchesTagPattern(stored: string, pattern: string, hubHost: string): boolean {
  const wanted = splitVersion(pattern.trim());
  const { name, version = "latest" } = splitVersion(stored);
  const names = name.startsWith(`${hubHost}/`) ? [name, name.slice(hubHost.length + 1)] : [name];
  return names.some((each) => fits(each, wanted.name)) && fits(version, wanted.version ?? "*");
}

/** Goes back only to the last star. A regular expression could take minutes for a pattern with many. */
function fits(text: string, pattern: string): boolean {
  let [at, next, star, starAt] = [0, 0, -1, 0];
  while (at < text.length) {
    if (pattern[next] === "*") [star, starAt] = [next++, at];
    else if (pattern[next] === "?" || pattern[next] === text[at]) [at, next] = [at + 1, next + 1];
    else if (star < 0) return false;
    else [at, next] = [++starAt, star + 1];
  }
  return /^\**$/.test(pattern.slice(next));
}
