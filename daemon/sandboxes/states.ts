import type { Logger } from "pino";
import type { PrepareOptions } from "../../runtime/engine.js";
import type { Store } from "../../store/open-store.js";
import type { Snapshot } from "../../store/snapshot.js";
import { type SandboxRecord, stateTagOf } from "../records/record.js";

/** Where the snapshots of paused sandboxes are kept: in the store, or for a fleet in the hub. */
export interface States {
  /** How a resume gets one. */
  readonly fetching: Pick<PrepareOptions, "pull" | "fetch">;
  /** Resolves, once it is durable, to the name that resumes it. */
  put(record: SandboxRecord, snapshot: Snapshot, isEncrypted: boolean): Promise<string>;
  /** Says that the record now names what `put` gave, or never will. */
  settle(name: string): void;
  remove(name: string): Promise<unknown>;
  /** For one that runs, or has ended. Resolves to the name if it stays, so that the record goes on naming it. */
  tryRemove(record: SandboxRecord): Promise<string | null>;
  /** Whether a resume that nobody asked for, and that failed so, is tried again. */
  isWorthRetrying(error: unknown): boolean;
}

/** Each under a tag of its own. */
export function statesInStore(store: Store, log: Logger, noteGarbage: () => void): States {
  return {
    fetching: { pull: "never" },
    async put(record, snapshot) {
      await store.setTag(stateTagOf(record), snapshot, { replace: true });
      return stateTagOf(record);
    },
    settle() {},
    remove: (tag) => store.removeTag(tag),
    async tryRemove(record) {
      const tag = stateTagOf(record);
      await store.removeTag(tag).catch((err) => log.error({ err, tag }, "cannot remove a tag"));
      noteGarbage();
      return (await store.getTag(tag).catch(() => true)) ? tag : null;
    },
    isWorthRetrying: () => false,
  };
}
