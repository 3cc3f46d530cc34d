import { digestHex } from "../../../schemas/digest.js";
import { ForkdError } from "../../../schemas/errors.js";
import { badImage } from "../entry.js";
import { type Content, digestOf } from "./content.js";
import {
  checkDocumentSize,
  checkLayerCount,
  type Descriptor,
  dockerSaveSchema,
  type Image,
  type Manifest,
  manifestSchema,
  readDocument,
} from "./documents.js";
import { formatImageName, parseImageName } from "./image-name.js";
import { readConfig, resolveImage } from "./resolve-image.js";

/** A directory, or an archive that has been unpacked. */
export interface Folder {
  /** Whether it has a folder that a root file system has, and no layout does. */
  isRoot: boolean;
  file(path: string): Content | undefined;
}

/** The container image in `folder`, or undefined if that is neither an OCI layout nor from `docker save`. */
export async function openLocalImage(
  folder: Folder,
  select: string | undefined,
  signal: AbortSignal | undefined,
): Promise<Image | undefined> {
  if (folder.isRoot) return undefined;
  const saved = folder.file("manifest.json");
  if (folder.file("oci-layout")) {
    const index = await readDocument(manifestSchema, member(folder, "index.json"), "index.json");
    // Docker 25 leaves an untagged image out of its index.
    if (index.manifests?.length || !saved) return openLayout(folder, index.manifests ?? [], select, signal);
  }
  if (!saved) return undefined;
  const images = await readDocument(dockerSaveSchema, saved, "manifest.json");
  const [image] = choose(
    images,
    ({ RepoTags }) => RepoTags ?? [],
    ({ Config }) => Config,
    select,
  );
  if (!image) throw badImage("manifest.json lists no image");
  const paths = image.Layers ?? [];
  checkLayerCount(paths.length);
  const config = await readConfig(member(folder, image.Config), paths.length);
  return { config, layers: paths.map((path) => async () => member(folder, path)) };
}

function member(folder: Folder, path: string): Content {
  const content = path.split("/").includes("..") ? undefined : folder.file(path);
  if (content) return content;
  throw badImage(`the image lacks its file ${JSON.stringify(path.slice(0, 200))}`);
}

function openLayout(
  folder: Folder,
  entries: Descriptor[],
  select: string | undefined,
  signal: AbortSignal | undefined,
): Promise<Image> {
  const blob = async ({ digest, size }: Descriptor): Promise<Content> => {
    const content = member(folder, `blobs/sha256/${digestHex(digest)}`);
    if (content.size === size && (await digestOf(content, signal)) === digest) return content;
    throw badImage(`the image's blob ${digest} does not match its digest`);
  };
  const manifest = async (descriptor: Descriptor): Promise<Manifest> => {
    checkDocumentSize(descriptor.size, "the image's manifest");
    return readDocument(manifestSchema, await blob(descriptor), "the image's manifest");
  };
  const namesOf = ({ annotations }: Descriptor) =>
    ["io.containerd.image.name", "org.opencontainers.image.ref.name"].flatMap(
      (key) => annotations?.[key] ?? [],
    );
  // Entries for different platforms under one name, or under none, are one image.
  const isMultiPlatform = new Set(entries.map(({ platform }) => JSON.stringify(platform))).size > 1;
  const identity = (entry: Descriptor) =>
    isMultiPlatform && entry.platform ? namesOf(entry).join() : entry.digest;
  const byDigest = entries.filter(({ digest }) => digest === select);
  const manifests = byDigest.length > 0 ? byDigest : choose(entries, namesOf, identity, select);
  return resolveImage({ manifests }, { blob, manifest });
}

/** The entries that `select` names. They have to be one image. */
function choose<T>(
  entries: T[],
  namesOf: (entry: T) => string[],
  identity: (entry: T) => string,
  select: string | undefined,
): T[] {
  const chosen = entries.filter(
    (entry) => select === undefined || namesOf(entry).some((name) => matches(name, select)),
  );
  const isOne = new Set(chosen.map(identity)).size === 1;
  if (isOne || entries.length === 0) return chosen;
  const names = entries
    .map((entry) => namesOf(entry)[0] ?? identity(entry))
    .slice(0, 12)
    .join(", ");
  const problem = chosen.length === 0 ? `no image named ${JSON.stringify(select)}` : "several images";
  throw new ForkdError("FORKD_BAD_INPUT", `the source holds ${problem}. It has: ${names.slice(0, 1000)}`, {
    hint: "Choose one by adding its name to the path, as in ./images.tar:python:3.12-slim.",
  });
}

function matches(name: string, select: string): boolean {
  if (name === select || name.endsWith(`:${select}`)) return true;
  try {
    return formatImageName(parseImageName(name)) === formatImageName(parseImageName(select));
  } catch {
    return false;
  }
}
