import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { SandboxStats } from "../../schemas/daemon-api.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { connect, sandboxId } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printTable } from "../terminal/output.js";

/** The table's CPU column is the difference of two samples, this far apart. */
const SAMPLE_MS = 500;

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("show the memory and CPU that running sandboxes take")
    .argument("[id]", "only this sandbox")
    .action(stats);
  addNotes(
    command,
    "PRIVATE is the memory that a sandbox has written. SHARED is the snapshot's pages that it has mapped, which the host holds only once. MEMORY is what the guest sees.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd stats", "forkd stats $id --json");
}

async function stats(id: string | undefined, flags: DaemonFlags): Promise<void> {
  const daemon = await connect(flags);
  const sample = async (): Promise<SandboxStats[]> =>
    id === undefined ? daemon.listStats() : [await daemon.sandboxStats(sandboxId(id))];
  if (flags.json) return printJson(await sample());
  const before = new Map((await sample()).map((each) => [each.id, each.cpu_secs]));
  const startMs = performance.now();
  await sleep(SAMPLE_MS);
  const after = await sample();
  const percent = ({ id, cpu_secs }: SandboxStats): number =>
    Math.max(0, Math.round(((cpu_secs - (before.get(id) ?? 0)) * 100_000) / (performance.now() - startMs)));
  printTable(
    ["ID", "NAME", "CPU", "CPU TIME", "PRIVATE", "SHARED", "MEMORY", "PROCESSES"],
    after.map((each) => [
      ...[each.id, each.name ?? "-", `${percent(each)}%`, `${each.cpu_secs.toFixed(2)} s`],
      ...[each.private_bytes, each.shared_bytes, each.memory_mib * 2 ** 20].map((bytes) =>
        formatBytes(bytes),
      ),
      String(each.processes),
    ]),
  );
}
