import { randomBytes } from "node:crypto";
import type { Platform } from "../../schemas/platform.js";
import type { Database } from "../../server/db/database.js";
import type { Tables } from "../records/tables.js";
import { type CpuKind, canResume } from "./cpu-kinds.js";

/** Each query reads about this many rows of an index, however large the fleet is. */
const SAMPLE = 8;
const ALL = 1_000_000;

/** A node that has the snapshot is preferred until it runs this many, and twice as many as the idlest node. */
const SLACK = 16;

const COLUMNS = "id, url, room, running, cpu";
const HAS_ROOM = "room >= ? and expires > (select clock from fleet) + ?";
const holdersFrom = (side: string, sample: number): string => `(
  select found.* from node_tags,
    lateral (select ${COLUMNS} from nodes where id = node and ${HAS_ROOM} limit 1) found
  where tag = ? and fits = ? and node ${side} ? order by node limit ${sample})`;
/** Ids are random, so those that follow a random one are a sample. */
const holders = (sample: number): string =>
  `${holdersFrom(">=", sample)} union all ${holdersFrom("<", sample)} limit ${sample}`;
const roomiest = (sample: number): string => `
  select found.* from unnest(?::text[]) kind,
    lateral (select ${COLUMNS} from nodes where cpu = kind and ${HAS_ROOM}
      order by room desc limit ${sample}) found`;
const IDLEST = `select running from nodes where ${HAS_ROOM} order by running limit 1`;
const KINDS = "select id, facts from cpus where (select true from nodes where cpu = cpus.id limit 1)";
const IS_HELD = "select node from node_tags where tag = ? limit 1";

export interface Candidate {
  id: string;
  url: string;
  room: number;
  running: number;
  cpu: string;
}

/** What a new or resumed sandbox asks of a node. */
export interface Need {
  n: number;
  /** The names under which a node's store would have its snapshot, or most of it. */
  tags: string[];
  /** Where it is known already. */
  platform?: Platform | undefined;
  /**
   * Asked only when no node that has the snapshot takes it. Gives the platforms that a node could fetch it for,
   * which are none if that cannot be told; or undefined if it cannot be fetched.
   */
  askHub(): Promise<Platform[] | undefined>;
}

/** Chooses nodes. A node's room may have gone by the time it is asked, so each has the last word. */
export class Placement {
  readonly #db: Database<Tables>;
  readonly #minLeaseMs: number;

  /** A node with less than `minLeaseMs` to live has missed heartbeats, and gets nothing new. */
  constructor(db: Database<Tables>, minLeaseMs: number) {
    this.#db = db;
    this.#minLeaseMs = minLeaseMs;
  }

  /** Best first. A node may come twice. They are a sample, unless `isExhaustive`. */
  async *candidates(need: Need, { isExhaustive = false } = {}): AsyncGenerator<Candidate> {
    const { n, tags, platform, askHub } = need;
    const sample = isExhaustive ? ALL : SAMPLE;
    const exact = platform && (await this.#kindsFor([platform]));
    const crowded: Candidate[] = [];
    let idlest: number | undefined;
    for (const tag of tags) {
      for (const node of await this.#holders(tag, 1, n, sample)) {
        if (exact && !exact.fitting.includes(node.cpu)) continue;
        if (node.running > SLACK) idlest ??= await this.#idlest(n);
        if (node.running > Math.max(SLACK, 2 * (idlest ?? 0))) crowded.push(node);
        else yield node;
      }
    }

    const platforms = platform ? [platform] : await askHub();
    // A crowded node is better than a fetch that may fail.
    if (!platforms?.length) yield* crowded;
    if (!platforms && (await this.#isHeld(tags))) {
      // Only those that have it can run it, if need be by booting its disk again.
      for (const tag of tags) yield* await this.#holders(tag, 0, n, sample);
      return;
    }
    const { fitting, all } = exact ?? (await this.#kindsFor(platforms ?? []));
    // With no fitting CPU in the whole fleet, any node boots its disk again, or says why it cannot.
    const kinds = fitting.length > 0 ? fitting : all;
    const others = await this.#db.readPrepared<Candidate>(roomiest(sample), [kinds, n, this.#minLeaseMs]);
    yield* byChance(others.filter(({ id }) => !crowded.some((node) => node.id === id)));
    yield* crowded;
  }

  async #holders(tag: string, fits: number, n: number, sample: number): Promise<Candidate[]> {
    const values = [n, this.#minLeaseMs, tag, fits, `node-${randomBytes(6).toString("hex")}`];
    return byChance(await this.#db.readPrepared<Candidate>(holders(sample), [...values, ...values]));
  }

  async #idlest(n: number): Promise<number> {
    return (await this.#db.readPrepared<Candidate>(IDLEST, [n, this.#minLeaseMs]))[0]?.running ?? 0;
  }

  async #isHeld(tags: string[]): Promise<boolean> {
    for (const tag of tags) if ((await this.#db.readPrepared(IS_HELD, [tag])).length > 0) return true;
    return false;
  }

  async #kindsFor(platforms: Platform[]): Promise<Record<"fitting" | "all", string[]>> {
    const rows = await this.#db.readPrepared<Tables["cpus"]>(KINDS, []);
    const fits = (kind: CpuKind): boolean => platforms.some((platform) => canResume(kind, platform));
    return {
      fitting: rows.filter(({ facts }) => fits(JSON.parse(facts))).map(({ id }) => id),
      all: rows.map(({ id }) => id),
    };
  }
}

/** Shuffled so that a node's chance to come first is its share of the room. A burst then spreads out. */
function byChance(nodes: Candidate[]): Candidate[] {
  return nodes
    .map((node) => ({ node, key: Math.log(Math.random()) / node.room }))
    .sort((a, b) => b.key - a.key)
    .map(({ node }) => node);
}
