import type { Engine } from "../../runtime/engine.js";
import { findSnapshot } from "../../runtime/find/find-snapshot.js";
import { type BranchOptions, type BranchResult, resultOf, tagExists } from "../../runtime/vm/branch.js";
import type { SnapshotInfo } from "../../schemas/daemon-api.js";
import type { Platform } from "../../schemas/platform.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { localTagOf } from "../../schemas/reference.js";
import type { Database } from "../../server/db/database.js";
import type { Tables } from "../records/tables.js";
import type { Launched } from "../sandboxes/launcher.js";
import type { HubSnapshots } from "./hub-snapshots.js";
import type { Membership } from "./membership.js";

export interface FleetBranch {
  /** Its reference in the hub. */
  snapshot: string;
  info: SnapshotInfo;
  platform: Platform;
}

interface Parts {
  db: Database<Tables>;
  member: Membership;
  engine: Engine;
  snapshots: HubSnapshots;
  hub: { hub: string | undefined; token: string | undefined };
}

/** A fleet's branches. The tag of one stands, on every node, for a snapshot in the fleet's repository. */
export class FleetBranches {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async find(typed: string): Promise<FleetBranch | undefined> {
    const { db, member } = this.#parts;
    const tag = localTagOf(typed);
    if (!tag) return undefined;
    const query = "select * from fleet_branches where tag = ?";
    const [row] = await member.read(() => db.readPrepared<Tables["fleet_branches"]>(query, [tag]));
    return row && fromRow(row);
  }

  /** `stored`, without this node's copies of the repository's snapshots, and then the branches. */
  async listWith(stored: SnapshotInfo[]): Promise<SnapshotInfo[]> {
    const { db, member, snapshots } = this.#parts;
    const rows = await member.read(() => db.read.selectFrom("fleet_branches").selectAll().execute());
    return [...stored.filter(({ tag }) => !snapshots.isCached(tag)), ...rows.map((row) => fromRow(row).info)];
  }

  /** Resolves to the store's name for the branch, which it fetches if need be; or to undefined for another tag. */
  async fetch(tag: string, options: WorkOptions = {}): Promise<string | undefined> {
    const { engine, snapshots, hub } = this.#parts;
    const branch = await this.find(tag);
    if (!branch) return undefined;
    await engine.withLease((lease) =>
      findSnapshot(engine.store, lease, branch.snapshot, { ...options, ...hub }),
    );
    return snapshots.storeNameOf(branch.snapshot);
  }

  /** Resolves once every node can fork it. */
  take(
    { vm, isEncrypted }: Launched,
    tag: string,
    options: BranchOptions,
    describe: (result: BranchResult) => SnapshotInfo,
  ): Promise<SnapshotInfo> {
    const { engine, member, snapshots } = this.#parts;
    member.checkAvailable();
    const node = member.id;
    return vm.capture(options, async (capture) => {
      const name = await snapshots.send(capture.snapshot, isEncrypted);
      try {
        await engine.store.setTag(snapshots.storeNameOf(name), capture.snapshot);
        const info = describe(resultOf(tag, capture));
        const row = { tag, snapshot: name, details: JSON.stringify({ info, platform: vm.platform }) };
        await member.write(async (tx) => {
          const old = await tx.selectFrom("fleet_branches").selectAll().where("tag", "=", tag).execute();
          if (!options.replace && old.some((each) => each.snapshot !== name)) throw tagExists(tag);
          await tx.deleteFrom("fleet_branches").where("tag", "=", tag).execute();
          await tx.insertInto("fleet_branches").values(row).execute();
        }, node);
        return info;
      } finally {
        snapshots.settle(name);
      }
    });
  }

  /** Resolves to whether there was such a branch. */
  async remove(typed: string): Promise<boolean> {
    const tag = (await this.find(typed))?.info.tag;
    if (!tag) return false;
    await this.#parts.member.write((tx) => tx.deleteFrom("fleet_branches").where("tag", "=", tag).execute());
    return true;
  }
}

function fromRow({ snapshot, details }: Tables["fleet_branches"]): FleetBranch {
  return { snapshot, ...JSON.parse(details) };
}
