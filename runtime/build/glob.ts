import { ForkdError } from "../../schemas/errors.js";

const WILDCARD = /(?<!\\)[*?[]/;

export function hasWildcard(pattern: string): boolean {
  return WILDCARD.test(pattern);
}

/** The source of a regular expression for a shell's pattern. */
export function globSource(glob: string, any = ".*"): string {
  const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return glob.replace(
    /\\(.)|\[([!^]?)(\]?[^\]]*)\]|\*+|./gsu,
    (whole, escaped?: string, not?: string, set?: string) => {
      if (set !== undefined)
        return `[${not ? "^" : ""}${set.replace(/\\?([[\]])|\\/g, (_, bracket) => `\\${bracket ?? "\\"}`)}]`;
      if (whole.startsWith("*")) return any;
      return whole === "?" ? "." : literal(escaped ?? whole);
    },
  );
}

export function patternOf(source: string, glob: string, flags = ""): RegExp {
  try {
    return new RegExp(source, `su${flags}`);
  } catch {
    throw new ForkdError("FORKD_BAD_INPUT", `${JSON.stringify(glob)} is not a valid pattern`, {
      hint: "Check its brackets, or write [[] for a bracket itself.",
    });
  }
}

export function matcherOf(glob: string): RegExp {
  return patternOf(`^${globSource(glob)}$`, glob);
}
