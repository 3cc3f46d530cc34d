import type { RegistryOptions } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { isEncryptedManifest } from "../../schemas/encrypted.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl, qualify, storeName } from "../../schemas/hub-url.js";
import { parseManifest } from "../../schemas/manifest.js";
import type { Platform } from "../../schemas/platform.js";
import { readPlatformIndex } from "../../schemas/platform-index.js";
import {
  formatReference,
  isLocalTag,
  localTagOf,
  parseReference,
  type Reference,
} from "../../schemas/reference.js";
import type { SandboxRecord } from "../records/record.js";
import { findSource } from "../users/find-source.js";
import type { User } from "../users/user.js";
import type { FleetBranches } from "./branches.js";
import type { HubSnapshots } from "./hub-snapshots.js";
import type { Need } from "./placement.js";

/** A spawn that a crowded node could take waits no longer for the hub. */
const HUB_TIMEOUT_MS = 3000;

/** Works out what a spawn or a resume asks of a node. A name that is wrong is left for that node to refuse. */
export class Needs {
  readonly #hub: RegistryOptions;
  readonly #branches: FleetBranches;
  readonly #snapshots: HubSnapshots;

  constructor(hub: RegistryOptions, branches: FleetBranches, snapshots: HubSnapshots) {
    this.#hub = hub;
    this.#branches = branches;
    this.#snapshots = snapshots;
  }

  /** Any one of `names` will do. */
  async ofSpawn(names: string[], { n = 1, mayFetch = true } = {}): Promise<Need> {
    const [name = ""] = names;
    const branch = await this.#branches.find(name);
    if (branch) {
      const tags = [this.#snapshots.storeNameOf(branch.snapshot)];
      return { n, tags, platform: branch.platform, askHub: async () => [branch.platform] };
    }
    const references = names.flatMap((each) => this.#referenceOf(each) ?? []);
    const askHub = async (): Promise<Platform[] | undefined> => {
      if (!mayFetch) return undefined;
      // Other registries are not asked: the node that fetches does that, once it has checked who may.
      for (const reference of references.filter(({ host }) => host === parseHubUrl(this.#hub.hub).host)) {
        const platforms = await this.#platformsOf(reference).catch(() => undefined);
        if (platforms) return platforms;
      }
      // A user's sandbox may come from what the daemon cannot read.
      return isLocalTag(name) ? undefined : [];
    };
    return {
      n,
      tags: [...names.flatMap((each) => localTagOf(each) ?? []), ...references.map(formatReference)],
      askHub,
    };
  }

  /** Goes by what the hub shows this user, and by none of the operator's tags. Undefined if it shows none. */
  async ofUser(caller: User, names: string[], n: number): Promise<Need | undefined> {
    for (const name of names) {
      const source = await findSource(caller, name, { hub: this.#hub.hub }).catch(() => undefined);
      if (!source) continue;
      const tags = [storeName(source.reference, parseHubUrl(this.#hub.hub))];
      return { n, tags, askHub: async () => source.platforms };
    }
    return undefined;
  }

  async ofResume({ snapshot, snapshot_tag, workspace, vm }: SandboxRecord): Promise<Need> {
    const source = await this.ofSpawn([workspace?.source_snapshot_tag ?? snapshot_tag]);
    return snapshot ? { ...source, platform: vm?.platform } : source;
  }

  #referenceOf(name: string): Reference | undefined {
    try {
      return qualify(parseReference(name), parseHubUrl(this.#hub.hub));
    } catch (error) {
      if (error instanceof ForkdError) return undefined;
      throw error;
    }
  }

  #platformsOf({ repository, version }: Reference): Promise<Platform[]> {
    const env = { ...process.env, FORKD_RETRIES: "0" };
    const options = { ...this.#hub, env, failFast: true, signal: AbortSignal.timeout(HUB_TIMEOUT_MS) };
    return withRegistry(undefined, options, async (registry) => {
      const top = await registry.getManifest(repository, version);
      const entries = readPlatformIndex(top.bytes)?.map(({ digest }) =>
        registry.getManifest(repository, digest),
      );
      const manifests = entries ? await Promise.all(entries) : [top];
      if (manifests.some(({ bytes }) => isEncryptedManifest(bytes))) return [];
      return manifests.flatMap(({ bytes }) => parseManifest(bytes).platform ?? []);
    });
  }
}
