import { type Command, Option } from "commander";
import type { BenchFigures } from "../../runtime/bench/measure.js";
import type { Engine } from "../../runtime/engine.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { hubOption, integerIn, jsonOption } from "../options/common.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { FORKED_SNAPSHOT, optionalOperand } from "../options/operands.js";
import { addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

interface Flags {
  probe?: boolean;
  n: number;
  rounds: number;
  dirtyMib: number;
  memSizeMib?: number;
  hub?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description(
      "measure how fast this host forks, runs a command and branches, and the memory that each child takes",
    )
    .argument("[snapshot]", FORKED_SNAPSHOT)
    .addOption(
      new Option(
        "--probe",
        "fork a tiny built-in guest, to measure forkd's own cost without Linux",
      ).conflicts("tag"),
    )
    .option("--tag <snapshot>", "the same as the argument")
    .option("-n, --n <count>", "how many children", integerIn(1, 10_000), 100)
    .option(
      "--dirty-mib <mib>",
      "how much memory the guest changes before it is stored as a snapshot",
      integerIn(0, 2048),
      10,
    )
    .addOption(
      new Option("--mem-size-mib <mib>", "the probe guest's memory")
        .argParser(integerIn(128, 2 ** 20))
        .conflicts("tag"),
    )
    .option("--rounds <count>", "how many times to measure; the median is reported", integerIn(1, 1000), 5)
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(async (typed: string | undefined, flags: Flags) => {
      const tag = optionalOperand(command, typed, "--tag");
      if (tag !== undefined && (flags.probe || flags.memSizeMib))
        throw new ForkdError("FORKD_USAGE", "--probe and --mem-size-mib cannot be used with a snapshot");
      if (!flags.probe && tag === undefined) {
        throw new ForkdError("FORKD_USAGE", "there is nothing to measure", {
          hint: "Name a snapshot, or give --probe.",
        });
      }
      const { withEngine } = await import("../../runtime/open-runtime.js");
      const { withProbe } = await import("../../runtime/bench/with-probe.js");
      const { measureSnapshot } = await import("../../runtime/bench/measure.js");
      const { n, rounds, dirtyMib, memSizeMib: memoryMib } = flags;
      const options = { n, rounds, dirtyMib, memoryMib, onProgress: showProgress() };
      const measure = (engine: Engine, tag: string): Promise<BenchFigures> =>
        measureSnapshot(engine, tag, options);
      const figures = await withEngine({ hub: flags.hub }, (engine) =>
        tag === undefined ? withProbe(engine, options, measure) : measure(engine, tag),
      );
      if (flags.json) printJson(figures);
      else printFigures(figures);
    });
  ignoreLegacyFlags(command, "--daemon-url", "--daemon-token", "--per-child-netns");
  addVariables(command, "store", "hub", "pull", "guests");
  addExamples(command, "forkd bench py-pandas --n 10", "forkd bench --probe --n 100 --json");
}

function printFigures({ exec, branch, ...forks }: BenchFigures): void {
  const where = forks.route === "direct" ? "on the host's KVM" : "in the emulated host";
  const ms = (value: number): string => `${value.toFixed(value < 100 ? 1 : 0)} ms`;
  printLine(`${forks.guest} guests of ${forks.memory_mib} MiB ${where}, median of ${forks.rounds} rounds`);
  printLine(`fork    ${forks.answered} of ${forks.n} answered in ${ms(forks.all_answered_ms)}`);
  printLine(`memory  ${Math.round(forks.host_kib_each)} KiB of the host's for each child`);
  if (exec)
    printLine(`exec    ${ms(exec.first_exec_ms)} with its fork, ${ms(exec.exec_ms)} in a running child`);
  printLine(
    `branch  ${branch.dirty_mib} MiB dirtied: paused for ${ms(branch.pause_ms)}, stored in ${ms(branch.store_ms)} as ${formatBytes(branch.link_bytes)}, first child after ${ms(branch.first_child_ms)}`,
  );
}
