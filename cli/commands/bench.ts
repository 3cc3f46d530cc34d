import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { hubOption, integerIn, jsonOption } from "../options.js";
import { addExamples, printJson, printLine } from "../output.js";
import { showProgress } from "../progress.js";

interface Flags {
  probe?: boolean;
  tag?: string;
  n: number;
  rounds: number;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("Measure how fast children are forked on this host, and the memory that each takes")
    .addOption(
      new Option("--probe", "fork the tiny probe guest, which measures the monitor alone").conflicts("tag"),
    )
    .option("--tag <tag>", "fork this snapshot")
    .option("-n, --n <count>", "how many children", integerIn(1, 10_000), 100)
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
      const { benchForks, benchProbe } = await import("../../runtime/bench.js");
      const options = { n: flags.n, rounds: flags.rounds, onProgress: showProgress() };
      const figures = await withEngine({ hub: flags.hub }, (engine) =>
        flags.tag === undefined ? benchProbe(engine, options) : benchForks(engine, flags.tag, options),
      );
      if (flags.json) return printJson(figures);
      const where = figures.route === "direct" ? "on the host's KVM" : "in the emulated host";
      printLine(
        `${figures.guest} guests of ${figures.memory_mib} MiB ${where}, median of ${flags.rounds} rounds:`,
      );
      printLine(
        `${figures.answered} of ${figures.n} answered in ${figures.all_answered_ms} ms, ${figures.host_kib_each} KiB of host memory each`,
      );
    });
  addExamples(command, "forkd bench --probe --n 100 --json", "forkd bench --tag py-pandas --n 10");
}
