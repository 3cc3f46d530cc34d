import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import type { DrainResult } from "../../schemas/daemon-api.js";
import { ANY_NODE, type SandboxRecord } from "../records/record.js";
import { fromRow } from "../records/rows.js";
import type { Tables } from "../records/tables.js";
import type { Sandbox } from "../sandboxes/sandbox.js";
import type { FleetParts } from "./parts.js";

const POLL_MS = 100;
/** So many are looked at in one go. Each node takes another sample, so they seldom ask for the same. */
const SAMPLE = 100;

/** Both ends of a drain. One node pauses its sandboxes, and the others find them in the database and resume them. */
export class Moves {
  isDraining = false;
  readonly #parts: FleetParts;
  #draining: Promise<DrainResult> | undefined;

  constructor(parts: FleetParts) {
    this.#parts = parts;
  }

  /** From now on this node starts no VM, and the others know. */
  async close(): Promise<void> {
    [this.isDraining, this.#parts.launcher.isClosed] = [true, true];
    await this.#parts.member.beat();
  }

  /**
   * Closes this node, and resolves when its sandboxes run elsewhere, or no node takes any more.
   * One that cannot be stored runs on, and is tried again until none has left for `retryMs`.
   */
  drain(retryMs: number): Promise<DrainResult> {
    this.#draining ??= this.#drain(retryMs).finally(() => {
      this.#draining = undefined;
    });
    return this.#draining;
  }

  /** Resumes what other nodes have handed over, for as long as there is room. */
  async takeOver(): Promise<void> {
    const { db, member, limits } = this.#parts;
    const concurrency = limits.branchConcurrency;
    while (member.status().room > 0) {
      const waiting = await db.read
        .selectFrom("sandboxes")
        .selectAll()
        .where("node", "=", ANY_NODE)
        .where("state", "<>", "ended")
        .orderBy(({ fn }) => fn("random"))
        .limit(SAMPLE)
        .execute();
      const resumed = await pMap(waiting, (row) => this.tryResume(fromRow(row)), { concurrency });
      if (!resumed.includes(true)) return;
    }
  }

  /** As far as this node knows. */
  canResume({ vm, settings }: SandboxRecord): boolean {
    const { member, offer, launcher } = this.#parts;
    return member.status().room > 0 && launcher.hasVolumes(settings) && (!vm || offer.fits(vm.platform));
  }

  /** Resumes here a sandbox that a drain has paused, if this node can. Resolves to whether it did. */
  async tryResume(record: SandboxRecord): Promise<boolean> {
    const { offer, claims } = this.#parts;
    if (record.vm && this.canResume(record)) await offer.learnCpu(record.vm.platform.guest);
    if (!this.canResume(record)) return false;
    let isRunning = false;
    await claims.claim(record.id, async (sandbox) => {
      await sandbox.onDaemonStart();
      isRunning = sandbox.isRunning;
    });
    return isRunning;
  }

  async #drain(retryMs: number): Promise<DrainResult> {
    const { member, sandboxes, claims, captures, limits, log } = this.#parts;
    await this.close();
    const [left, failures] = [[] as SandboxRecord[], new Map<Sandbox, Error>()];
    let progressAtMs = performance.now();
    const handOver = async (sandbox: Sandbox): Promise<void> => {
      const { record } = sandbox;
      try {
        await claims.handOver(sandbox);
        left.push(record);
        progressAtMs = performance.now();
      } catch (err) {
        if (sandbox.isRunning && !failures.has(sandbox))
          log.error({ err, sandbox: sandbox.id }, "cannot hand a sandbox over yet");
        failures.set(sandbox, err as Error);
      }
    };
    // Those that were starting when the drain began turn up in a later pass.
    const remaining = (): Sandbox[] => sandboxes.all().filter(({ record }) => record.state !== "paused");
    await captures.settled();
    while (remaining().length > 0) {
      const running = remaining().filter(({ isRunning }) => isRunning);
      await pMap(running, handOver, { concurrency: limits.branchConcurrency });
      if (remaining().length === 0 || performance.now() - progressAtMs > retryMs) break;
      await sleep(failures.size > 0 ? this.#parts.settings.beatMs : POLL_MS);
    }
    await claims.releasePaused({ force: true });
    const stayed = remaining().map((sandbox) => ({
      id: sandbox.id,
      reason: failures.get(sandbox)?.message ?? `it is still ${sandbox.record.state}`,
    }));
    const paused = await this.#awaitResumes(left);
    return { node: member.id, moved: left.length - paused.length, paused, stayed };
  }

  /** Resolves to the ids of those that are still paused. */
  async #awaitResumes(records: SandboxRecord[]): Promise<string[]> {
    const { db, member, nodes, settings } = this.#parts;
    const [ids, names] = [records.map(({ id }) => id), records.flatMap(({ name }) => name ?? [])];
    // A workspace's sandbox has a new id by now.
    const query = `select * from sandboxes where (id = any(?) or name = any(?)) and state in ('paused', 'resuming')`;
    let paused = ids;
    for (let progressAtMs = performance.now(); paused.length > 0; await sleep(POLL_MS)) {
      try {
        const read = () => db.readPrepared<Tables["sandboxes"]>(query, [ids, names]);
        const rows = (await member.read(read)).map(fromRow);
        if (rows.length < paused.length) progressAtMs = performance.now();
        paused = rows.map(({ id }) => id);
        const hasRoom = (await nodes.list()).some(({ status, room }) => status === "ready" && room > 0);
        const isUnderWay = rows.some(
          ({ state, remaining_ms }) => state === "resuming" || (remaining_ms !== undefined && hasRoom),
        );
        if (!isUnderWay || performance.now() - progressAtMs > settings.timeoutMs) break;
      } catch {
        // They are stored, and will be resumed without this node.
        break;
      }
    }
    return paused;
  }
}
