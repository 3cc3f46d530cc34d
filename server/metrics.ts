import { collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

let processMetrics: Registry | undefined;

/** A registry with the process's own figures, and those of its requests under `prefix`. */
export function createServerMetrics(prefix: string) {
  if (!processMetrics) {
    // These start monitors that cannot be stopped, so all servers of a process share them.
    processMetrics = new Registry();
    collectDefaultMetrics({ register: processMetrics });
  }
  const registry = Registry.merge([processMetrics]);
  const registers = [registry];
  return {
    registry,
    requests: new Histogram({
      name: `${prefix}_request_duration_seconds`,
      help: "Time from a request's headers to the end of its answer",
      labelNames: ["method", "route", "status"],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
      registers,
    }),
    active: new Gauge({ name: `${prefix}_active_requests`, help: "Requests being answered", registers }),
  };
}
