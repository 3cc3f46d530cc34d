// E2B's instructions, as the builder's steps.

import { posix } from "node:path";
import type { ProcessDefaults } from "../../../runtime/agent/agent.js";
import { endsInCmd } from "../../../runtime/build/bases.js";
import type { Item } from "../../../runtime/build/file-tree.js";
import type { Base, BuildStep, PlannedStep } from "../../../runtime/build/plan.js";
import { runAt } from "../../../runtime/build/position.js";
import { StageDraft } from "../../../runtime/dockerfile/stage-draft.js";
import { expand } from "../../../runtime/dockerfile/words.js";
import { guestDefaults, withSettings } from "../../../runtime/vm/guest-defaults.js";
import type { TemplateDefinition, TemplateInstruction } from "../../../schemas/e2b-templates.js";
import type { Recipe } from "../../../schemas/recipe.js";
import { ACCOUNT } from "../account.js";
import { addUser, inShell, prepareImage } from "./scripts.js";

const ROOT = "root";
/** Not a number, nor one with a group: those need no account. */
const ACCOUNT_NAME = /^[a-z_][\w.-]*$/i;
/** `$NAME`, `${NAME}`, and the shell's `${NAME:-word}` and `${NAME:+word}`, whose word may name variables. */
const VARIABLE = /\$\{(\w+)\}|\$(\w+)|\$\{\w+:?[-+](?:[^{}]|\{\w+\})*\}/g;

export type FindFiles = (hash: string, pattern: string) => Promise<Item>;

/** `recipes` are the base's, with its start command. The steps go over the link beneath that. */
export async function planSteps(
  template: TemplateDefinition,
  base: Base,
  recipes: Recipe[],
  findFiles: FindFiles,
): Promise<PlannedStep[]> {
  const planner = new Planner(base, guestDefaults(recipes), findFiles);
  for (const [index, instruction] of template.steps.entries()) {
    const at = `instruction ${index + 1}`;
    await runAt(at, () => planner.apply(instruction, at));
  }
  // Its `defaults` restart the warm Python, so that it is the one that the steps have installed.
  planner.add({ kind: "exec", command: "", defaults: {} }, undefined, false);
  const start = startStep(template, recipes);
  if (start) planner.add(start, "the start command", false);
  return planner.draft.steps;
}

/** Without one of its own, a template runs its base's again, as the user and in the folder that it had there. */
function startStep({ startCmd, readyCmd }: TemplateDefinition, recipes: Recipe[]): BuildStep | undefined {
  const check = readyCmd ? { ready: { args: inShell(readyCmd) } } : undefined;
  const last = recipes.at(-1)?.[0];
  if (!startCmd && last?.kind === "start" && endsInCmd(recipes)) {
    const { user = "", cwd = "" } = withSettings(guestDefaults(recipes), last);
    return { ...last, user, workdir: cwd, ...check };
  }
  if (!startCmd && !readyCmd) return undefined;
  const command = startCmd || "true";
  return { kind: "start", command, args: inShell(command), is_cmd: true, ...check };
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
    return text.replace(VARIABLE, (whole, braced, name = braced) =>
      name ? (known(name) ?? whole) : expand(whole, known, "\\", true),
    );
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
