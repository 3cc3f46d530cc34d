import { posix } from "node:path";
import type { Launch, Preparation, Settings } from "../../schemas/recipe.js";
import type { ProcessDefaults } from "../agent/agent.js";
import { UNKNOWN } from "../build/check-plan.js";
import type { Base, BuildStep, PlannedStep } from "../build/plan.js";
import { DEFAULT_SHELL } from "../image/container/launch.js";
import type { Instruction } from "./parse.js";
import { expand } from "./words.js";

/** What a `FROM` gives. `inherited` is missing while the base has not been read. */
export interface Parent {
  base: Base;
  inherited?: ProcessDefaults & { launch: Launch };
}

/** A stage, as far as its instructions have been read. */
export class StageDraft {
  base: Base;
  steps: PlannedStep[] = [];
  args = new Map<string, string | undefined>();
  launch: Launch;
  /** An `ENTRYPOINT` drops a `CMD` that is only inherited. */
  hasOwnCmd = false;
  workdir: string;
  user: string | undefined;
  #env: Map<string, string>;
  isBaseRead: boolean;
  /** Changes that go with the next step, so that they cost no link. */
  #pending: Preparation;

  constructor({ base, inherited }: Parent) {
    this.base = base;
    this.launch = { ...inherited?.launch };
    this.workdir = inherited?.cwd ?? "/";
    this.user = inherited?.user;
    this.#env = new Map(Object.entries(inherited?.env ?? {}));
    this.isBaseRead = inherited !== undefined;
    // A container with no WORKDIR starts in /, and a guest's programs in their home.
    this.#pending = { defaults: inherited && !inherited.cwd ? { workdir: "/" } : {} };
  }

  /** For a stage that begins where this one ends. */
  continued(): StageDraft {
    const next = new StageDraft({ base: this.base });
    Object.assign(next, {
      ...this,
      steps: [...this.steps],
      args: new Map(this.args),
      launch: { ...this.launch },
    });
    next.hasOwnCmd = false;
    [next.#env, next.#pending] = [new Map(this.#env), this.#pending];
    return next;
  }

  get shell(): string[] {
    return this.launch.shell ?? DEFAULT_SHELL;
  }

  get hasPendingFolders(): boolean {
    return this.#pending.folders !== undefined;
  }

  /** The arguments that no `ENV` hides. Commands get them as variables. */
  get argsAsEnv(): string[] {
    return [...this.args].flatMap(([name, value]) =>
      value === undefined || this.#env.has(name) ? [] : `${name}=${value}`,
    );
  }

  expand(word: string, { escape: escapeCharacter }: Instruction, isDocument = false): string {
    const lookUp = (name: string): string | undefined =>
      this.#env.get(name) ?? (this.isBaseRead || this.args.has(name) ? this.args.get(name) : UNKNOWN);
    return expand(word, lookUp, isDocument ? "\\" : escapeCharacter, isDocument);
  }

  absolute(path: string): string {
    return posix.resolve(this.workdir, path);
  }

  setEnv(pairs: [name: string, value: string][]): void {
    for (const [name, value] of pairs) this.#env.set(name, value);
    const added = new Map(pairs);
    const others = this.#pending.defaults?.env?.filter(
      (entry) => !added.has(entry.slice(0, entry.indexOf("="))),
    );
    this.#change({ env: [...(others ?? []), ...[...added].map((pair) => pair.join("="))] });
  }

  setUser(user: string): void {
    this.user = user;
    this.#change({ user });
  }

  setWorkdir(path: string): void {
    this.workdir = this.absolute(path);
    this.#change({ workdir: this.workdir });
    this.makeFolder(this.workdir, this.user);
  }

  /** Programs then start in their user's home. */
  unsetWorkdir(): void {
    this.#change({ workdir: "" });
  }

  makeFolder(path: string, owner?: string): void {
    this.#pending = { ...this.#pending, folders: [...(this.#pending.folders ?? []), { path, owner }] };
  }

  add(step: BuildStep, at: string | undefined, isCold = true): void {
    this.steps.push({ step: { ...step, ...this.#pending }, at, isCold });
    this.#pending = {};
  }

  #change(settings: Settings): void {
    this.#pending = { ...this.#pending, defaults: { ...this.#pending.defaults, ...settings } };
  }
}
