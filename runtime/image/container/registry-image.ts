import { readFile, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Credential } from "../../../registry/auth/credential.js";
import type { Registry } from "../../../registry/registry.js";
import { withRegistry } from "../../../registry/with-registry.js";
import { type Digest, digestHex } from "../../../schemas/digest.js";
import { ForkdError } from "../../../schemas/errors.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { WorkOptions } from "../../../schemas/progress.js";
import { cacheFolder } from "../../host/cache-folder.js";
import { badImage } from "../entry.js";
import { cachedBlob, findBlob, sweepCache } from "./blob-cache.js";
import { type Content, fileContent } from "./content.js";
import { type Descriptor, type Image, manifestSchema, parseDocument } from "./documents.js";
import { formatImageName, type ImageName } from "./image-name.js";
import { resolveImage } from "./resolve-image.js";

const PARALLEL_DOWNLOADS = 4;

export interface PullOptions extends WorkOptions {
  /** Where layers are kept, by default `layers` in `FORKD_CACHE`. */
  layerCache?: string | undefined;
  /** Settings and logins are read from here, by default from the process. */
  env?: NodeJS.ProcessEnv | undefined;
  /** In place of the saved login for the image's registry. */
  imageLogin?: Credential | undefined;
  /** For a check: reads only the settings of an image in a registry, which is tried once. */
  skipsLayers?: boolean | undefined;
}

/** Runs `work` on an image while its layers download. `source` is its full name, with its digest. */
export async function withRegistryImage<T>(
  name: ImageName,
  options: PullOptions,
  work: (image: Image, source: string) => Promise<T>,
): Promise<T> {
  const { env = process.env, onProgress, skipsLayers = false, imageLogin } = options;
  const cache = options.layerCache ?? cacheFolder("layers", env);
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);

  const settings = { env, onProgress, signal, failFast: skipsLayers, credential: imageLogin };
  return withRegistry(name, settings, async (registry) => {
    const blob = async (descriptor: Descriptor, onBytes?: (done: number) => void) => {
      const download = (path: string) =>
        registry.downloadBlob(name.repository, descriptor, path, { onBytes });
      const content = await cachedBlob(cache, descriptor.digest, download, signal);
      if (content.size !== descriptor.size)
        throw badImage(`the size of the blob ${descriptor.digest} is listed wrongly`);
      return content;
    };
    const manifest = async ({ digest }: Descriptor) =>
      (await getManifest(registry, { ...name, digest }, cache)).manifest;
    const top = await getManifest(registry, name, cache);
    const { config, blobs } = await resolveImage(top.manifest, { manifest, blob });
    const source = formatImageName({ ...name, digest: top.digest });
    if (skipsLayers) return work({ config, layers: [] }, source);

    const distinct = [...new Map(blobs.map((layer) => [layer.digest, layer])).values()];
    await checkSpace(cache, distinct);
    const downloads = startDownloads(distinct, blob, { onProgress, signal });
    try {
      const layers = blobs.map(
        ({ digest }) =>
          () =>
            downloads.get(digest) as Promise<Content>,
      );
      return await work({ config, layers }, source);
    } finally {
      stop.abort();
      await Promise.allSettled(downloads.values());
      await sweepCache(cache);
    }
  });
}

async function getManifest(registry: Registry, name: ImageName, cache: string) {
  try {
    const { bytes, digest } = await cachedManifest(registry, name, cache);
    return { digest, manifest: parseDocument(manifestSchema, bytes, "the image's manifest") };
  } catch (cause) {
    if (!(cause instanceof ForkdError && cause.code === "FORKD_NO_SUCH_TAG")) throw cause;
    throw new ForkdError(cause.code, cause.message, {
      hint: "Check the name and tag. If the image is private, run `forkd login` or `docker login`. Begin a path with ./ or /.",
      cause,
    });
  }
}

/** Docker Hub counts each GET of a manifest against its rate limit, and no HEAD. */
async function cachedManifest(
  registry: Registry,
  { repository, tag, digest: pinned }: ImageName,
  cache: string,
): Promise<{ bytes: Uint8Array; digest: Digest }> {
  const digest = pinned ?? (await registry.resolveTag(repository, tag as string));
  if (digest && (await findBlob(cache, digest, undefined)))
    return { bytes: await readFile(join(cache, digestHex(digest))), digest };
  const fetched = await registry.getManifest(repository, pinned ?? (tag as string));
  // A cache that is full or read-only only costs the next run a request.
  await cachedBlob(cache, fetched.digest, (path) => writeFile(path, fetched.bytes), undefined).catch(
    () => {},
  );
  return fetched;
}

async function checkSpace(cache: string, layers: Descriptor[]): Promise<void> {
  const missing = layers.filter(({ digest }) => !fileContent(join(cache, digestHex(digest))));
  const needed = totalSize(missing);
  const { bavail, bsize } = await statfs(cache);
  if (needed <= bavail * bsize) return;
  throw new ForkdError(
    "FORKD_NO_SPACE",
    `the image's layers need ${formatBytes(needed)} in ${cache}, where ${formatBytes(bavail * bsize)} is free`,
    { hint: "Free some space, or set FORKD_CACHE to a folder on another disk." },
  );
}

function totalSize(layers: Descriptor[]): number {
  return layers.reduce((sum, { size }) => sum + size, 0);
}

/** Fetches a few layers at a time, lowest first, which is the order they are needed in. */
function startDownloads(
  layers: Descriptor[],
  fetch: (layer: Descriptor, onBytes: (done: number) => void) => Promise<Content>,
  { onProgress, signal }: WorkOptions,
): Map<Digest, Promise<Content>> {
  const total = totalSize(layers);
  let done = 0;
  const downloads: Promise<Content>[] = [];
  for (const layer of layers) {
    let counted = 0;
    const onBytes = (bytes: number) => {
      if (bytes === counted) return;
      done += bytes - counted;
      counted = bytes;
      onProgress?.({ kind: "bytes", label: "Fetching layers", done, total });
    };
    const download = Promise.resolve(downloads.at(-PARALLEL_DOWNLOADS)).then(async () => {
      signal?.throwIfAborted();
      const content = await fetch(layer, onBytes);
      onBytes(layer.size);
      return content;
    });
    // Its failure is reported when the layer's turn comes.
    download.catch(() => {});
    downloads.push(download);
  }
  return new Map(layers.map(({ digest }, index) => [digest, downloads[index] as Promise<Content>]));
}
