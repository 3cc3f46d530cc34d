import { randomBytes, randomInt } from "node:crypto";
import { ForkdError } from "../schemas/errors.js";
import { median } from "./bench.js";
import type { Engine, FetchOptions } from "./engine.js";
import type { Route } from "./host/route.js";
import { askProbe } from "./probe.js";
import type { Guest } from "./sandbox.js";

const MIB = 2 ** 20;
/** Above the probe guest's own code and data. */
const PROBE_ADDRESS = 16 * MIB;

/** All times but the last are counted from the end of the pause. */
export interface BranchRound {
  pause_ms: number;
  /** Until the changed pages are in a file, unsynced. */
  write_ms: number;
  /** Until they are compressed and durable, under a tag. */
  store_ms: number;
  /** From the request to branch until a fork of the branch answers. */
  first_child_ms: number;
  link_bytes: number;
}

/** The figures outside `rounds` are medians. */
export interface BranchFigures extends BranchRound {
  route: Route;
  guest: string;
  memory_mib: number;
  dirty_mib: number;
  rounds: BranchRound[];
}

/** Each round forks the snapshot, fills `dirtyMib` of the child with noise, branches it, and forks the branch. */
export async function benchBranches(
  engine: Engine,
  name: string,
  options: FetchOptions & { dirtyMib: number; rounds: number },
): Promise<BranchFigures> {
  const template = await engine.prepare(name, options);
  const { guest, memory_mib } = template.origin.platform;
  const rounds: BranchRound[] = [];
  try {
    if (options.dirtyMib > Math.min(memory_mib / 2, 2048)) {
      throw new ForkdError(
        "FORKD_USAGE",
        `cannot dirty ${options.dirtyMib} MiB of a guest with ${memory_mib}`,
        { hint: "Ask for at most half, and at most 2048." },
      );
    }
    while (rounds.length < options.rounds) {
      const [source] = (await engine.forkTemplate(template, 1, {})) as [Guest];
      rounds.push(await branchRound(engine, source, options.dirtyMib).finally(() => source.kill()));
    }
  } finally {
    template.release();
  }
  const middle = (figure: keyof BranchRound): number => median(rounds.map((round) => round[figure]));
  return {
    ...{ route: template.zygote.supervisor.host.route, guest, memory_mib, dirty_mib: options.dirtyMib },
    ...{ pause_ms: middle("pause_ms"), write_ms: middle("write_ms"), store_ms: middle("store_ms") },
    ...{ first_child_ms: middle("first_child_ms"), link_bytes: middle("link_bytes"), rounds },
  };
}

async function branchRound(engine: Engine, source: Guest, dirtyMib: number): Promise<BranchRound> {
  if (dirtyMib > 0) await dirty(source, dirtyMib * MIB);
  const tag = `bench-${randomBytes(6).toString("hex")}`;
  const start = performance.now();
  const { pauseMs, writeMs, storeMs, linkBytes } = await source.branch(tag);
  try {
    const [child] = await engine.fork(tag);
    const totalMs = performance.now() - start;
    await child?.kill();
    const round = (ms: number): number => Math.round(ms * 100) / 100;
    return {
      pause_ms: round(pauseMs),
      write_ms: round(writeMs),
      store_ms: round(storeMs),
      first_child_ms: round(totalMs),
      link_bytes: linkBytes,
    };
  } finally {
    await engine.store.removeTag(tag);
  }
}

/** Other noise each time, or the store would have it already. */
async function dirty(guest: Guest, bytes: number): Promise<void> {
  if (guest.origin.platform.guest === "probe") {
    await askProbe(guest, "store", PROBE_ADDRESS, randomInt(2 ** 47));
    await askProbe(guest, "dirty", PROBE_ADDRESS, bytes / 4096);
    return;
  }
  const { exitCode, stderr } = await guest.exec([
    "sh",
    "-c",
    `head -c ${bytes} /dev/urandom > /dev/shm/noise`,
  ]);
  if (exitCode !== 0)
    throw new ForkdError("FORKD_GUEST_REFUSED", `cannot fill the guest's memory: ${stderr}`);
}
