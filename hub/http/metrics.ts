import { Counter } from "prom-client";
import { createServerMetrics } from "../../server/metrics.js";

export type Metrics = ReturnType<typeof createMetrics>;

/** No label holds anything that a client chose, such as a repository's name. */
export function createMetrics() {
  const common = createServerMetrics("forkd_hub");
  const registers = [common.registry];
  return {
    ...common,
    blobBytes: new Counter({
      name: "forkd_hub_blob_bytes_total",
      help: "Bytes of blobs that passed through the hub",
      labelNames: ["direction"],
      registers,
    }),
  };
}
