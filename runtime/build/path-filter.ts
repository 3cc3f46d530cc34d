import { posix } from "node:path";
import dockerignore from "@balena/dockerignore";
import type { Entry } from "../image/entry.js";
import { matcherOf } from "./glob.js";

/** The patterns of a .dockerignore. The last one that matches a path, or a folder above it, decides. */
export class PathFilter {
  readonly #matcher = dockerignore.default({ ignorecase: false });
  /** For each exception, a pattern for each name before its first `**`. */
  readonly #exceptions: RegExp[][] = [];

  constructor(patterns: string[]) {
    for (const line of patterns) {
      const names = posix.resolve("/", line.replace(/^!\s*/, "")).split("/").slice(1);
      const matchers = names.map(matcherOf);
      const deep = names.findIndex((name) => name.includes("**"));
      if (line.startsWith("!")) this.#exceptions.push(deep < 0 ? matchers : matchers.slice(0, deep));
    }
    this.#matcher.add(patterns.map(escaped));
  }

  /** `path` is relative, and empty for the top. */
  shows(path: string): boolean {
    return path === "" || !this.#matcher.ignores(path);
  }

  /** Whether a hidden folder has to be searched, since an exception may show something in it. */
  mayShowInside(folder: string): boolean {
    const names = folder.split("/");
    return this.#exceptions.some((matchers) => names.every((name, at) => matchers[at]?.test(name) ?? true));
  }

  /** Whether a walk has to visit it. */
  admits(path: string, isFolder: boolean): boolean {
    return this.shows(path) || (isFolder && this.mayShowInside(path));
  }

  /** Of a walk that visited what `admits` does: leaves out the hidden folders in which nothing showed. */
  async *withoutBareFolders(entries: AsyncIterable<Entry> | Iterable<Entry>): AsyncGenerator<Entry> {
    let waiting: Entry[] = [];
    for await (const entry of entries) {
      const path = entry.path.toString();
      waiting = [...waiting.filter((folder) => path.startsWith(`${folder.path}/`)), entry];
      if (this.shows(path.slice("./".length))) yield* waiting.splice(0);
    }
  }
}

/** The library would take these for parts of a regular expression, and so misread `c++` or `app/(admin)`. */
function escaped(pattern: string): string {
  return pattern.replace(/\\.|\[[^\]]*\]|([+()|{}^[])/gs, (whole, sign) => (sign ? `\\${sign}` : whole));
}
