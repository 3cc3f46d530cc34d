import { LRUCache } from "lru-cache";
import { ForkdError } from "../../schemas/errors.js";
import type { Context } from "../context.js";
import { ID_PREFIX, type SandboxRecord } from "../records/record.js";
import { type SandboxView, viewOf } from "./describe.js";
import { ambiguous, noSuchSandbox, wrongState } from "./errors.js";
import { Sandbox } from "./sandbox.js";

/** For so many ended sandboxes any request says why they ended. `recall` also finds older ones. */
const CACHED_ENDINGS = 256;

/** Holds this node's live sandboxes, and finds the one that a client means. */
export class Directory {
  readonly #context: Context;
  readonly #byId = new Map<string, Sandbox>();
  readonly #byName = new Map<string, Sandbox>();
  readonly #endings = new LRUCache<string, SandboxRecord>({ max: CACHED_ENDINGS });

  constructor(context: Context) {
    this.#context = context;
  }

  /** In any state, oldest first. */
  all(): Sandbox[] {
    return [...this.#byId.values()];
  }

  /** Those that the API shows. */
  list(): Sandbox[] {
    return this.all().filter(isShown);
  }

  /** As `list`, but of every node. */
  async survey(owner?: string): Promise<SandboxView[]> {
    return (await this.surveyAll(owner)).filter(isShown);
  }

  /** As `all`, but of every node. */
  async surveyAll(owner?: string): Promise<SandboxView[]> {
    const { records, limits } = this.#context;
    if (!records.isShared) return this.all().filter(({ record }) => (owner ?? record.owner) === record.owner);
    return (await records.listEverywhere(owner)).map((record) => {
      const own = this.#byId.get(record.id);
      return own?.isRunning ? own : viewOf(record, limits);
    });
  }

  /** The records that `typed` may mean, of any node. */
  async lookUp(typed: string): Promise<SandboxRecord[]> {
    const { records } = this.#context;
    const exact = this.exactly(typed);
    if (exact) return [exact.record];
    return records.isShared ? records.find(typed) : this.match(typed).map(({ record }) => record);
  }

  /** By its whole id or its name, in any state. */
  exactly(typed: string): Sandbox | undefined {
    return this.#byId.get(typed) ?? this.named(typed);
  }

  /** In any state. */
  named(name: string): Sandbox | undefined {
    return this.#byName.get(name);
  }

  /** Those that `typed` may mean: it is an id, a name, or the start of ids. */
  match(typed: string): Sandbox[] {
    const exact = this.exactly(typed);
    if (exact) return [exact].filter(isShown);
    return ID_PREFIX.test(typed) ? this.list().filter(({ id }) => id.startsWith(typed)) : [];
  }

  get(typed: string): Sandbox {
    const found = this.match(typed);
    if (found.length > 1) throw ambiguous(typed, found);
    if (found[0]) return found[0];
    if (this.named(typed)?.record.workspace) {
      throw new ForkdError("FORKD_NO_SUCH_SANDBOX", `the workspace ${typed} is not running`, {
        hint: `Run \`forkd workspace resume ${typed}\`.`,
      });
    }
    const ended = this.#endings.peek(typed) ?? [...this.#endings.values()].find(({ name }) => name === typed);
    throw ended ? wrongState(ended) : noSuchSandbox(typed);
  }

  /** As `get`, but also finds the record of one that has ended. Of those that had a name, the last. */
  async recall(typed: string): Promise<Pick<Sandbox, "record" | "launched">> {
    if (this.match(typed).length > 0) return this.get(typed);
    const isId = ID_PREFIX.test(typed);
    const found = await this.#context.records.listEnded(
      isId ? 2 : 1,
      isId ? { idPrefix: typed } : { name: typed },
    );
    if (found.length > 1) throw ambiguous(typed, found);
    return found[0] ? { record: found[0], launched: undefined } : this.get(typed);
  }

  /** Takes a record that is this node's. */
  add(record: SandboxRecord): Sandbox {
    const sandbox: Sandbox = new Sandbox(this.#context, record, (successor) => {
      if (!this.forget(sandbox)) return;
      if (successor) this.add(successor);
      this.noteEnded(sandbox.record);
    });
    this.#byId.set(record.id, sandbox);
    if (record.name !== null) this.#byName.set(record.name, sandbox);
    return sandbox;
  }

  /** Returns whether it was still here. */
  forget(sandbox: Sandbox): boolean {
    const { id, name } = sandbox.record;
    if (this.#byId.get(id) !== sandbox) return false;
    if (name !== null && this.#byName.get(name) === sandbox) this.#byName.delete(name);
    return this.#byId.delete(id);
  }

  /** So that `get` says why it ended. */
  noteEnded(record: SandboxRecord): void {
    this.#endings.set(record.id, record);
  }
}

/** The API shows a sandbox once it has started, and a workspace's only while it runs. */
function isShown({ record, isRunning }: SandboxView): boolean {
  return isRunning || (record.state !== "starting" && !record.workspace);
}
