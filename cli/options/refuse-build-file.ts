import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { ForkdError } from "../../schemas/errors.js";

const MAX_BUILD_FILE_BYTES = 1 << 20;
/** A root file system or an image layout has one of these, whatever else lies in it. */
const IMAGE_SIGNS = ["etc", "usr", "bin/sh", "oci-layout", "manifest.json"];

/** For a command that takes an image, and was given what `forkd build` takes. */
export async function refuseBuildFile(path: string): Promise<void> {
  const what = await buildFileKind(path);
  if (!what) return;
  throw new ForkdError("FORKD_BAD_INPUT", `${path} ${what}, and is not an image`, {
    hint: `Bake it with \`forkd build ${path} --tag NAME\`.`,
  });
}

async function buildFileKind(path: string): Promise<string | undefined> {
  if (!existsSync(path)) return undefined;
  const stats = statSync(path);
  const { findDockerfile } = await import("../../runtime/dockerfile/read-dockerfile.js");
  if (stats.isDirectory()) {
    if (IMAGE_SIGNS.some((name) => existsSync(join(path, name)))) return undefined;
    return existsSync(join(path, "forkd.toml"))
      ? "holds a recipe"
      : findDockerfile(path) && "holds a Dockerfile";
  }
  if (stats.size > MAX_BUILD_FILE_BYTES) return undefined;
  if (/\.toml$/i.test(path)) return "is a recipe";
  try {
    return findDockerfile(path) && "is a Dockerfile";
  } catch (error) {
    // It is not text, as a small archive is not.
    if (error instanceof ForkdError) return undefined;
    throw error;
  }
}
