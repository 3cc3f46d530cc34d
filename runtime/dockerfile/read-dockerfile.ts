import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PathFilter } from "../build/path-filter.js";
import { checkAt } from "../build/position.js";
import { readSourceFile } from "../build/read-source-file.js";
import type { DockerfileBuild } from "./plan-dockerfile.js";
import { refuse } from "./refuse.js";

/** The Dockerfile that `typed` stands for, unless that is a recipe. In a folder, forkd.toml comes first. */
export function findDockerfile(typed: string): string | undefined {
  const stats = statSync(typed, { throwIfNoEntry: false });
  if (stats?.isDirectory()) {
    if (existsSync(join(typed, "forkd.toml"))) return undefined;
    return ["Dockerfile", "dockerfile", "Containerfile"]
      .map((name) => join(typed, name))
      .find((path) => existsSync(path));
  }
  // A pipe can be read only once, and stays a recipe.
  if (!stats?.isFile() || /\.toml$/i.test(typed)) return undefined;
  const isNamed = /(docker|container)file/i.test(basename(typed));
  const first = /^[ \t]*[^#\s].*/m.exec(readSourceFile(typed))?.[0] ?? "";
  return isNamed || /^\s*(from|arg)\s+[^=\s]/i.test(first) ? typed : undefined;
}

export function readDockerfile(
  path: string,
  context = dirname(path),
): Pick<DockerfileBuild, "text" | "name" | "context" | "ignore"> {
  if (!statSync(context, { throwIfNoEntry: false })?.isDirectory())
    throw refuse(`the context ${context} is not a folder`, "Check the path that --context has.");
  const list = [`${path}.dockerignore`, join(context, ".dockerignore")].find((each) => existsSync(each));
  const lines = list ? readSourceFile(list).split("\n") : [];
  const ignore = lines.flatMap((line, index) => {
    const patterns = line.startsWith("#") || line.trim() === "" ? [] : [line.trim()];
    checkAt(`${list}: line ${index + 1}`, () => new PathFilter(patterns));
    return patterns;
  });
  return { text: readSourceFile(path), name: path, context, ignore };
}
