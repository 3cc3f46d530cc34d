import { randomBytes } from "node:crypto";
import { sharedMinio } from "../support/minio.js";
import { sharedPostgres } from "../support/postgres.js";
import { NODE_PORTS, startControlPlane } from "./control-plane.js";
import { bootNode, fromNode } from "./node.js";

export const NAMESPACE = "forkd";

/** All that the chart asks its user to bring: Kubernetes, a device plugin, databases, a bucket and the Secrets. */
export async function startCluster() {
  const [plane, minio, postgres] = await Promise.all([startControlPlane(), sharedMinio(), sharedPostgres()]);
  const databases = { hub: await postgres.newDatabase(), daemon: await postgres.newDatabase() };
  const node = await bootNode({
    reaches: [plane.url, databases.hub, minio.s3.endpoint],
    ports: NODE_PORTS,
  });
  await node.sh(`echo '${plane.kubeconfigFor(fromNode(plane.url))}' >/etc/kubernetes/kubeconfig; /join`);

  /** `kind` is the end of a path, such as `pods/NAME` or `batch/v1/jobs`. */
  async function call(method, kind, body) {
    const [, group, rest] = /^(?:(\w+\/v1)\/)?(.*)/.exec(kind);
    return plane.api(method, `${group ? `/apis/${group}` : "/api/v1"}/namespaces/${NAMESPACE}/${rest}`, body);
  }
  const tokens = Object.fromEntries(
    ["hub", "daemon"].map((name) => [name, `forkd_${randomBytes(32).toString("hex")}`]),
  );
  const secrets = {
    forkd: {
      ...{ "hub-admin-token": tokens.hub, "hub-database": fromNode(databases.hub) },
      ...{ "daemon-token": tokens.daemon, "daemon-database": fromNode(databases.daemon) },
    },
    s3: JSON.parse(
      JSON.stringify(minio.env, (_, value) => (typeof value === "string" ? fromNode(value) : value)),
    ),
  };
  await plane.api("POST", "/api/v1/namespaces", { metadata: { name: NAMESPACE } });
  for (const [name, stringData] of Object.entries(secrets))
    await call("POST", "secrets", { metadata: { name }, stringData });

  return {
    call,
    node,
    tokens,
    kubeconfig: plane.kubeconfig,
    storage: `s3://${await minio.newBucket()}/hub`,
    /** Sets the Pod Security Standard that the namespace's new pods have to meet. */
    enforce(level) {
      const labels = { "pod-security.kubernetes.io/enforce": level };
      return plane.api("PATCH", `/api/v1/namespaces/${NAMESPACE}`, { metadata: { labels } });
    },
    podsOf: async (component) =>
      (await call("GET", `pods?labelSelector=app.kubernetes.io/component=${component}`)).items,
    /** Where this host reaches a component's Service, which has to be of the type NodePort. */
    urlOf: async (component) =>
      node.urlOf((await call("GET", `services/forkd-${component}`)).spec.ports[0].nodePort),
  };
}
