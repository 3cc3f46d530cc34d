import { randomBytes } from "node:crypto";
import { type Kysely, sql } from "kysely";
import pMap from "p-map";
import { callHub } from "../../registry/call-hub.js";
import { pushScope } from "../../registry/http/transport.js";
import type { Registry } from "../../registry/registry.js";
import { hasStatus } from "../../registry/registry-error.js";
import type { RegistryOptions } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { whoamiSchema } from "../../schemas/hub-api/accounts.js";
import { repositorySchema } from "../../schemas/hub-api/repositories.js";
import { parseHubUrl } from "../../schemas/hub-url.js";
import type { Database } from "../../server/db/database.js";
import type { Store } from "../../store/open-store.js";
import { readPolicy, ruleForRepository } from "../../store/sign/policy.js";
import type { Snapshot } from "../../store/snapshot.js";
import type { SandboxRecord } from "../records/record.js";
import type { Tables } from "../records/tables.js";
import type { States } from "../sandboxes/states.js";
import type { Membership } from "./membership.js";
import { upload } from "./upload.js";

const DESCRIPTION = "The paused sandboxes and the branches of a fleet of daemons. They manage it themselves.";
const PARALLEL_DELETES = 4;
const GARBAGE = sql<{ name: string }>`
  select name from hub_snapshots
  where not exists (select from nodes where id = writer)
    and not exists (select from sandboxes where snapshot = hub_snapshots.name)
    and not exists (select from fleet_branches where snapshot = hub_snapshots.name)
  limit 2000`;

interface Parts {
  db: Database<Tables>;
  member: Membership;
  store: Store;
  hub: RegistryOptions;
}

/**
 * The fleet's private repository in the hub. Snapshots go there by digest, with no tag, and the hub's retention
 * and collection leave such a manifest alone. Only `collect` removes one, once no record names it.
 */
export class HubSnapshots implements States {
  readonly fetching = { pull: "missing", fetch: "background" } as const;
  readonly repository: string;
  readonly #parts: Parts;
  readonly #settled = new Set<string>();

  private constructor(parts: Parts, repository: string) {
    this.#parts = parts;
    this.repository = repository;
  }

  /** The first daemon chooses the repository. Each checks now that it could store a sandbox there, and resume it. */
  static open(parts: Parts): Promise<HubSnapshots> {
    const open = async (registry: Registry): Promise<HubSnapshots> => {
      const { user } = await callHub(registry, { method: "GET", path: "whoami", answer: whoamiSchema });
      const repository = await chooseRepository(parts.db, `${user}/fleet-${randomBytes(6).toString("hex")}`);
      const [path, body] = [`repositories/${repository}`, { description: DESCRIPTION }];
      await callHub(registry, { method: "PATCH", path, body, answer: repositorySchema });
      if (ruleForRepository(await readPolicy(process.env), registry.host, repository)) {
        throw new ForkdError(
          "FORKD_UNTRUSTED",
          `the trust policy would refuse to resume from ${repository}`,
          {
            hint: `Run \`forkd trust add ${registry.host}/${repository} --allow-unsigned\`. A record names each snapshot there by its digest.`,
          },
        );
      }
      return new HubSnapshots(parts, repository);
    };
    return withRegistry(undefined, parts.hub, open).catch((cause) => {
      if (!hasStatus(cause, 401, 403, 404)) throw cause;
      throw new ForkdError("FORKD_DAEMON_CONFIG", `the fleet cannot use its hub: ${cause.message}`, {
        hint: "Name a forkd hub with --hub. Give each daemon a token of the same account, with the scope write, in FORKD_HUB_TOKEN.",
        cause,
      });
    });
  }

  /** What the store calls a snapshot of the repository once it has fetched it. */
  storeNameOf(name: string): string {
    return `${parseHubUrl(this.#parts.hub.hub).host}/${name}`;
  }

  isCached(storeName: string): boolean {
    return storeName.startsWith(this.storeNameOf(`${this.repository}@`));
  }

  put(_: SandboxRecord, snapshot: Snapshot, isEncrypted: boolean): Promise<string> {
    return this.send(snapshot, isEncrypted);
  }

  /** The caller holds the snapshot, and has to `settle` the name that it gets. */
  async send(snapshot: Snapshot, isEncrypted: boolean): Promise<string> {
    const { member, store, hub } = this.#parts;
    const { repository } = this;
    const row = { name: "", writer: member.id };
    // First, so that it is collected even if this node dies.
    const byDigest = async (digest: string): Promise<void> => {
      row.name = `${repository}@${digest}`;
      const insert = (tx: Kysely<Tables>): Promise<unknown> =>
        tx
          .insertInto("hub_snapshots")
          .values(row)
          .onConflict((old) => old.column("name").doUpdateSet(row))
          .execute();
      await member.write(insert, row.writer);
    };
    await withRegistry(undefined, hub, (registry) =>
      upload({ store, registry, repository, snapshot, isEncrypted, byDigest }),
    ).catch((error) => {
      if (row.name) this.settle(row.name);
      throw error;
    });
    return row.name;
  }

  settle(name: string): void {
    this.#settled.add(name);
  }

  async remove(): Promise<void> {}

  /** A guest that was resumed goes on fetching pages from it, so it stays until the next pause, or the end. */
  async tryRemove({ snapshot }: SandboxRecord): Promise<string | null> {
    return snapshot;
  }

  isWorthRetrying(error: unknown): boolean {
    const codes = ["FORKD_BUSY", "FORKD_HUB_UNREACHABLE", "FORKD_TRANSFER_FAILED", "FORKD_NO_SPACE"];
    return hasErrno(error, ...codes) || hasStatus(error, 429, 500, 502, 503, 504);
  }

  /** Lets go of what this node has sent, and drops its copies of what has gone. Resolves to whether there were any. */
  async tidy(): Promise<boolean> {
    const { db, member, store } = this.#parts;
    const settled = [...this.#settled].slice(0, 1000);
    if (settled.length > 0) {
      // The row may have gone, if this node was given up while it sent the snapshot.
      await member.write((tx) =>
        tx
          .insertInto("hub_snapshots")
          .values(settled.map((name) => ({ name, writer: "" })))
          .onConflict((old) => old.column("name").doUpdateSet({ writer: "" }))
          .execute(),
      );
      for (const name of settled) this.#settled.delete(name);
    }
    const cached = (await store.listTags()).map(({ tag }) => tag).filter((tag) => this.isCached(tag));
    if (cached.length === 0) return false;
    const names = cached.map((tag) => tag.slice(this.storeNameOf("").length));
    const rows = await db.read
      .selectFrom("hub_snapshots")
      .select("name")
      .where("name", "in", names)
      .execute();
    const kept = new Set(rows.map(({ name }) => this.storeNameOf(name)));
    for (const tag of cached) if (!kept.has(tag)) await store.removeTag(tag);
    return kept.size < cached.length;
  }

  /** Deletes from the hub what no record names, and none can come to name. Any node may, at any time. */
  async collect(): Promise<void> {
    const { db, member, hub } = this.#parts;
    const names = (await GARBAGE.execute(db.read)).rows.map(({ name }) => name);
    if (names.length === 0) return;
    await withRegistry(undefined, hub, ({ transport }) => {
      const remove = (name: string): Promise<unknown> => {
        const url = transport.url(`v2/${name.replace("@", "/manifests/")}`);
        return transport
          .call({ method: "DELETE", url, scopes: [pushScope(this.repository)] })
          .catch((error) => hasStatus(error, 404) || Promise.reject(error));
      };
      return pMap(names, remove, { concurrency: PARALLEL_DELETES });
    });
    await member.write((tx) => tx.deleteFrom("hub_snapshots").where("name", "in", names).execute());
  }
}

/** `proposed` has a random part, so that two fleets can share a hub and an account. */
function chooseRepository(db: Database<Tables>, proposed: string): Promise<string> {
  return db.write(async (tx) => {
    const row = await tx.selectFrom("fleet").select("repository").executeTakeFirst();
    if (row) return row.repository;
    const times = { clock: 0, ticked_at_ms: 0, collected_at: 0 };
    await tx
      .insertInto("fleet")
      .values({ repository: proposed, ...times })
      .execute();
    return proposed;
  });
}
