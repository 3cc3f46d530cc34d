import { posix } from "node:path";
import { ForkdError } from "../../schemas/errors.js";
import { ByteReader } from "../../store/archive/byte-reader.js";
import { decompress } from "../../store/archive/decompress.js";
import { readTar } from "../../store/archive/read-tar.js";
import { hasTarChecksum, TAR_BLOCK } from "../../store/archive/tar-header.js";
import { ROOT_USER } from "../agent/files.js";
import { isFolder } from "../bake/copy.js";
import type { Action } from "../bake/steps.js";
import { type Entry, IMAGE_ERRORS } from "../image/entry.js";
import { UnpackBudget } from "../image/limits.js";
import { changeMode } from "./change-mode.js";
import { type Item, topOf } from "./file-tree.js";
import type { AddStep } from "./plan.js";
import { digestOfItems, itemsOf, nameOf, type Supplies } from "./sources.js";
import { archiveOf, unpack } from "./unpack.js";

/** What a container gets from its runtime, and so a whole root file system must not replace. */
const GUESTS_OWN = /^\/(dev|proc|sys|lost\+found)(\/|$)|^\/etc\/(hosts|resolv\.conf)$/;

interface Part extends Item {
  isFolder: boolean;
}

export async function addAction(step: AddStep, supplies: Supplies): Promise<Action> {
  const { sources, destination, owner, mode, unpacks, defaults, folders } = step;
  const items: Item[] = [];
  const parts: Part[] = [];
  for (const source of sources) {
    for (const item of await itemsOf(source, supplies)) {
      items.push(item);
      parts.push(await partOf(item, unpacks === true && source.kind === "files"));
    }
  }
  const digest = await digestOfItems(items, [mode, unpacks]);
  return {
    record: {
      kind: "copy",
      source: sources.map(nameOf).join(" "),
      destination,
      digest,
      owner,
      defaults,
      folders,
    },
    async perform(program) {
      if (parts.length === 0) return;
      const isInto =
        parts.length > 1 ||
        parts[0]?.isFolder ||
        (await isFolder(await program.vm.files(ROOT_USER), destination));
      if (isInto) await program.call(["folder", destination, owner ?? ""]);
      const entries = async function* (): AsyncGenerator<Entry> {
        for (const part of parts)
          yield* placed(part, isInto && !part.isFolder ? `${destination}/${part.name}` : destination, mode);
      };
      await unpack(program, "/", owner ?? "", archiveOf(entries()));
    },
  };
}

/** A folder gives only its contents, and leaves its destination as it is. */
async function* placed(part: Part, destination: string, mode: AddStep["mode"]): AsyncGenerator<Entry> {
  const top = Buffer.from(destination).toString("latin1");
  const inside = (path: Buffer): string => posix.resolve("/", path.toString("latin1"));
  const moved = (path: Buffer): Buffer => Buffer.from(posix.resolve(top + inside(path)), "latin1");
  for await (const entry of part.entries()) {
    const path = moved(entry.path);
    if (part.isFolder && (inside(entry.path) === "/" || GUESTS_OWN.test(path.toString("latin1")))) continue;
    const changes = { path, mode: typeof mode === "string" ? changeMode(entry, mode) : (mode ?? entry.mode) };
    yield entry.type === "hardlink"
      ? { ...entry, ...changes, target: moved(entry.target) }
      : { ...entry, ...changes };
  }
}

/** With `unpacks`, a tar stands for the folder of its members. */
export async function partOf(item: Item, unpacks: boolean): Promise<Part> {
  const top = await topOf(item);
  if (top?.type !== "file" || !unpacks || !(await isTar(item)))
    return { ...item, isFolder: top?.type === "directory" };
  const entries = (): AsyncIterable<Entry> => {
    const budget = new UnpackBudget(top.size);
    return readTar(unpacked(item), {
      label: item.name,
      errors: IMAGE_ERRORS,
      overhead: budget,
      content: budget,
    });
  };
  return { name: item.name, entries, isFolder: true };
}

/** As Docker does, by content. */
async function isTar(item: Item): Promise<boolean> {
  const magic = (await firstBytes(contentOf(item))).toString("hex");
  if (/^425a683.3141/.test(magic) && /\.(tar\.bz2|tbz2?)$/i.test(item.name)) {
    throw new ForkdError("FORKD_BAD_INPUT", `${item.name} is compressed with bzip2, which is not supported`, {
      hint: "Compress it with gzip, zstd or xz. Or COPY it, and unpack it with RUN.",
    });
  }
  try {
    return hasTarChecksum(await firstBytes(unpacked(item)));
  } catch (error) {
    if (error instanceof ForkdError && error.code === "FORKD_BAD_IMAGE") return false;
    throw error;
  }
}

async function firstBytes(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const reader = new ByteReader(chunks);
  return reader.read(TAR_BLOCK).finally(() => reader.close());
}

function unpacked(item: Item): AsyncIterable<Buffer> {
  return decompress(contentOf(item), { label: item.name, errors: IMAGE_ERRORS });
}

async function* contentOf(item: Item): AsyncGenerator<Buffer> {
  const top = await topOf(item);
  if (top?.type === "file") for await (const { data } of top.content) yield data;
}
