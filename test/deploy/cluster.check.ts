// The checks of `npm run test:cluster`. They build on each other.
import { randomUUID } from "node:crypto";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, expect, it } from "vitest";
import { fromImage } from "../../runtime/bake/from-image.js";
import { CLUSTER_CACHE } from "../../scripts/cluster/node-disks.js";
import { addBusybox } from "../../scripts/hosts/disks.js";
import { packagePath } from "../../store/package-root.js";
import { push } from "../../store/transfer/index.js";
import { clientOf } from "../daemon/users/scene.js";
import { openEngine } from "../support/guests.js";
import { tempDir } from "../support/temp.js";
import { NAMESPACE, startCluster } from "./cluster.js";
import { helm } from "./helm.js";

const SLOWLY = { timeout: 600_000, interval: 1000 };
/** One emulated CPU runs it all. */
const SLACK = {
  "hub.replicas": 1,
  "daemon.replicas": 1,
  "hub.resources": { requests: { cpu: "100m", memory: "256Mi" } },
  "daemon.resources": { requests: { cpu: "100m", memory: "256Mi" } },
  "daemon.env": { FORKD_NODE_TIMEOUT: "60s" },
  "probes.readiness": { periodSeconds: 10, timeoutSeconds: 30 },
  "probes.liveness": { periodSeconds: 30, timeoutSeconds: 30, failureThreshold: 6 },
};

let store, cluster, values, daemons, alice, sandbox;

/** A busybox guest with a process that keeps a variable, for the CPU that the node has too. */
async function bakeGuest() {
  const [image, engine] = [tempDir(), await openEngine(join(CLUSTER_CACHE, "guest"), { route: "emulated" })];
  if (await engine.store.summarizeTag("tiny")) return engine.store;
  addBusybox(image);
  cpSync(packagePath("test/hosts/guest"), join(image, "usr/bin"), { recursive: true });
  const machine = { memoryMib: 128, diskMib: 64 };
  await fromImage(engine, image, {
    tag: "tiny",
    ...machine,
    steps: [{ kind: "exec", command: "keeper baked" }],
  });
  await engine.close();
  return engine.store;
}

beforeAll(async () => {
  store = await bakeGuest();
  cluster = await startCluster();
  values = {
    ...SLACK,
    "image.tag": "1",
    "hub.storage": cluster.storage,
    "hub.envFrom": [{ secretRef: { name: "s3" } }],
    "hub.serviceType": "NodePort",
    "daemon.serviceType": "NodePort",
    "daemon.kvmGroup": 104,
    "daemon.users.enabled": true,
    "metrics.dashboard": true,
  };
});

beforeEach(({ onTestFailed }) =>
  onTestFailed(async () => {
    for (const { involvedObject, message } of (await cluster.call("GET", "events")).items)
      console.error(`${involvedObject.name}: ${message}`);
    console.error(await cluster.node.sh("tail -n 20 /var/log/*.log /var/log/pods/*/*/*.log || true"));
  }),
);

const release = (verb, more) =>
  helm(`${verb} -n ${NAMESPACE} --wait --timeout 10m forkd`, { ...values, ...more }, cluster.kubeconfig);
const inSandbox = async (script) =>
  (await alice.ok("POST", `/v1/sandboxes/${sandbox.id}/exec`, { args: ["sh", "-c", script] })).stdout;
const restartsOf = (pods) => pods.map(({ status }) => status.containerStatuses[0].restartCount);
const fuseMounts = () =>
  cluster.node.sh("cat /proc/[0-9]*/mounts 2>/dev/null | grep '^forkd .* fuse' || true");

it("installs under the restricted security standard, without lazy fetching", async () => {
  await cluster.enforce("restricted");
  await release("install", { "daemon.lazyFetch": false });
  daemons = await cluster.podsOf("daemon");
  expect(restartsOf([...daemons, ...(await cluster.podsOf("hub"))])).toEqual([0, 0]);
});

it("forks a user's snapshot through the Services", async () => {
  const [hub, daemon] = [await cluster.urlOf("hub"), await cluster.urlOf("daemon")];
  for (const url of [hub, daemon])
    await expect
      .poll(() => fetch(`${url}/readyz`, { signal: AbortSignal.timeout(5000) }), SLOWLY)
      .toMatchObject({ status: 200 });
  const admin = clientOf(`${hub}/api/v1`, cluster.tokens.hub);
  await admin.ok("POST", "/accounts", { name: "alice" });
  const { secret } = await admin.ok("POST", "/tokens", { user: "alice" });
  await push(store, await store.getTag("tiny"), "alice/tiny", { hub, token: secret });

  alice = clientOf(daemon, secret);
  sandbox = await alice.spawn({ snapshot_tag: "alice/tiny", ttl_secs: 3600 });
  expect(await inSandbox("kept")).toBe("baked");
  expect(await fuseMounts()).toBe("");
  const logs = await cluster.node.sh("cat /var/log/pods/*/daemon/*.log");
  expect(logs).toMatch(/stdout .*\/v1\/sandboxes.*"alice"/);
});

it("keeps the sandbox over a rolling upgrade, which resumes it lazily", async () => {
  const [variable, file] = [randomUUID(), randomUUID()];
  await inSandbox(`kept ${variable} && echo ${file} >/file`);
  await cluster.enforce("privileged");
  await release("upgrade", { "image.tag": "2" });
  const images = async () =>
    (await cluster.call("GET", "pods")).items.map(({ spec }) => spec.containers[0].image);
  await expect.poll(images, SLOWLY).toEqual(Array(2).fill("registry.test/forkd:2"));

  const state = "echo 3 >/proc/sys/vm/drop_caches && echo $(kept) $(cat /file)";
  expect(await inSandbox(state)).toBe(`${variable} ${file}\n`);
  expect((await alice.ok("GET", `/v1/sandboxes/${sandbox.id}`)).node).not.toBe(sandbox.node);
  expect(await fuseMounts()).toContain("user_id=1000");
  daemons = await cluster.podsOf("daemon");
  expect(restartsOf(daemons)).toEqual([0]);
});

async function outcomeOf(pod) {
  const ended = async () => (await pod())?.status.containerStatuses?.[0].state.terminated;
  await expect.poll(ended, SLOWLY).toBeDefined();
  return ended();
}

it("collects with the CronJob's pod", async () => {
  const { spec } = (await cluster.call("GET", "batch/v1/cronjobs/forkd-collection")).spec.jobTemplate;
  await cluster.call("POST", "batch/v1/jobs", { metadata: { name: "now" }, spec });
  const outcome = await outcomeOf(async () => (await cluster.podsOf("collection"))[0]);
  expect(outcome).toMatchObject({ exitCode: 0 });
});

it("needs each right that the daemon's pod has", async () => {
  const tries = [
    "true </dev/kvm && echo kvm",
    "true </dev/fuse && echo fuse",
    "unshare --user --map-current-user --mount true && echo mount",
  ];
  const script = `exec >/dev/termination-log; ${tries.map((each) => `(${each});`).join(" ")}`;
  const removals = {
    nothing() {},
    devices: (_, container) => delete container.resources,
    group: (pod) => delete pod.securityContext.supplementalGroups,
    seccomp: (_, container) => delete container.securityContext.seccompProfile,
    apparmor: (_, container) => delete container.securityContext.appArmorProfile,
  };
  for (const [name, remove] of Object.entries(removals)) {
    const { image, securityContext, resources } = structuredClone(daemons[0].spec.containers[0]);
    const container = { name, image, securityContext, resources, command: ["sh", "-c", script] };
    const spec = {
      securityContext: structuredClone(daemons[0].spec.securityContext),
      ...{ automountServiceAccountToken: false, restartPolicy: "Never", containers: [container] },
    };
    remove(spec, container);
    await cluster.call("POST", "pods", { metadata: { name }, spec });
  }
  const works = {};
  for (const name of Object.keys(removals)) {
    works[name] = (await outcomeOf(() => cluster.call("GET", `pods/${name}`))).message?.match(/\w+/g).join();
  }
  expect(works).toEqual({
    nothing: "kvm,fuse,mount",
    devices: "mount",
    group: "fuse,mount",
    seccomp: "kvm,fuse",
    apparmor: "kvm,fuse",
  });
});

it("lets one daemon be evicted at a time", async () => {
  await cluster.call("PATCH", "apps/v1/deployments/forkd-daemon", { spec: { replicas: 2 } });
  const budget = () => cluster.call("GET", "policy/v1/poddisruptionbudgets/forkd-daemon");
  await expect.poll(async () => (await budget()).status, SLOWLY).toMatchObject({ currentHealthy: 2 });
  const codes = [];
  for (const { name } of (await cluster.podsOf("daemon")).map(({ metadata }) => metadata)) {
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } };
    codes.push((await cluster.call("POST", `pods/${name}/eviction`, eviction)).code);
  }
  expect(codes).toEqual([201, 429]);
});
