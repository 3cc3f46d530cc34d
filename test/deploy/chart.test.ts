// What can be told without a cluster. `npm run test:cluster` runs the chart.
import { readFileSync } from "node:fs";
import { Command } from "commander";
import { expect, it } from "vitest";
import { define as defineServe } from "../../cli/commands/serve.js";
import { createMetrics as daemonMetrics } from "../../daemon/rest/metrics.js";
import { createMetrics as hubMetrics } from "../../hub/http/metrics.js";
import { packagePath } from "../../store/package-root.js";
import { describeWithPeers } from "../support/peers.js";
import { QUERIES } from "./dashboard.js";
import { helm } from "./helm.js";

const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
const DIGEST = `sha256:${"0".repeat(64)}`;
const POD = {
  env: { NOTE: "a: 'b' # c" },
  volumes: [{ name: "authority", configMap: { name: "authority" } }],
  volumeMounts: [{ name: "authority", mountPath: "/etc/authority" }],
  podLabels: { team: "agents" },
  podAnnotations: { owner: "agents" },
  priorityClassName: "high",
};
const EVERY_OPTION = {
  image: { repository: "registry.test/forkd", digest: DIGEST, pullSecrets: ["registry"] },
  hub: { ...POD, storage: "s3://bucket/hub", serviceAccountName: "hub" },
  daemon: {
    ...POD,
    kvmGroup: 104,
    seccompProfile: "forkd.json",
    diskSize: "100Gi",
    users: { enabled: true },
  },
  metrics: { podMonitors: true, labels: { release: "prometheus" }, dashboard: true },
};

describeWithPeers(["helm"], "the chart", () => {
  it("passes Helm's lint with every option on", () => helm("lint --strict", EVERY_OPTION));

  it("gives each option to the hub, the daemon and the collection", async () => {
    const rendered = await helm("template", EVERY_OPTION);
    const lines = [
      "team: agents",
      "owner: agents",
      'priorityClassName: "high"',
      "/etc/authority",
      "configMap:",
      "'b' # c",
    ];
    for (const line of lines) expect(rendered.split(line).length - 1, line).toBe(3);
    expect(rendered.match(/image: .*/g)).toEqual(
      Array(4).fill(`image: "registry.test/forkd:${version}@${DIGEST}"`),
    );
    expect(rendered.match(/^kind: PodMonitor$|^ {4}release: prometheus$/gm)).toHaveLength(4);
  });

  it("sets only variables that the daemon reads", async () => {
    const serve = new Command();
    defineServe(serve);
    const known = serve.options.map(({ envVar }) => envVar);
    const rendered = await helm("template --show-only templates/daemon.yaml", EVERY_OPTION);
    expect(rendered.match(/FORKD_\w+(?=,|$)/gm).filter((name) => !known.includes(name))).toEqual([
      // These have no flag.
      ...["FORKD_HOME", "FORKD_CACHE", "FORKD_PRIVATE_RANGES", "FORKD_HUB_TOKEN"],
    ]);
  });

  it.each([
    [{ "image.repository": "" }, "Set image.repository"],
    [{ "hub.storage": "" }, "Set hub.storage"],
    [{ "daemon.replica": 3 }, "'replica' not allowed"],
  ])("refuses %j", (values, words) => expect(helm("template", values)).rejects.toThrow(words));
});

it("has every metric that the dashboard shows", () => {
  const registries = [hubMetrics(), daemonMetrics({ fleet: { parts: {} } }, version)].map(
    ({ registry }) => registry,
  );
  const offered = registries.flatMap((registry) => registry.getMetricsAsArray().map(({ name }) => name));
  const shown = QUERIES.join().match(/forkd_\w+/g);
  expect(shown.filter((name) => !offered.includes(name.replace(/_(bucket|count)$/, "")))).toEqual([]);
});
