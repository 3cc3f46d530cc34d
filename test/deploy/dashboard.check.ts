// A real Prometheus answers the dashboard's queries, about a hub and a fleet's daemon on this host.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { launchOnFreePort } from "../../scripts/servers/launch.js";
import { OPERATOR_TOKEN, startScene } from "../daemon/users/scene.js";
import { findPeer } from "../support/peers.js";
import { sharedPostgres } from "../support/postgres.js";
import { own } from "../support/services.js";
import { tempDir } from "../support/temp.js";
import { QUERIES } from "./dashboard.js";

/** Scrapes as the PodMonitors do, and returns what gives a query's values. */
async function startPrometheus(pods) {
  const cwd = tempDir();
  const jobs = Object.entries(pods).map(([pod, { url, token }]) => ({
    job_name: pod,
    bearer_token: token,
    static_configs: [{ targets: [new URL(url).host], labels: { namespace: "forkd", pod } }],
  }));
  const settings = { global: { scrape_interval: "1s" }, scrape_configs: jobs };
  writeFileSync(join(cwd, "prometheus.yml"), JSON.stringify(settings));
  const start = (port) => {
    const child = spawn(findPeer("prometheus"), [`--web.listen-address=127.0.0.1:${port}`], { cwd, env: {} });
    own(child);
    return child;
  };
  const { port } = await launchOnFreePort(
    start,
    async (port) => (await fetch(`http://127.0.0.1:${port}/-/ready`)).ok,
  );
  return async (query) => {
    const answer = await (
      await fetch(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`)
    ).json();
    if (answer.error) throw new Error(`${query}: ${answer.error}`);
    return answer.data.result.map(({ value }) => Number(value[1]));
  };
}

it("gets a number for every query of the dashboard", async () => {
  const [{ hub, serve }, postgres] = await Promise.all([startScene(), sharedPostgres()]);
  const daemon = await serve({ database: await postgres.newDatabase(), advertise: "http://127.0.0.1:0" });
  const ask = await startPrometheus({
    hub: { url: hub.url },
    daemon: { url: daemon.url, token: OPERATOR_TOKEN },
  });
  const unanswered = async () => {
    // A rate needs work between two scrapes.
    await daemon.alice.ok("DELETE", `/v1/sandboxes/${(await daemon.alice.spawn()).id}`);
    const found = [];
    for (const query of QUERIES) {
      const values = await ask(query.replaceAll("$namespace", "forkd").replaceAll("$__rate_interval", "1m"));
      if (!values.some(Number.isFinite)) found.push(query);
    }
    return found;
  };
  await expect.poll(unanswered, { timeout: 60_000, interval: 2000 }).toEqual([]);
});
