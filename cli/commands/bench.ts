import { type Command, Option } from "commander";
import type { Engine } from "../../runtime/engine.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { hubOption, integerIn, jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";
import { showProgress } from "../progress.js";

interface Flags {
  probe?: boolean;
  tag?: string;
  n: number;
  rounds: number;
  branch?: boolean;
  dirtyMib: number;
  memSizeMib?: number;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("measure how fast this host forks and branches, and the memory that each child takes")
    .addOption(
      new Option("--probe", "fork the tiny probe guest, which measures the monitor alone").conflicts("tag"),
    )
    .option("--tag <tag>", "fork this snapshot")
    .option("-n, --n <count>", "how many children", integerIn(1, 10_000), 100)
    .option("--branch", "measure a live branch in place of forks")
    .option("--dirty-mib <mib>", "what the guest changes before it is branched", integerIn(0, 2048), 100)
    .addOption(
      new Option("--mem-size-mib <mib>", "the probe guest's memory")
        .argParser(integerIn(128, 2 ** 20))
        .conflicts("tag"),
    )
    .option("--rounds <count>", "how often; the median is reported", integerIn(1, 1000), 5)
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(async (flags: Flags) => {
      if (!flags.probe && flags.tag === undefined) {
        throw new ForkdError("FORKD_USAGE", "there is nothing to measure", {
          hint: "Give --probe, or --tag TAG.",
        });
      }
      const { withEngine } = await import("../../runtime/open-runtime.js");
      const { benchForks, withProbe } = await import("../../runtime/bench.js");
      const { benchBranches } = await import("../../runtime/bench-branch.js");
      const { n, rounds, dirtyMib, memSizeMib: memoryMib } = flags;
      const options = { n, rounds, dirtyMib, memoryMib, onProgress: showProgress() };
      const measure = async (engine: Engine, tag: string) =>
        (flags.branch ? benchBranches : benchForks)(engine, tag, options);
      const figures = await withEngine({ hub: flags.hub }, (engine) =>
        flags.tag === undefined ? withProbe(engine, options, measure) : measure(engine, flags.tag),
      );
      if (flags.json) return printJson(figures);
      const where = figures.route === "direct" ? "on the host's KVM" : "in the emulated host";
      printLine(
        `${figures.guest} guests of ${figures.memory_mib} MiB ${where}, median of ${flags.rounds} rounds:`,
      );
      printLine(
        "pause_ms" in figures
          ? `${dirtyMib} MiB dirtied: paused for ${figures.pause_ms} ms, written in ${figures.write_ms} ms, stored in ${figures.store_ms} ms as ${formatBytes(figures.link_bytes)}, first child after ${figures.first_child_ms} ms`
          : `${figures.answered} of ${figures.n} answered in ${figures.all_answered_ms} ms, ${figures.host_kib_each} KiB of host memory each`,
      );
    });
  addExamples(
    command,
    "forkd bench --probe --n 100 --json",
    "forkd bench --tag py-pandas --n 10",
    "forkd bench --probe --branch",
  );
}
