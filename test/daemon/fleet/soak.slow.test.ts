// Rounds of work on a fleet, each with one fault in its midst. `npm run soak:fleet` runs 200.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { deal, dice } from "../../hub/soak/chance.js";
import { describeWithPeers } from "../../support/peers.js";
import { statusOf } from "../../support/processes.js";
import { until } from "../../support/services.js";
import { ADDRESS, probe } from "../services.js";
import { manifestsIn } from "./scene.js";
import { NODE_TIMEOUT_MS, startCluster } from "./soak-cluster.js";

const SANDBOXES = 5;
const POLL = { timeout: 60_000, interval: 100 };

/** Each strikes, has `meanwhile` done through the other nodes if there is a point in that, and heals. */
const FAULTS = {
  kill: {
    weight: 3,
    async strike({ victim, untilDead, meanwhile }) {
      await victim.stop("SIGKILL");
      await untilDead().then(meanwhile);
      await victim.start();
    },
  },
  freeze: {
    weight: 3,
    async strike({ victim, untilDead, meanwhile }) {
      victim.child.kill("SIGSTOP");
      await untilDead().then(meanwhile);
      victim.child.kill("SIGCONT");
    },
  },
  "brief freeze": {
    weight: 1,
    async strike({ victim, roll }) {
      victim.child.kill("SIGSTOP");
      await sleep(roll(NODE_TIMEOUT_MS));
      victim.child.kill("SIGCONT");
    },
  },
  "one node loses the database": {
    weight: 1,
    async strike({ victim, untilDead, meanwhile }) {
      victim.line.fault = (_, connection) => connection.silence();
      await untilDead().then(meanwhile);
      mend(victim.line);
    },
  },
  "the database goes silent": {
    weight: 1,
    async strike({ nodes, roll }) {
      for (const { line } of nodes) line.fault = (_, connection) => connection.silence();
      await sleep(roll(2 * NODE_TIMEOUT_MS));
      for (const { line } of nodes) mend(line);
    },
  },
  "the database crashes": {
    weight: 2,
    async strike({ postgres, roll }) {
      await postgres.stop();
      await sleep(roll(NODE_TIMEOUT_MS));
      await postgres.startAgain();
    },
  },
  stop: {
    weight: 1,
    strike: ({ victim }) => victim.stop("SIGTERM").then(() => victim.start()),
  },
};
const ROUNDS = Number(process.env.FORKD_SOAK_ROUNDS ?? Object.keys(FAULTS).length);

function mend(line) {
  line.fault = () => {};
  line.resetSilent();
}

/** What clients have been told, and so what has to hold. */
class Ledger {
  /**
   * By id: the `value` in its memory, and whether the last thing acknowledged of it `isPaused` or `isKilled`.
   * With `mayEnd` or `mayRun`, a kill or a resume has gone unanswered.
   */
  live = new Map();
  ended = new Set();
  counts = {
    pauses: 0,
    resumes: 0,
    cut: 0,
    "ended with a node": 0,
    "healthy nodes lost": 0,
    "values read": 0,
  };
  #cluster;
  #vms = new Set();
  #read = 0;
  #resumes = new Map();

  constructor(cluster) {
    this.#cluster = cluster;
  }

  /** Undefined if the outcome is unknown. */
  async call(node, method, path, body) {
    const answer = await node.call(method, `/v1/sandboxes${path}`, body).catch(() => undefined);
    expect(answer?.status, JSON.stringify(answer?.body)).not.toBe(500);
    if (answer && answer.status < 500) return answer;
    this.counts.cut++;
  }

  /** One request for each sandbox, and two for a resume. */
  work(nodes, roll) {
    const any = () => nodes[roll(nodes.length)];
    const act = async ([id, known], [first, second], choice) => {
      if (known.isBusy) return;
      known.isBusy = true;
      if (choice === 0) {
        known.mayEnd = true;
        known.isKilled ||= (await this.call(first, "DELETE", `/${id}`))?.status === 204;
      } else if (known.state === "running") {
        const isPaused = (await this.call(first, "POST", `/${id}/pause`))?.status === 200;
        if (isPaused) Object.assign(known, { state: "paused", isPaused });
        this.counts.pauses += Number(isPaused);
      } else if (choice > 3) {
        const answers = await Promise.all(
          [first, second].map((node) => this.call(node, "POST", `/${id}/resume`)),
        );
        const resumed = answers.filter((answer) => answer?.status === 200).length;
        known.mayRun ||= answers.includes(undefined);
        expect(resumed, `resumes of ${id}`).toBeLessThan(2);
        if (resumed) Object.assign(known, { state: "running", isPaused: false });
        this.counts.resumes += resumed;
      }
      known.isBusy = false;
    };
    const spawns = Array.from({ length: Math.max(0, SANDBOXES - this.live.size) }, async () => {
      const [made] = (await this.call(any(), "POST", "", probe))?.body ?? [];
      if (made) this.live.set(made.id, { state: "running" });
    });
    return Promise.all([...[...this.live].map((entry) => act(entry, [any(), any()], roll(14))), ...spawns]);
  }

  /** What is wrong for now: the fleet may still be settling. */
  async #unsettled() {
    const { rows, nodes, journal } = this.#cluster;
    const members = await rows("select id, url from nodes");
    const records = await rows("select id, node, state, details::json from sandboxes");
    const entries = journal();
    for (const { pid, resumed } of entries.slice(this.#read)) {
      this.#vms.add(pid);
      if (!resumed) continue;
      expect(this.#resumes.get(resumed) ?? pid, `${resumed} ran twice`).toBe(pid);
      this.#resumes.set(resumed, pid);
    }
    this.#read = entries.length;
    for (const pid of this.#vms) if (!statusOf(pid)) this.#vms.delete(pid);
    const running = records.filter(({ state }) => state === "running");
    const urls = (list) => String(list.map(({ url }) => url).sort());
    const faults = [
      urls(members) !== urls(nodes) && `the nodes are ${urls(members)}`,
      ...records.map(({ id, state, node }) => {
        const isSettled = state === "running" ? members.some((each) => each.id === node) : node === "";
        return state !== "ended" && !isSettled && `${id} is ${state} on ${node}`;
      }),
      ...[...this.#vms].map(
        (pid) => !running.some(({ details }) => details.vm.pid === pid) && `VM ${pid} has no record`,
      ),
      ...running.map(({ id, details }) => !this.#vms.has(details.vm.pid) && `${id} has no VM`),
    ];
    return { faults: faults.filter(Boolean), records, members };
  }

  async check(next) {
    let found;
    for (const startMs = Date.now(); Date.now() - startMs < POLL.timeout; await sleep(POLL.interval)) {
      found = await this.#unsettled();
      if (found.faults.length === 0) break;
    }
    expect(found.faults).toEqual([]);
    for (const id of this.live.keys()) expect(found.records.map((each) => each.id)).toContain(id);
    for (const { id, state, node, details } of found.records) {
      if (this.ended.has(id)) expect(state, `${id} had ended`).toBe("ended");
      else if (state === "ended") this.#checkEnding(id, details);
      else {
        // One that is unknown was spawned by a request whose answer was lost.
        const known = this.live.get(id) ?? this.live.set(id, {}).get(id);
        expect(known.isKilled, `${id} outlived its kill`).toBeFalsy();
        if (known.isPaused && !known.mayRun) expect(state, `the pause of ${id} was undone`).toBe("paused");
        Object.assign(known, { state, isPaused: state === "paused", mayRun: false });
        if (state !== "running") continue;
        const { url } = found.members.find((member) => member.id === node);
        const { ask } = this.#cluster.nodes.find((each) => each.url === url);
        const value = await ask(id, "load", ADDRESS);
        // On a loaded machine a healthy node, too, can miss so short a timeout.
        if (value === undefined) continue;
        if (known.value !== undefined) expect(value, `the memory of ${id}`).toBe(known.value);
        this.counts["values read"] += Number(known.value !== undefined);
        known.value = (await ask(id, "store", ADDRESS, next)) === undefined ? undefined : next;
      }
    }
  }

  #checkEnding(id, { ending, events }) {
    const { isPaused, mayEnd, mayRun } = this.live.get(id) ?? {};
    this.live.delete(id);
    this.ended.add(id);
    if (mayEnd && ending.reason === "it was killed") return;
    expect(ending.reason).toMatch(/^its node .* died/);
    this.counts["ended with a node"]++;
    // A resume may have been committed although its answer was lost.
    const last = events.findLast(({ message }) => /^(paused|resumed)/.test(message));
    if (isPaused) expect(mayRun && last?.message, `the pause of ${id} was lost`).toBe("resumed");
  }
}

describeWithPeers(["postgres"], "a fleet", () => {
  it(`keeps its promises through ${ROUNDS} faults`, { timeout: 120_000 + ROUNDS * 20_000 }, async ({
    onTestFailed,
  }) => {
    const cluster = await startCluster();
    const { nodes, rows, hub } = cluster;
    onTestFailed(() => {
      for (const { log } of nodes) console.log(readFileSync(log, "utf8").split("\n").slice(-12).join("\n"));
    });
    const [ledger, faults, struck] = [new Ledger(cluster), deal(FAULTS, dice("faults")), {}];
    await ledger.work(nodes, dice("first"));
    await ledger.check(1);
    for (let round = 1; round <= ROUNDS; round++) {
      const [roll, name] = [dice(`round ${round}`), faults.next().value];
      const victim = nodes[roll(nodes.length)];
      const others = nodes.filter((node) => node !== victim);
      const untilDead = () =>
        until(async () => !(await rows(`select from nodes where url = '${victim.url}'`))[0]);
      const meanwhile = () => ledger.work(others, dice(`meanwhile ${round}`));
      const healthy = await rows(`select id from nodes where url <> '${victim.url}'`);
      const fault = sleep(roll(250)).then(() =>
        FAULTS[name].strike({ ...cluster, victim, roll, untilDead, meanwhile }),
      );
      await Promise.all([ledger.work(nodes, dice(`work ${round}`)), fault])
        .then(() => ledger.check(round + 1))
        .catch((error) =>
          Promise.reject(Object.assign(error, { message: `round ${round}, ${name}: ${error.message}` })),
        );
      // A loaded machine can starve one for so short a timeout, so this is only counted.
      const members = new Set((await rows("select id from nodes")).map(({ id }) => id));
      ledger.counts["healthy nodes lost"] += healthy.filter(({ id }) => !members.has(id)).length;
      struck[name] = (struck[name] ?? 0) + 1;
      if (round % 20 === 0) console.log(`round ${round}: ${JSON.stringify(ledger.counts)}`);
    }

    for (const [id, known] of [...ledger.live].filter(([, { isPaused }]) => isPaused)) {
      known.mayRun = true;
      await until(() => ledger.call(nodes[0], "POST", `/${id}/resume`));
    }
    await ledger.check(0);
    expect(
      [...ledger.live].filter(([, { isPaused }]) => isPaused),
      "cannot be resumed",
    ).toEqual([]);
    for (const [id, known] of ledger.live) {
      known.mayEnd = true;
      await until(() => ledger.call(nodes[0], "DELETE", `/${id}`));
    }
    await ledger.check(0);
    const [{ repository }] = await rows("select repository from fleet");
    const left = async () => [
      ...manifestsIn(hub, repository),
      ...(await rows("select name from hub_snapshots")),
    ];
    await expect.poll(left, POLL).toEqual([]);
    console.log(JSON.stringify({ ...struck, ...ledger.counts }));
    expect(ledger.counts.pauses).toBeGreaterThan(0);
  });
});
