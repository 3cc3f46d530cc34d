// E2B's instructions, as the builder's steps.

import { posix } from "node:path";
import type { ProcessDefaults } from "../../../runtime/agent/agent.js";
import type { Item } from "../../../runtime/build/file-tree.js";
import type { Base, BuildStep, PlannedStep } from "../../../runtime/build/plan.js";
import { runAt } from "../../../runtime/build/position.js";
import { StageDraft } from "../../../runtime/dockerfile/stage-draft.js";
import type { TemplateDefinition, TemplateInstruction } from "../../../schemas/e2b-templates.js";
import { ACCOUNT } from "../account.js";
import { addUser, inShell, prepareImage } from "./scripts.js";

const ROOT = "root";
/** Not a number, nor one with a group: those need no account. */
const ACCOUNT_NAME = /^[a-z_][\w.-]*$/i;

export type FindFiles = (hash: string, pattern: string) => Promise<Item>;

/** `inherited` is how programs start in the base. */
export async function planSteps(
  { steps, startCmd, readyCmd }: TemplateDefinition,
  base: Base,
  inherited: ProcessDefaults,
  findFiles: FindFiles,
): Promise<PlannedStep[]> {
  const planner = new Planner(base, inherited, findFiles);
  for (const [index, instruction] of steps.entries()) {
    const at = `instruction ${index + 1}`;
    await runAt(at, () => planner.apply(instruction, at));
  }
  // Its `defaults` restart the warm Python, so that it is the one that the steps have installed.
  planner.add({ kind: "exec", command: "", defaults: {} }, undefined, false);
  if (startCmd || readyCmd) {
    const command = startCmd || "true";
    const ready = readyCmd ? { args: inShell(readyCmd) } : undefined;
    const step = { kind: "start", command, args: inShell(command), ready, is_cmd: true } as const;
    planner.add(step, "the start command", false);
  }
  return planner.draft.steps;
}

class Planner {
  readonly draft: StageDraft;
  readonly #findFiles: FindFiles;
  readonly #env: Map<string, string>;
  /** Without one, programs start in their user's home. */
  #workdir: string | undefined;
  #isForced = false;

  constructor(base: Base, { env = {}, cwd, user }: ProcessDefaults, findFiles: FindFiles) {
    this.draft = new StageDraft({ base });
    this.#findFiles = findFiles;
    this.#env = new Map(Object.entries(env));
    if ("from" in base) {
      [this.draft.user, this.#workdir] = [user, cwd];
      return;
    }
    const command = `add the account ${ACCOUNT}`;
    const step = { kind: "run", command, args: prepareImage, user: ROOT, workdir: "/" } as const;
    this.add({ ...step, mounts: [] }, "the image");
    this.draft.setUser(ACCOUNT);
    this.draft.unsetWorkdir();
  }

  async apply(instruction: TemplateInstruction, at: string): Promise<void> {
    const { draft } = this;
    this.#isForced ||= instruction.force === true;
    switch (instruction.type) {
      case "ENV":
        return this.#setEnv(instruction.args);
      case "WORKDIR":
        this.#workdir = this.#absolute(instruction.args[0]);
        return draft.setWorkdir(this.#workdir);
      case "USER": {
        const name = this.#expand(instruction.args[0]);
        if (ACCOUNT_NAME.test(name) && name !== ROOT && name !== draft.user)
          this.add(
            { kind: "run", command: `add the account ${name}`, args: addUser(name), user: ROOT, mounts: [] },
            at,
          );
        return draft.setUser(name);
      }
      case "RUN": {
        const [command, user] = instruction.args;
        return this.add(
          { kind: "run", command, args: inShell(command), user: user || undefined, mounts: [] },
          at,
        );
      }
      case "COPY": {
        const [pattern, to, owner, mode] = instruction.args;
        const item = await this.#findFiles(instruction.filesHash, pattern);
        const destination = posix.join(this.#absolute(to), /(^|\/)\.?$/.test(to) ? "/" : "");
        const settings = {
          owner: this.#expand(owner ?? "") || draft.user,
          mode: mode ? Number.parseInt(mode, 8) : undefined,
        };
        return this.add({ kind: "add", sources: [{ kind: "item", item }], destination, ...settings }, at);
      }
    }
  }

  add(step: BuildStep, at: string | undefined, isCold = true): void {
    this.draft.add(step, at, isCold);
    if (this.#isForced) (this.draft.steps.at(-1) as PlannedStep).isForced = true;
  }

  #setEnv(words: string[]): void {
    const pairs = words.flatMap((name, at): [string, string][] =>
      at % 2 === 0 ? [[name, this.#expand(words[at + 1] as string)]] : [],
    );
    for (const [name, value] of pairs) this.#env.set(name, value);
    this.draft.setEnv(pairs);
  }

  /** A name that is not set stays as it is written, so that a `$` in a password does no harm. */
  #expand(text: string): string {
    const known = (name: string): string | undefined =>
      this.#env.get(name) ?? (name === "HOME" ? this.#home : undefined);
    return text.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, braced, name = braced) => known(name) ?? whole);
  }

  #absolute(path: string): string {
    return posix.resolve(this.#workdir || this.#home, this.#expand(path).replace(/^~(?=\/|$)/, this.#home));
  }

  /** By convention, since no guest runs yet. */
  get #home(): string {
    const [name] = (this.draft.user || ROOT).split(":");
    return name === ROOT || name === "0" ? "/root" : `/home/${name}`;
  }
}
