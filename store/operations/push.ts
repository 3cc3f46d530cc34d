import type { RegistryOptions } from "../../registry/settings.js";
import type { PushRequest, TransferResult } from "../../schemas/daemon-api.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl, parseWebUrl, qualify } from "../../schemas/hub-url.js";
import { packTagOf } from "../../schemas/pack.js";
import {
  formatReference,
  isBareTag,
  localTagOf,
  parseReference,
  type Reference,
} from "../../schemas/reference.js";
import type { Encryption } from "../encrypt/keys.js";
import type { Store } from "../open-store.js";
import { screen } from "../scan/screen.js";
import type { Snapshot } from "../snapshot.js";
import type { ConfirmExposure } from "../transfer/exposure.js";
import { push } from "../transfer/index.js";
import { type WebClient, withWebClient } from "../transfer/web-client.js";
import { findTag, noSuchTag } from "./find-tag.js";

/** These two may ask the user, and so take the place of the request's `recipients` and `confirm_exposure`. */
interface Options extends RegistryOptions {
  encryption(): Promise<Encryption | undefined>;
  confirmExposure: ConfirmExposure;
}

/** To a hub or a registry, or as a pack to a URL that takes a PUT. */
export async function pushTyped(
  store: Store,
  request: PushRequest,
  options: Options,
): Promise<TransferResult> {
  const url = parseWebUrl(request.reference);
  if (!url) return pushToRegistry(store, request, options);
  return withWebClient({ signal: options.signal, onProgress: options.onProgress }, async (web) =>
    (await web.leadsToRegistry(url))
      ? pushToRegistry(store, request, options)
      : pushToUrl(store, { web, url }, request, options),
  );
}

async function pushToUrl(
  store: Store,
  to: { web: WebClient; url: URL },
  request: PushRequest,
  options: Options,
): Promise<TransferResult> {
  if (request.tag === undefined)
    throw misuse(
      "a push to a URL needs --tag, or the snapshot before the URL",
      "`forkd images` lists the tags.",
    );
  if (request.add_platform)
    throw misuse(
      "--add-platform is for a hub or a registry",
      "A pack holds one snapshot: give each platform a URL of its own.",
    );
  if (request.public)
    throw misuse("--public is for a hub", "Leave it out: the bucket decides who may read a pack.");
  const { pushPack } = await import("../transfer/push-pack.js");
  const { name, snapshot } = await findTag(store, request.tag, options.hub);
  const { description, base_image: baseImage, format } = request;
  const encryption = await options.encryption();
  if (!encryption)
    await screen(store, snapshot, to.url.host, { ...options, allowSecrets: request.allow_secrets });
  const packing = { ...options, description, baseImage, format, encryption, tag: packTagOf(name) };
  const { url, bytes } = await pushPack(store, snapshot, to, packing);
  return {
    tag: name,
    reference: url,
    digest: snapshot.digest,
    pack: true,
    transferred_bytes: bytes,
    reused_bytes: 0,
  };
}

async function pushToRegistry(store: Store, request: PushRequest, options: Options): Promise<TransferResult> {
  const { tag, description } = request;
  if (request.format !== undefined)
    throw misuse("--format is for a push to a URL", "Leave it out: a hub holds no packs.");
  if (request.base_image !== undefined)
    options.onProgress?.({
      kind: "notice",
      message: "A snapshot's recipe names its image, so --base-image is ignored.",
    });
  const target = qualify(parseReference(request.reference), parseHubUrl(options.hub));
  const { name, snapshot } = await (tag === undefined
    ? guessSource(store, target, options.hub)
    : findTag(store, tag, options.hub));
  const { uploadedBytes, reusedBytes, ...pushed } = await push(store, snapshot, request.reference, {
    ...options,
    description,
    addPlatform: request.add_platform,
    isPublic: request.public,
    allowSecrets: request.allow_secrets,
    encryption: await options.encryption(),
  });
  return { tag: tag ?? name, ...pushed, transferred_bytes: uploadedBytes, reused_bytes: reusedBytes };
}

/** Without --tag, two names could be meant. Pushing the wrong one would roll the hub back, so they must agree. */
async function guessSource(
  store: Store,
  target: Reference,
  hub: string | undefined,
): Promise<{ name: string; snapshot: Snapshot }> {
  const pulledName = formatReference(target);
  const bare = target.repository.split("/").at(-1) ?? "";
  const versioned = localTagOf(`${bare}:${target.version}`);
  const name = versioned && (await store.summarizeTag(versioned)) ? versioned : bare;
  const [local, pulled] = await Promise.all([
    isBareTag(bare) ? store.getTag(name) : undefined,
    store.getTag(pulledName),
  ]);
  const hint =
    "Say which snapshot to push: `forkd push SNAPSHOT REFERENCE`, or --tag. `forkd images` lists them.";
  if (local && pulled && local.digest !== pulled.digest)
    throw misuse(`the tags ${name} and ${pulledName} name different snapshots`, hint);
  if (local) return { name, snapshot: local };
  if (pulled) return { name: pulledName, snapshot: pulled };
  throw new ForkdError("FORKD_NO_SUCH_TAG", noSuchTag(store, versioned ?? bare, hub).message, { hint });
}

function misuse(message: string, hint: string): ForkdError {
  return new ForkdError("FORKD_USAGE", message, { hint });
}
