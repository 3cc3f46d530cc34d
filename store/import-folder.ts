import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { ForkdError, hasErrno } from "../schemas/errors.js";
import { withHolder } from "./holds.js";
import type { Layout } from "./layout.js";
import { checkTagName, setTag } from "./tags.js";
import type { FileSource, ImportOptions, Snapshot } from "./types.js";
import { addLink } from "./write/add-link.js";

const HINT = "Give a folder that holds a machine's files, such as memory.bin, rootfs.ext4 and vmstate.";

export async function importFolder(
  layout: Layout,
  folder: string,
  options: ImportOptions,
): Promise<Snapshot> {
  checkTagName(options.tag);
  const files = Object.fromEntries(listFiles(folder));
  return withHolder(layout, async (holder) => {
    const snapshot = await addLink(
      holder,
      { parent: options.parent, files, recipe: [{ kind: "import" }], platform: undefined },
      options,
    );
    await setTag(layout, options.tag, snapshot, options);
    return snapshot;
  });
}

function listFiles(folder: string): [string, FileSource][] {
  let names: string[];
  try {
    names = readdirSync(folder);
  } catch (error) {
    if (!hasErrno(error, "ENOENT", "ENOTDIR")) throw error;
    const fault = hasErrno(error, "ENOENT") ? "does not exist" : "is not a folder";
    throw new ForkdError("FORKD_BAD_INPUT", `${folder} ${fault}`, { hint: HINT });
  }
  if (names.length === 0) throw new ForkdError("FORKD_BAD_INPUT", `${folder} is empty`, { hint: HINT });
  return names.map((name) => {
    const path = join(folder, name);
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) return [name, { kind: "full", path }];
    // Skipping it would lose it without a word.
    throw new ForkdError("FORKD_BAD_INPUT", `${path} is not a regular file, nor a link to one`, {
      hint: `A snapshot holds no folders, sockets or devices. ${HINT}`,
    });
  });
}
