import type { Preparation, Settings } from "../../schemas/recipe.js";
import type { MachineOptions } from "../bake/boot.js";
import type { BakeStep } from "../bake/steps.js";
import type { Sample } from "../profile/sample.js";
import type { Item, Selection } from "./file-tree.js";

/** What a recipe or a Dockerfile asks for. Each `at` is a position in that file, such as `Dockerfile: line 3`. */
export interface BuildPlan extends Chain, Machine {
  tag: string;
  /** For the working set of `tag`. The other tags get that of a trivial evaluation. */
  sample?: Sample | undefined;
}

/** For every base that is an image. */
export interface Machine extends MachineOptions {
  diskMib?: number | undefined;
  spareMib?: number | undefined;
}

export interface Chain {
  base: Base;
  /** Each becomes one link. */
  steps: PlannedStep[];
}

/** A chain that is built for its files. */
export interface Stage extends Chain {
  name: string;
}

/** The image with no files. */
export const SCRATCH = "scratch";

export type Base = { at?: string | undefined } & (
  | { image: string; tag?: string | undefined }
  /**
   * With `withoutCmd`, a snapshot that a Dockerfile made stands for its state before `CMD`. With `mayResize`,
   * one whose memory or vCPUs are not the plan's is booted again.
   */
  | { from: string; withoutCmd?: boolean; mayResize?: boolean }
);

export interface PlannedStep {
  step: BuildStep;
  /** Names the snapshot after it. */
  tag?: string | undefined;
  at?: string | undefined;
  /** Whether its link gets no warm Python, since no tag will name it. */
  isCold?: boolean;
  /** Whether `$NAME` in the values of its variables stands for the value that NAME has by then. */
  expandsEnv?: boolean;
  /** Whether it runs, and so all later steps do, even if nothing has changed. */
  isForced?: boolean;
}

export type BuildStep = BakeStep | AddStep | RunStep;

/** A copy by Docker's rules. It is recorded as a `copy` step. */
export interface AddStep extends Preparation {
  kind: "add";
  sources: Source[];
  /** Absolute. With a slash at its end it is a folder. */
  destination: string;
  /** `user[:group]` */
  owner?: string | undefined;
  /** Bits, or a change such as `u+x,go-w`. */
  mode?: number | string | undefined;
  /** Whether a tar among the files is unpacked. */
  unpacks?: boolean | undefined;
}

/** A command with mounts, whose processes all end with it. It is recorded as an `exec` step. */
export interface RunStep extends Preparation, Settings {
  kind: "run";
  command: string;
  args?: string[] | undefined;
  mounts: Mount[];
  isOffline?: boolean | undefined;
  /** Variables that no link keeps, such as proxies, whose addresses may hold a password. */
  unrecordedEnv?: string[] | undefined;
}

/** `ignore` has the patterns of a .dockerignore. */
export type Origin = { folder: string; ignore: string[] } | { stage: Stage };

export type Source =
  | ({ kind: "files"; origin: Origin } & Selection)
  | { kind: "path"; path: string }
  | { kind: "item"; item: Item }
  | { kind: "text"; name: string; text: string; mode: number }
  | { kind: "url"; url: string; checksum?: string | undefined };

interface Ownership {
  mode: number;
  uid: number;
  gid: number;
}

export type Mount =
  | { kind: "bind"; target: string; source: Source; isReadOnly: boolean }
  | { kind: "tmpfs"; target: string }
  | ({ kind: "cache"; target: string; id: string; isReadOnly: boolean } & Ownership)
  /** With an empty `target` it is only a variable. */
  | ({ kind: "secret"; target: string; id: string; variable: string; isRequired: boolean } & Ownership);

export function sourcesOf(step: BuildStep): Source[] {
  if (step.kind === "run") return step.mounts.flatMap((mount) => (mount.kind === "bind" ? mount.source : []));
  return step.kind === "add" ? step.sources : [];
}

/** The stages whose files a chain needs, each after those that it needs itself. */
export function stagesOf({ steps }: Chain, found = new Set<Stage>()): Stage[] {
  for (const source of steps.flatMap(({ step }) => sourcesOf(step))) {
    if (source.kind !== "files" || !("stage" in source.origin) || found.has(source.origin.stage)) continue;
    stagesOf(source.origin.stage, found);
    found.add(source.origin.stage);
  }
  return [...found];
}
