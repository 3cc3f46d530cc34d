import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

export type Metrics = ReturnType<typeof createMetrics>;

let processMetrics: Registry | undefined;

/** No label holds anything that a client chose, such as a repository's name. */
export function createMetrics() {
  if (!processMetrics) {
    // These start monitors that cannot be stopped, so all hubs of a process share them.
    processMetrics = new Registry();
    collectDefaultMetrics({ register: processMetrics });
  }
  const registry = Registry.merge([processMetrics]);
  const registers = [registry];
  return {
    registry,
    requests: new Histogram({
      name: "forkd_hub_request_duration_seconds",
      help: "Time from a request's headers to the end of its answer",
      labelNames: ["method", "route", "status"],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
      registers,
    }),
    active: new Gauge({ name: "forkd_hub_active_requests", help: "Requests being answered", registers }),
    blobBytes: new Counter({
      name: "forkd_hub_blob_bytes_total",
      help: "Bytes of blobs that passed through the hub",
      labelNames: ["direction"],
      registers,
    }),
  };
}
