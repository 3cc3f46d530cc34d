import type { RegistryOptions } from "../../registry/settings.js";
import { isBareTag, parseReference } from "../../schemas/reference.js";
import type { SnapshotDetail } from "../local/describe.js";
import type { Store } from "../open-store.js";
import type { RemoteDetail } from "../transfer/describe-remote.js";
import { candidateNames, noSuchTag, tryHub } from "./find-tag.js";

/** Asks the hub about a reference that was not fetched, and with `remote` about any. */
export async function describeTyped(
  store: Store,
  typed: string,
  options: RegistryOptions & { remote?: boolean | undefined; platform?: string | undefined },
): Promise<SnapshotDetail | RemoteDetail> {
  const { hub, remote } = options;
  const ask = async (more = {}): Promise<RemoteDetail> => {
    const { describeRemote } = await import("../transfer/describe-remote.js");
    return describeRemote(store, parseReference(typed), { ...options, ...more });
  };
  if (remote) return ask();
  for (const name of candidateNames(typed, hub)) if (await store.getTag(name)) return store.describe(name);
  if (isBareTag(typed.trim())) throw noSuchTag(store, typed, hub);
  return tryHub(store, typed, hub, ask);
}
