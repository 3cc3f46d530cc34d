import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";

/** A cgroup with controllers for its children may hold no process, so ours move to this child of it. */
const LEAF = "forkd-runtime";

/** The cgroup v2 folder under which children get cgroups with these controllers: `FORKD_CGROUP`, or our own. */
export function delegatedCgroup(controllers: string[]): string {
  try {
    const folder = process.env.FORKD_CGROUP || ownCgroup();
    const listed = (file: string): string[] => readFileSync(join(folder, file), "utf8").split(/\s+/);
    const offered = listed("cgroup.controllers");
    const absent = controllers.find((name) => !offered.includes(name));
    if (absent) throw new Error(`${folder} has no ${absent} controller`);
    const enabled = listed("cgroup.subtree_control");
    const wanted = [...controllers, "pids"].filter(
      (name) => offered.includes(name) && !enabled.includes(name),
    );
    if (wanted.length > 0) enable(folder, wanted);
    return folder;
  } catch (cause) {
    throw new ForkdError("FORKD_HOST_UNFIT", `the limit cannot be enforced: ${(cause as Error).message}`, {
      hint: "Give forkd a cgroup v2 of its own, as with `systemd-run --user --scope -p Delegate=yes forkd …`, or set FORKD_CGROUP to one.",
      cause,
    });
  }
}

function ownCgroup(): string {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/self/mounts", "utf8"))?.[1];
  const path = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  if (!mount || !path) throw new Error("this host has no cgroup v2");
  return join(mount, basename(path) === LEAF ? dirname(path) : path);
}

function enable(folder: string, controllers: string[]): void {
  const write = (): void =>
    writeFileSync(join(folder, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
  try {
    write();
  } catch (error) {
    if (!hasErrno(error, "EBUSY")) throw error;
    const pids = readFileSync(join(folder, "cgroup.procs"), "utf8").match(/\d+/g) ?? [];
    if (!pids.every(isOurs)) throw new Error(`other programs run in ${folder}`);
    mkdirSync(join(folder, LEAF), { recursive: true });
    for (const pid of pids) writeFileSync(join(folder, LEAF, "cgroup.procs"), pid);
    write();
  }
}

function isOurs(pid: string): boolean {
  if (Number(pid) === process.pid) return true;
  const parent = /^PPid:\s*([1-9]\d*)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  return parent !== undefined && isOurs(parent);
}
