import { setTimeout } from "node:timers/promises";
import type { Command } from "commander";
import type { Prepared } from "../../runtime/engine.js";
import type { PullPolicy } from "../../runtime/find/find-snapshot.js";
import type { FetchMode } from "../../schemas/fetch-mode.js";
import type { NetworkSettings } from "../../schemas/network.js";
import type { Volume } from "../../schemas/volume.js";
import {
  fetchOption,
  hubOption,
  integerIn,
  jsonOption,
  languageOption,
  pullOption,
  rebootOption,
} from "../options/common.js";
import { envOf, envOption } from "../options/env.js";
import { ignoreLegacyFlags } from "../options/legacy-flags.js";
import { addLimitOptions, type LimitFlags, limitsOf } from "../options/limit.js";
import { addNetworkOptions, reportNetwork } from "../options/network.js";
import { FORKED_SNAPSHOT, hintAtDashes, operandAndCommand } from "../options/operands.js";
import { addTaskOptions } from "../options/tasks.js";
import { finishWritingOnSignal, volumeOption } from "../options/volume.js";
import { type PlanFlags, planTasks } from "../tasks/plan-tasks.js";
import { Results } from "../tasks/results.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";
import { reportError } from "../terminal/report-error.js";

interface Flags extends LimitFlags, PlanFlags {
  tag: string;
  env?: string[];
  volume?: Volume[];
  hub?: string;
  pull: PullPolicy;
  fetch: FetchMode;
  reboot?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("fork a snapshot, run code or a command in each child, and stop them")
    .usage("<snapshot> [options] [-- command...]")
    .argument("[snapshot]", FORKED_SNAPSHOT)
    .argument("[command...]", "a program and its arguments, after --")
    .option("--tag <snapshot>", "the same as the first argument")
    .option(
      "-n, --n <count>",
      "how many children, up to 10,000. Each has its number, from 0, in FORKD_INDEX",
      integerIn(1, 10_000),
      1,
    )
    .option(
      "--eval <code>",
      "run code in each child's Python or Node.js, and print the value of its last expression",
    )
    .option(
      "--timeout-secs <seconds>",
      "each child's time limit, from its own start; 0 for none",
      integerIn(0, 1e6),
      600,
    )
    .option(
      "--settle-secs <seconds>",
      "keep the children running for this long after the results",
      integerIn(0, 1e6),
      0,
    );
  const network = addNetworkOptions(addTaskOptions(command), { publish: true });
  command
    .addOption(envOption())
    .addOption(volumeOption())
    .addOption(languageOption())
    .addOption(rebootOption())
    .addOption(pullOption())
    .addOption(fetchOption().default("background"))
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(() => {
      const [tag, args] = operandAndCommand(command, "--tag");
      return fork(args, { ...command.opts<Flags>(), tag }, network());
    });
  addLimitOptions(hintAtDashes(command));
  ignoreLegacyFlags(command, "--per-child-netns", "--live-fork", "--hugepages", "--keep-workdir");
  addNotes(
    command,
    "Results are printed in the children's order. A child that fails, crashes or times out does not stop the others, and the exit code is then 1. Each child's stdout and stderr are cut at 16 MiB.",
    "--inputs takes UTF-8 or UTF-16 text of up to 64 MiB, 100,000 lines and 128 KiB a line. Spaces are kept. An empty line is an empty input, except at the end of the file.",
    "--collect copies only plain files and folders, also from a child that failed: up to 100,000 entries and the size of the child's disk, within the same time limit again. A child fails if the path is missing.",
  );
  addVariables(command, "store", "hub", "pull", "lazy", "guests");
  addExamples(
    command,
    'forkd fork demo/py-pandas -n 100 --eval "int(pandas.Series([1, 2, 3]).sum())"',
    "forkd fork py-base -- uname -a",
    `forkd fork suite --inputs tests.txt --jobs 8 --collect /tmp/out:results -- sh -c 'pytest "$FORKD_INPUT"'`,
    "forkd fork py-base -p 8080:8000 -- python3 -m http.server",
  );
}

async function fork(args: string[], flags: Flags, network: NetworkSettings): Promise<void> {
  const env = envOf(flags.env);
  const tasks = await planTasks(args, flags);
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const { forkEach } = await import("../../runtime/vm/fork-each.js");
  const { withRemembered } = await import("../../runtime/volume/remembered.js");
  const onProgress = showProgress();
  const notify = (message: string): void => onProgress({ kind: "notice", message });
  await withEngine({ hub: flags.hub }, async (engine) => {
    const lap = stopwatch();
    const results = new Results(tasks.count, flags.json === true, onProgress);
    let [prepare_ms, fork_ms] = [0, 0];
    let prepared: Prepared | undefined;
    const volumes = await withRemembered(engine.store, flags.tag, flags.volume);
    if (volumes) void finishWritingOnSignal(engine);
    const vms = await forkEach(engine, flags.tag, {
      count: tasks.count,
      jobs: tasks.jobs,
      pull: flags.pull,
      fetch: flags.fetch,
      reboot: flags.reboot,
      env,
      volumes,
      limits: limitsOf(flags),
      network,
      onProgress,
      onPrepared(template) {
        prepare_ms = lap();
        prepared = template;
        template.zygote.download?.reportWaits(notify);
      },
      onStarted() {
        fork_ms = lap();
        results.showProgress();
      },
      async work(vm, index) {
        reportNetwork(vm.network, (message) => notify(`${vm.id}: ${message}`));
        results.add(await tasks.run(vm, index));
        await results.room();
      },
      onFailure: (error, index, id) => results.add(tasks.notStarted(error, index, id)),
    });
    const run_ms = lap();

    const { zygote, origin, fetched } = prepared as Prepared;
    const rebooted = origin.isRebooted === true;
    const { download } = zygote;
    const { route } = zygote.supervisor.host;
    const { blobsOf } = await import("../../schemas/manifest.js");
    const fetch = {
      mode: fetched && !download ? "whole" : flags.fetch,
      bytes_before_results: fetched?.bytes() ?? 0,
      total_bytes: blobsOf(origin.snapshot).reduce((sum, blob) => sum + blob.size, 0),
    };
    if (flags.json)
      results.printJson({
        tag: flags.tag,
        route,
        rebooted,
        children: [],
        prepare_ms,
        fork_ms,
        run_ms,
        fetch,
      });
    const times = `prepared in ${prepare_ms} ms, forked in ${fork_ms} ms, ran in ${run_ms} ms`;
    notify(results.summary(times));
    if (results.failed.length > 0) process.exitCode = 1;
    await setTimeout(flags.settleSecs * 1000);
    if (!download || flags.fetch !== "background") return;
    // The children are not waited for: one that waits for a page ends only when that has arrived.
    for (const vm of vms) void vm.kill();
    // The results have been printed, so a failure goes to stderr even with --json.
    await download.finish({ onProgress }).catch((error) => {
      process.exitCode = reportError(error, []);
    });
  });
}

/** Each call gives the milliseconds since the one before. */
function stopwatch(): () => number {
  let last = performance.now();
  return () => {
    const start = last;
    last = performance.now();
    return Math.round((last - start) * 10) / 10;
  };
}
