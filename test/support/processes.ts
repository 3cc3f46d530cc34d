import { readdirSync, readFileSync } from "node:fs";

/** The fields of /proc/PID/status, or undefined for a process that is gone or only waits to be reaped. */
export function statusOf(pid) {
  try {
    const lines = readFileSync(`/proc/${pid}/status`, "utf8").matchAll(/^(\w+):\s*(.*)$/gm);
    const status = Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
    return status.State.startsWith("Z") ? undefined : status;
  } catch {
    return undefined;
  }
}

/** The ids of the running processes below `ancestor`. */
export function descendantsOf(ancestor) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const parents = pids.map((pid) => [Number(pid), Number(statusOf(pid)?.PPid)]);
  const below = (pid) =>
    parents.flatMap(([child, parent]) => (parent === pid ? [child, ...below(child)] : []));
  return below(ancestor);
}
