import type { Duplex } from "node:stream";
import { type Host, spawnNative } from "./host.js";
import { kvmProblem } from "./route.js";

/** The supervisor on this host's KVM. */
export function startDirectHost(scratch: string): Host {
  const problem = kvmProblem();
  if (problem) throw problem;
  const { sockets, ended } = spawnNative("vmm", ["supervise"], 1);
  const stream = sockets[0] as Duplex;
  return {
    route: "direct",
    stream,
    scratch,
    overlayFolder: scratch,
    share: async (path) => ({ name: path, release: async () => {} }),
    ended,
    stop: () => stream.end(),
  };
}
