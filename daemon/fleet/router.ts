import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Next } from "hono";
import { LRUCache } from "lru-cache";
import pMap from "p-map";
import { HttpError } from "../../server/errors.js";
import { ANY_NODE, ID_PREFIX, NO_NODE, type SandboxRecord, WHOLE_ID } from "../records/record.js";
import { ambiguous } from "../sandboxes/errors.js";
import type { Sandbox } from "../sandboxes/sandbox.js";
import { type Call, isPlaced, relay, replaceAnswer } from "./call.js";
import { noRoom, unavailable } from "./errors.js";
import { hopsOf, NODE_HEADER, type Node } from "./forwarder.js";
import type { Moves } from "./moves.js";
import type { FleetParts } from "./parts.js";
import { place, throwIfLacking } from "./place.js";
import type { Need } from "./placement.js";
import { changesStore, intentOf, readBody, readSpawn, type Spawn, workspaceOf } from "./read-request.js";

/** A sandbox may move while a request follows it, but not for ever. */
const MAX_HOPS = 4;
const POLL_MS = 50;
const PARALLEL_NODES = 16;

type Whereabouts = Pick<SandboxRecord, "id" | "node"> & Partial<SandboxRecord>;

/** Middleware that takes each request to the node where it has to run. The handlers then know only their own node. */
export class Router {
  readonly #parts: FleetParts;
  readonly #moves: Moves;
  /** Where running sandboxes were last seen, so that they can be used while the database is unavailable. */
  readonly #lastSeen = new LRUCache<string, Whereabouts>({ max: 100_000 });

  constructor(parts: FleetParts, moves: Moves) {
    this.#parts = parts;
    this.#moves = moves;
  }

  /** For the REST API and E2B's control API, after their check of credentials. */
  async route(c: Call, next: Next): Promise<void> {
    const { member, offer } = this.#parts;
    const route = `${c.req.method} ${c.req.path}`;
    const typed = c.var.sandboxId ?? c.var.ownParams?.name ?? workspaceOf(c.req.path);
    if (typed) return this.#toSandbox(c, next, typed);
    const spawn = await readSpawn(c);
    if (spawn) return this.#spawn(c, next, spawn);
    if (route === "POST /v1/drain") return this.#toNode(c, next, c.req.query("node"));
    await next();
    if (route === "GET /v1/stats" && !c.req.header(NODE_HEADER) && c.res.ok) await this.#addStats(c);
    // Or a spawn through another node could miss a snapshot that its client has just made.
    if (changesStore(c.req) && member.isAvailable) await offer.publish().catch(() => {});
  }

  /** Of a sandbox that was last seen running on another node. It needs no database. */
  ownerOf(id: string): string | undefined {
    const last = this.#lastSeen.peek(id);
    return last?.id === id ? last.owner : undefined;
  }

  /**
   * For a request whose credential only the sandbox's own node can check, and that is of no use to a paused one.
   * Anyone may send it, so it gets no further with less than a whole id.
   */
  intoSandbox(c: Call, next: Next, id: string): Promise<void> {
    return WHOLE_ID.test(id) ? this.#toSandbox(c, next, id, { mustRun: true }) : next();
  }

  /** If there is no such sandbox, the handlers say so. */
  async #toSandbox(c: Call, next: Next, typed: string, { mustRun = false } = {}): Promise<void> {
    const { member, sandboxes, claims, settings } = this.#parts;
    const serve = async (): Promise<void> => {
      await next();
      if (isPlaced(c)) throwIfLacking(c, 1);
    };
    await this.#checkAddressee(c);
    const startMs = performance.now();
    for (let waitedMs = 0; waitedMs < settings.timeoutMs; waitedMs = performance.now() - startMs) {
      const found = sandboxes.exactly(typed)?.record ?? (await this.#locate(typed));
      if (!found || (mustRun && found.state === "paused" && !isWaiting(found as SandboxRecord)))
        return next();
      if (c.var.sandboxId) c.set("sandboxId", found.id);
      const own = sandboxes.exactly(found.id);
      const move = own && (claims.leaving(own) ?? (isArriving(own.record) && own.settled()));
      if (move) return move.then(() => this.#toSandbox(c, next, typed, { mustRun }));
      if (own && this.#hasToMove(c, own.record)) await claims.releasePaused({ among: [own] });
      else if (own && !isWaiting(own.record)) return claims.use(own, serve);
      else if (![NO_NODE, ANY_NODE, member.id].includes(found.node)) return this.#toHolder(c, found);
      else if (found.state === "paused") {
        const isOverdue = waitedMs > settings.timeoutMs / 2;
        if (await this.#tryPaused(c, found as SandboxRecord, serve, isOverdue)) return;
      }
      await sleep(POLL_MS);
    }
    throw unavailable(`the sandbox ${typed} is on its way to another node`);
  }

  /** Another request has claimed the record for this node, which must not decide where it resumes. */
  #hasToMove(c: Call, record: SandboxRecord): boolean {
    if (record.state !== "paused" || intentOf(c.req) !== "resume" || isPlaced(c)) return false;
    return !this.#moves.canResume(record);
  }

  /** Resolves to whether the request has been answered. If not, the record has changed, or soon will. */
  async #tryPaused(
    c: Call,
    record: SandboxRecord,
    serve: (sandbox: Sandbox) => Promise<void>,
    isOverdue: boolean,
  ): Promise<boolean> {
    const { member, claims, needs } = this.#parts;
    const intent = intentOf(c.req);
    // Its client never paused it, and must not find it paused. But no node may have its CPU or its volumes.
    if (isWaiting(record) && intent !== "kill" && (intent === "use" || !(isOverdue || isPlaced(c)))) {
      if (await this.#moves.tryResume(record)) return false;
      if (await this.#hasRoom(await needs.ofResume(record))) return false;
      if (intent !== "look") throw noRoom(1);
    }
    const here = (): Promise<boolean> => claims.claim(record.id, serve);
    if (intent !== "resume") return here();
    if (isPlaced(c)) return member.status().room > 0 ? here() : Promise.reject(noRoom(1));
    await readBody(c);
    return place(c, this.#parts, await needs.ofResume(record), here);
  }

  async #spawn(c: Call, next: Next, { names, ...options }: Spawn): Promise<void> {
    const { member, needs, offer } = this.#parts;
    await this.#checkAddressee(c);
    if (isPlaced(c)) {
      if (member.status().room < options.n) throw noRoom(options.n);
      return next().then(() => throwIfLacking(c, options.n));
    }
    member.checkAvailable();
    const { caller } = c.var;
    if (!caller) await offer.publishIfNew(names);
    const need = await (caller ? needs.ofUser(caller, names, options.n) : needs.ofSpawn(names, options));
    if (!need) return next();
    await place(c, this.#parts, need, () => next().then(() => true));
  }

  async #hasRoom(need: Need): Promise<boolean> {
    const { member, placement } = this.#parts;
    return !(await member.read(() => placement.candidates(need).next())).done;
  }

  /** Refuses what was forwarded to an earlier node at this address. It may have lain here since that one hung. */
  async #checkAddressee(c: Call): Promise<void> {
    const { member } = this.#parts;
    await member.confirm();
    if ((c.req.header(NODE_HEADER) ?? member.id) === member.id) return;
    throw isPlaced(c) ? noRoom(1) : this.#silentNode();
  }

  #silentNode(): HttpError {
    return unavailable(
      "the sandbox's node does not answer",
      `Try again. After ${this.#parts.settings.timeoutMs / 1000} s of silence it counts as dead, and its running sandboxes end.`,
    );
  }

  async #locate(typed: string): Promise<Whereabouts | undefined> {
    const { records, sandboxes, member } = this.#parts;
    let found: SandboxRecord[];
    try {
      found = await records.find(typed);
    } catch (error) {
      const last = this.#lastSeen.get(typed);
      if (last) return last;
      throw error;
    }
    if (found.length > 1) throw ambiguous(typed, found);
    const [record] = found;
    if (record?.state === "running" && record.node !== member.id)
      this.#lastSeen.set(typed, { id: record.id, node: record.node, owner: record.owner });
    else this.#lastSeen.delete(typed);
    if (record) return record;
    const [ended] = await records.listEnded(1, ID_PREFIX.test(typed) ? { idPrefix: typed } : { name: typed });
    if (ended) sandboxes.noteEnded(ended);
    return undefined;
  }

  async #toHolder(c: Call, { node }: Whereabouts): Promise<void> {
    const holder = hopsOf(c.env.incoming) < MAX_HOPS ? await this.#parts.nodes.find(node) : undefined;
    if (!(holder && (await relay(c, this.#parts.forwarder, holder)))) throw this.#silentNode();
  }

  async #toNode(c: Call, next: Next, id: string | undefined): Promise<void> {
    const { member, nodes } = this.#parts;
    if (id === undefined || id === member.id) return next();
    const node = /^[\w-]+$/.test(id) && hopsOf(c.env.incoming) === 0 ? await nodes.find(id) : undefined;
    if (!node) throw new HttpError(404, `there is no node ${id}`, { hint: "`forkd nodes` lists them." });
    if (!(await relay(c, this.#parts.forwarder, node))) throw unavailable(`the node ${id} does not answer`);
  }

  /** Only its own node can measure a sandbox. One that does not answer is left out. */
  async #addStats(c: Call): Promise<void> {
    const { member, nodes, forwarder } = this.#parts;
    const others = (await nodes.list()).filter(
      ({ id, sandboxes, status }) => id !== member.id && sandboxes > 0 && status !== "silent",
    );
    const ask = async (node: Node): Promise<unknown> => {
      const answer = await forwarder.ask(c.env.incoming, node);
      return answer ? json(answer).catch(() => []) : [];
    };
    const lists = [await c.res.json(), ...(await pMap(others, ask, { concurrency: PARALLEL_NODES }))];
    replaceAnswer(c, Response.json(lists.flat()));
  }
}

/** A drain has paused it, and this node is resuming it. */
function isArriving({ state, remaining_ms }: SandboxRecord): boolean {
  return state === "resuming" && remaining_ms !== undefined;
}

/** A drain has paused it, and no node has begun to resume it. */
function isWaiting({ state, remaining_ms }: SandboxRecord): boolean {
  return state === "paused" && remaining_ms !== undefined;
}
