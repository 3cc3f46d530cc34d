import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { WorkOptions } from "../schemas/progress.js";
import { openStore } from "../store/open-store.js";
import { Engine, type FetchOptions } from "./engine.js";
import type { Route } from "./host/route.js";
import { bakeProbe } from "./probe.js";
import type { Template } from "./templates.js";

/** The kernel frees a VM's memory some time after its process has gone. */
const SETTLE_MS = 300;

export interface ForkFigures {
  route: Route;
  guest: string;
  memory_mib: number;
  n: number;
  /** In the worst round. */
  answered: number;
  /** The median of the rounds: from the first request to a loaded zygote until the last child's answer. */
  all_answered_ms: number;
  /** The median fall in the host's available memory, kernel memory counted. */
  host_kib_each: number;
  rounds: { answered: number; all_answered_ms: number; host_kib_each: number }[];
}

export interface BenchOptions extends FetchOptions {
  n: number;
  rounds: number;
}

/** Bakes the probe guest into a store of its own inside the user's, which thus gains nothing. */
export function withProbe<T>(
  user: Engine,
  options: WorkOptions & { memoryMib?: number | undefined },
  measure: (engine: Engine, tag: string) => Promise<T>,
): Promise<T> {
  return user.withLease(async ({ scratch }) => {
    const engine = new Engine(await openStore(join(scratch, "store")), {});
    try {
      await bakeProbe(engine, { tag: "probe", onProgress: options.onProgress, memoryMib: options.memoryMib });
      return await measure(engine, "probe");
    } finally {
      await engine.close();
    }
  });
}

/** Forks `n` children of a snapshot, `rounds` times over. */
export async function benchForks(engine: Engine, name: string, options: BenchOptions): Promise<ForkFigures> {
  const template = await engine.prepare(name, options);
  const rounds: ForkFigures["rounds"] = [];
  try {
    while (rounds.length < options.rounds) rounds.push(await forkRound(engine, template, options.n));
  } finally {
    template.release();
  }
  const { guest, memory_mib } = template.origin.platform;
  return {
    route: template.zygote.supervisor.host.route,
    guest,
    memory_mib,
    n: options.n,
    answered: Math.min(...rounds.map((round) => round.answered)),
    all_answered_ms: median(rounds.map((round) => round.all_answered_ms)),
    host_kib_each: median(rounds.map((round) => round.host_kib_each)),
    rounds,
  };
}

async function forkRound(
  engine: Engine,
  template: Template,
  n: number,
): Promise<ForkFigures["rounds"][number]> {
  const { supervisor } = template.zygote;
  await setTimeout(SETTLE_MS);
  const before = await supervisor.availableKib();
  const start = performance.now();
  const guests = await engine.forkTemplate(template, n, {});
  const ms = performance.now() - start;
  const after = await supervisor.availableKib();
  await Promise.all(guests.map((guest) => guest.kill()));
  return {
    answered: guests.length,
    all_answered_ms: Math.round(ms * 10) / 10,
    host_kib_each: Math.round((before - after) / n),
  };
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}
