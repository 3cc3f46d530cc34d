import { freemem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { FleetBranches } from "./branches.js";
import { collectInTurn, endExpired, removeDeadNodes } from "./chores.js";
import { Claims } from "./claims.js";
import { Forwarder } from "./forwarder.js";
import { Moves } from "./moves.js";
import { Needs } from "./needs.js";
import { Nodes } from "./nodes.js";
import { Offer } from "./offer.js";
import type { FleetParts } from "./parts.js";
import { Placement } from "./placement.js";
import { removeNode } from "./remove-node.js";
import { Router } from "./router.js";

/** Guests share most of their memory, so their sizes say little. A node is full when its host nearly is. */
const MIN_FREE_BYTES = 256 << 20;

type Given = Omit<FleetParts, "nodes" | "offer" | "needs" | "placement" | "claims" | "forwarder">;

/** This daemon as a node of a fleet: it joins, sends heartbeats, does its share of the chores, and leaves. */
export class Fleet {
  readonly parts: FleetParts;
  readonly moves: Moves;
  readonly router: Router;
  readonly #stopped = new AbortController();
  readonly #loops: Promise<void>[] = [];
  /** Once a stop has begun: the running sandboxes that went with the node. */
  lostAtStop: string[] | undefined;

  constructor(given: Given, branches: FleetBranches) {
    const { db, settings, member, engine, sandboxes, launcher, snapshots, hub, log } = given;
    const minLeaseMs = settings.timeoutMs - 3 * settings.beatMs;
    this.parts = {
      ...given,
      nodes: new Nodes(db, member, minLeaseMs),
      offer: new Offer(engine, member),
      needs: new Needs(hub, branches, snapshots),
      placement: new Placement(db, minLeaseMs),
      claims: new Claims(member, sandboxes),
      forwarder: new Forwarder(),
    };
    this.moves = new Moves(this.parts);
    this.router = new Router(this.parts, this.moves);
    launcher.findBranch = async (tag) => (await branches.find(tag))?.snapshot;
    member.status = () => ({
      room: freemem() < MIN_FREE_BYTES ? 0 : launcher.room,
      running: launcher.running,
      isDraining: this.moves.isDraining,
    });
    member.onLost = (reason) => {
      const lost = sandboxes.all().filter((sandbox) => sandboxes.forget(sandbox));
      const killed = lost.flatMap(({ id, isRunning }) => (isRunning ? [id] : []));
      for (const sandbox of lost) sandbox.abandon(reason);
      this.lostAtStop?.push(...killed);
      if (!this.#stopped.signal.aborted) log.error({ killed }, "the fleet has given this node up");
    };
  }

  /** An outage of the database leaves it ready, since it can still serve the sandboxes that run. */
  get isReady(): boolean {
    return this.parts.member.isJoined && !this.moves.isDraining;
  }

  /** `port` is where the daemon listens. */
  async join(port: number): Promise<void> {
    const { member, offer, settings, snapshots, noteGarbage } = this.parts;
    const url = new URL(settings.advertise);
    if (url.port === "0") url.port = String(port);
    member.url = url.origin;
    await offer.learnDirectCpus();
    await member.join();
    await offer.publish();

    // Each has a loop of its own, so that no heartbeat waits for the hub, nor a death for a resume.
    let hasTicked = false;
    this.#repeat(settings.beatMs, async () => {
      hasTicked = (await member.beat()) || hasTicked;
    });
    this.#repeat(settings.beatMs / 4, async () => {
      if (!member.isReachable) await member.beat();
      if (!member.isJoined && member.isReachable && !this.lostAtStop) await member.join();
      if (!hasTicked || !member.isAvailable) return;
      hasTicked = false;
      await removeDeadNodes(this.parts);
      await endExpired(this.parts);
    });
    this.#repeatWhileAvailable(settings.beatMs, () => this.#lookAfterOwn());
    this.#repeatWhileAvailable(settings.beatMs, () => this.moves.takeOver());
    this.#repeatWhileAvailable(settings.timeoutMs / 2, async () => {
      if (await snapshots.tidy()) noteGarbage();
      await collectInTurn(this.parts);
    });
  }

  /** Waits for the hub or the database for up to `retryMs`. The stop itself then says what is lost. */
  async prepareStop(action: "kill" | "pause", retryMs: number): Promise<void> {
    const { member, log } = this.parts;
    [member.maxOutageMs, this.lostAtStop] = [retryMs, []];
    if (action === "kill") await this.moves.close();
    else log.info(await this.moves.drain(retryMs), "drained this node");
  }

  /** Once it has no VM. If the database is unavailable, the others find the node dead instead. */
  async leave(): Promise<void> {
    const { member, forwarder, limits, log } = this.parts;
    this.#stopped.abort();
    member.maxOutageMs = 0;
    const node = member.id;
    if (member.isJoined) {
      await member
        .write((tx) => removeNode(tx, node, { ...limits, isLeaving: true }))
        .catch((err) => log.error({ err }, "cannot leave the fleet"));
    }
    member.lose(node);
    forwarder.close();
    // One may be waiting for the hub, and can change nothing any more.
    await Promise.race([Promise.all(this.#loops), sleep(this.parts.settings.beatMs, null, { ref: false })]);
  }

  async #lookAfterOwn(): Promise<void> {
    const { sandboxes, offer, claims, nodes, forwarder } = this.parts;
    await claims.releasePaused();
    for (const node of await nodes.missing(forwarder.nodes)) forwarder.breakOff(node);
    const guests = sandboxes.all().flatMap(({ launched }) => launched?.vm.platform.guest ?? []);
    for (const guest of new Set(guests)) await offer.learnCpu(guest);
    await offer.publish();
  }

  #repeatWhileAvailable(periodMs: number, work: () => Promise<void>): void {
    this.#repeat(periodMs, async () => (this.parts.member.isAvailable ? work() : undefined));
  }

  #repeat(periodMs: number, work: () => Promise<void>): void {
    const { signal } = this.#stopped;
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        await work().catch(
          (err) => signal.aborted || this.parts.log.warn({ err }, "a chore of the fleet failed"),
        );
        await sleep(periodMs, null, { signal }).catch(() => {});
      }
    };
    this.#loops.push(loop());
  }
}
