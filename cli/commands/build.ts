import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import type { BuildOptions, BuildResult } from "../../runtime/build/build.js";
import type { BuildPlan } from "../../runtime/build/plan.js";
import type { Engine } from "../../runtime/engine.js";
import type { PullPolicy } from "../../runtime/find/find-snapshot.js";
import { ForkdError } from "../../schemas/errors.js";
import { isBareTag } from "../../schemas/reference.js";
import type { Store } from "../../store/open-store.js";
import { noProfileOption, stepTimeoutOption } from "../options/bake.js";
import { buildSecretOption, readBuildSecrets } from "../options/build-secret.js";
import { hubOption, integerIn, jsonOption, pullOption, repeatable } from "../options/common.js";
import { addNetworkOptions } from "../options/network.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Flags {
  tag?: string;
  image?: string;
  context?: string;
  buildArg?: string[];
  buildContext?: string[];
  target?: string;
  secret?: string[];
  start: boolean;
  memSizeMib?: number;
  vcpus?: number;
  sizeMib?: number;
  cache: boolean;
  profile: boolean;
  dryRun?: boolean;
  execTimeoutSecs: number;
  pull: PullPolicy;
  hub?: string;
  json?: boolean;
}

/** A file that has been read. */
interface Job {
  dryRun(store: Store): Promise<BuildPlan>;
  run(engine: Engine): Promise<BuildResult>;
}

export function define(command: Command): void {
  command
    .description("bake a Dockerfile or a recipe, one link a step, reusing the steps that have not changed")
    .argument("[file]", "a Dockerfile, a TOML recipe, or a folder with a forkd.toml or a Dockerfile", ".")
    .option("-t, --tag <tag>", "the result's name, in place of the recipe's")
    .option("--image <image>", "the image to start from, in place of the file's")
    .option("--context <dir>", "where the file's paths start (default: its folder)")
    .addOption(
      repeatable("--build-arg <name[=value]>", "set an ARG; without a value, pass on your own variable"),
    )
    .option("--target <stage>", "the stage to build (default: the last)")
    .addOption(
      repeatable(
        "--build-context <name=base>",
        "use another image, snapshot or folder for a name in FROM or --from",
      ),
    )
    .addOption(buildSecretOption())
    .option("--no-start", "do not start the Dockerfile's ENTRYPOINT and CMD")
    .option("--mem-size-mib <mib>", "the guest's memory (default: 512)", integerIn(128, 1024 * 1024))
    .option("--vcpus <count>", "the guest's CPUs (default: 1)", integerIn(1, 64))
    .option(
      "--size-mib <mib>",
      "the guest's disk (default: what the image needs, and more)",
      integerIn(1, 2 ** 20),
    )
    .option("--no-cache", "run every step again")
    .option("--dry-run", "only check the file and its bases, and print its steps as JSON");
  const network = addNetworkOptions(command);
  command
    .addOption(stepTimeoutOption())
    .addOption(noProfileOption())
    .addOption(pullOption())
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(async (file: string, flags: Flags) => {
      const options: BuildOptions = {
        noCache: !flags.cache,
        profile: flags.profile ? undefined : false,
        pull: flags.pull,
        network: network(),
        secrets: await readBuildSecrets(flags.secret),
        stepTimeoutMs: flags.execTimeoutSecs * 1000,
        onProgress: showProgress(),
      };
      const { findDockerfile } = await import("../../runtime/dockerfile/read-dockerfile.js");
      const dockerfile = findDockerfile(file);
      const { dryRun, run } = await (dockerfile
        ? fromDockerfile(dockerfile, flags, options)
        : fromRecipe(file, flags, options));
      if (flags.dryRun) {
        const { openStore } = await import("../../store/open-store.js");
        const { describePlan } = await import("../../runtime/build/describe-plan.js");
        return printJson(describePlan(await dryRun(await openStore())));
      }
      const { withEngine } = await import("../../runtime/open-runtime.js");
      const { tag, digest, reusedSteps, bakedSteps } = await withEngine({ hub: flags.hub }, run);
      if (flags.json) return printJson({ tag, digest, reused_steps: reusedSteps, baked_steps: bakedSteps });
      printLine(`Built ${tag}: ${bakedSteps} steps baked, ${reusedSteps} reused\nDigest: ${digest}`);
    });
  addNotes(
    command,
    "A base is an image, a snapshot, or a path that begins with ./ or /. --dry-run asks registries about the bases, but downloads no layer; with --pull never it asks none.",
  );
  addVariables(command, "store", "hub", "pull", "bake", "guests");
  addExamples(
    command,
    "forkd build",
    "forkd build . --tag app --build-arg VERSION=2 --secret id=npm,src=$HOME/.npmrc",
    "forkd build recipes/node.toml --tag my-node",
  );
}

async function fromRecipe(file: string, flags: Flags, options: BuildOptions): Promise<Job> {
  const { readBuildFile } = await import("../../runtime/build/read-build-file.js");
  const { checkPlan } = await import("../../runtime/build/check-plan.js");
  const plan = readBuildFile(file, { ...flags, ...machineOf(flags) });
  if (flags.buildArg || flags.buildContext || flags.target || !flags.start) {
    throw new ForkdError(
      "FORKD_USAGE",
      "--build-arg, --build-context, --target and --no-start go with a Dockerfile",
      {
        hint: "In a folder, forkd.toml comes first. Name the Dockerfile itself to build that.",
      },
    );
  }
  await checkPlan(plan, options);
  return {
    async dryRun(store) {
      const { peekAtBase } = await import("../../runtime/build/peek-bases.js");
      await peekAtBase(store, plan, { ...options, hub: flags.hub });
      return plan;
    },
    run: async (engine) => (await import("../../runtime/build/build.js")).build(engine, plan, options),
  };
}

async function fromDockerfile(path: string, flags: Flags, options: BuildOptions): Promise<Job> {
  const { readDockerfile } = await import("../../runtime/dockerfile/read-dockerfile.js");
  const { buildDockerfile, dryRunDockerfile } = await import("../../runtime/dockerfile/build-dockerfile.js");
  if (flags.tag === undefined)
    throw new ForkdError("FORKD_USAGE", "a Dockerfile names no tag", { hint: "Add --tag NAME." });
  const standIns: [string, string][] = [];
  for (const [name, base] of pairsOf(flags.buildContext)) {
    if (!base)
      throw new ForkdError("FORKD_USAGE", `--build-context ${name} names no base`, {
        hint: "Write NAME=BASE.",
      });
    standIns.push([name, await baseOf(base)]);
  }
  const buildArgs = pairsOf(flags.buildArg).map(([name, value]) => [name, value ?? process.env[name]]);
  const file = {
    ...readDockerfile(path, flags.context),
    ...machineOf(flags),
    tag: flags.tag,
    target: flags.target,
    image: flags.image && (await baseOf(flags.image)),
    standIns: Object.fromEntries(standIns),
    buildArgs: Object.fromEntries(buildArgs.filter(([, value]) => typeof value === "string")),
    start: flags.start ? undefined : (false as const),
  };
  const settings = { ...options, hub: flags.hub };
  return {
    dryRun: (store) => dryRunDockerfile(store, file, settings),
    run: (engine) => buildDockerfile(engine, file, settings),
  };
}

function machineOf({ memSizeMib, vcpus, sizeMib }: Flags) {
  return { memoryMib: memSizeMib, vcpus, diskMib: sizeMib };
}

function pairsOf(typed: string[] = []): [name: string, value?: string][] {
  return typed.map((text) => text.split(/=(.*)/s, 2) as [string, string?]);
}

/** A path on the command line starts at the current folder, and not at the context. */
async function baseOf(typed: string): Promise<string> {
  if (isBareTag(typed) && existsSync(typed)) {
    const { openStore } = await import("../../store/open-store.js");
    if (await (await openStore()).getTag(typed)) {
      throw new ForkdError("FORKD_USAGE", `${typed} is both a path and a snapshot`, {
        hint: `Write ./${typed} for the path, or ${typed}:latest for the snapshot.`,
      });
    }
  }
  const text = typed.replace(/^oci-layout:\/\//, "");
  return text !== typed || existsSync(text) || /^\.{1,2}\//.test(text) ? resolve(text) : text;
}
