import pLimit from "p-limit";
import { ANY_NODE, NO_NODE } from "../records/record.js";
import { fromRow } from "../records/rows.js";
import { Requests } from "../sandboxes/requests.js";
import type { Sandbox } from "../sandboxes/sandbox.js";
import type { Sandboxes } from "../sandboxes/sandboxes.js";
import type { Membership } from "./membership.js";
import { restingNodeOf } from "./remove-node.js";

/**
 * A paused sandbox belongs to no node. The one that has work with it claims its record, which only one can, and
 * releases it afterwards if it is still paused. Meanwhile the others forward to that node. So all events of a
 * sandbox are taken in turn by one `Sandbox`, as in a daemon on its own.
 */
export class Claims {
  readonly #member: Membership;
  readonly #sandboxes: Sandboxes;
  readonly #inTurn = pLimit(1);
  readonly #requests = new WeakMap<Sandbox, Requests>();
  readonly #handOvers = new WeakMap<Sandbox, Promise<unknown>>();

  constructor(member: Membership, sandboxes: Sandboxes) {
    this.#member = member;
    this.#sandboxes = sandboxes;
  }

  /** Keeps the sandbox on this node while `work` runs. */
  use(sandbox: Sandbox, work: (sandbox: Sandbox) => Promise<unknown>): Promise<void> {
    return this.#hold(sandbox)(work);
  }

  /** As `use`, for a paused sandbox. Resolves to false, with nothing done, if another node came first. */
  async claim(id: string, work: (sandbox: Sandbox) => Promise<unknown>): Promise<boolean> {
    const member = this.#member;
    member.checkAvailable();
    const run = await this.#inTurn(async () => {
      const [node, present] = [member.id, this.#sandboxes.exactly(id)];
      if (present) return this.#hold(present);
      const row = await member.write((tx) =>
        tx
          .updateTable("sandboxes")
          .set({ node })
          .where("id", "=", id)
          .where("state", "=", "paused")
          .where("node", "in", [NO_NODE, ANY_NODE, node])
          .returningAll()
          .executeTakeFirst(),
      );
      if (!row || node !== member.id) return undefined;
      return this.#hold(this.#sandboxes.exactly(id) ?? this.#sandboxes.add(fromRow(row)));
    });
    await run?.(work);
    return run !== undefined;
  }

  /** Releases the paused sandboxes that no request is about, or with `force` all of them. Never rejects. */
  async releasePaused({ force = false, among = this.#sandboxes.all() } = {}): Promise<void> {
    const isFree = (sandbox: Sandbox): boolean =>
      sandbox.record.state === "paused" && (force || this.#requestsOf(sandbox).isIdle);
    if (!among.some(isFree)) return;
    await this.#inTurn(async () => {
      const node = this.#member.id;
      const freed = among.filter((sandbox) => isFree(sandbox) && this.#sandboxes.forget(sandbox));
      if (freed.length === 0) return;
      for (const sandbox of freed) sandbox.release(restingNodeOf(sandbox.record));
      await this.#member.write(async (tx) => {
        for (const { id, record } of freed) {
          await tx
            .updateTable("sandboxes")
            .set({ node: record.node })
            .where("id", "=", id)
            .where("node", "=", node)
            .where("state", "=", "paused")
            .execute();
        }
      }, node);
      // It fails only if this node was given up, which releases them too.
    }).catch(() => {});
  }

  /** Stores a running sandbox for another node to resume. Requests that come meanwhile wait, and then follow it. */
  handOver(sandbox: Sandbox): Promise<void> {
    const handOver = async (): Promise<void> => {
      await this.#requestsOf(sandbox).drain();
      await sandbox.handOver();
      await this.releasePaused({ force: true, among: this.#withSuccessor(sandbox) });
    };
    const done = handOver().finally(() => this.#handOvers.delete(sandbox));
    this.#handOvers.set(sandbox, Promise.allSettled([done]));
    return done;
  }

  /** Resolves when the sandbox has left, or stays after all. Undefined if it is not leaving. */
  leaving(sandbox: Sandbox): Promise<unknown> | undefined {
    return this.#handOvers.get(sandbox);
  }

  #hold(sandbox: Sandbox): (work: (sandbox: Sandbox) => Promise<unknown>) => Promise<void> {
    const end = this.#requestsOf(sandbox).begin();
    return async (work) => {
      try {
        await work(sandbox);
      } finally {
        end();
        // Before the answer, so that a paused sandbox does not depend on this node once its client knows.
        await this.releasePaused({ among: this.#withSuccessor(sandbox) });
      }
    };
  }

  #withSuccessor(sandbox: Sandbox): Sandbox[] {
    const { name, ending } = sandbox.record;
    const successor = ending && name !== null && this.#sandboxes.named(name);
    return [successor || sandbox];
  }

  #requestsOf(sandbox: Sandbox): Requests {
    const requests = this.#requests.get(sandbox) ?? new Requests();
    this.#requests.set(sandbox, requests);
    return requests;
  }
}
