import { accessSync, constants, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ForkdError, hasErrno } from "../../schemas/errors.js";

/** A cgroup with controllers for its children may hold no process, so ours move to this child of it. */
const LEAF = "forkd-runtime";
/** Our processes may start others while they are being moved. */
const MAX_MOVES = 5;
/** `PF_KTHREAD`, among the flags in /proc/PID/stat. */
const KERNEL_THREAD = 0x20_0000;

const DROP_IN = "/etc/systemd/system/user@.service.d";
const IN_A_SCOPE =
  "Start forkd itself, not a shell or npx, with `systemd-run --user --scope -p Delegate=yes forkd …`.";
const DELEGATE = `If systemd does not give users that controller, run \`sudo mkdir -p ${DROP_IN} && printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo tee ${DROP_IN}/delegate.conf && sudo systemctl daemon-reload && systemctl --user daemon-reexec\`.`;
const WITHOUT_SYSTEMD = 'Without systemd, see "Limits" in docs/guides/forking.md.';

/** The cgroup v2 folder under which children get cgroups with these controllers: `FORKD_CGROUP`, or our own. */
export function delegatedCgroup(controllers: string[]): string {
  try {
    const folder = resolve(process.env.FORKD_CGROUP || ownCgroup());
    const listed = (file: string): string[] => readFileSync(join(folder, file), "utf8").split(/\s+/);
    const offered = listed("cgroup.controllers");
    const absent = controllers.find((name) => !offered.includes(name));
    if (absent) throw unenforceable(`${folder} has no ${absent} controller`, `${DELEGATE} ${IN_A_SCOPE}`);
    checkMayMoveInto(folder);
    const enabled = listed("cgroup.subtree_control");
    const wanted = [...controllers, "pids"].filter(
      (name) => offered.includes(name) && !enabled.includes(name),
    );
    if (wanted.length > 0) enable(folder, wanted);
    return folder;
  } catch (cause) {
    throw cause instanceof ForkdError ? cause : unenforceable((cause as Error).message, IN_A_SCOPE, cause);
  }
}

function unenforceable(reason: string, remedy: string, cause?: unknown): ForkdError {
  return new ForkdError("FORKD_HOST_UNFIT", `the limit cannot be enforced: ${reason}`, {
    hint: `${remedy} ${WITHOUT_SYSTEMD}`,
    cause,
  });
}

function ownCgroup(): string {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/self/mounts", "utf8"))?.[1];
  const path = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  if (!mount || !path) {
    throw unenforceable("this host has no cgroup v2", "Boot it with systemd.unified_cgroup_hierarchy=1.");
  }
  return join(mount, basename(path) === LEAF ? dirname(path) : path);
}

/** The kernel moves a process only for a user who may write to the cgroup that holds both places. */
function checkMayMoveInto(folder: string): void {
  const isWritable = (cgroup: string): boolean => {
    try {
      accessSync(join(cgroup, "cgroup.procs"), constants.W_OK);
      return true;
    } catch (error) {
      // A second mount of the hierarchy has no folder in common with ours. The kernel will decide.
      return hasErrno(error, "ENOENT");
    }
  };
  if (!isWritable(folder)) throw new Error(`this user may not write to ${folder}`);
  if (!process.env.FORKD_CGROUP) return;
  const own = ownCgroup();
  let common = folder;
  while (!`${own}/`.startsWith(join(common, "/"))) common = dirname(common);
  if (isWritable(common)) return;
  throw unenforceable(
    `forkd runs outside ${folder}, and this user may not move processes into it`,
    `Move the shell in first: \`mkdir -p ${folder}/shell && echo $$ | sudo tee ${folder}/shell/cgroup.procs\`.`,
  );
}

function enable(folder: string, controllers: string[]): void {
  for (let moves = 0; ; moves++) {
    try {
      writeFileSync(join(folder, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
      return;
    } catch (error) {
      if (!hasErrno(error, "EBUSY") || moves === MAX_MOVES) throw error;
    }
    const pids = readFileSync(join(folder, "cgroup.procs"), "utf8").match(/\d+/g) ?? [];
    // 0 stands for a process outside our PID namespace, which we cannot name.
    if (pids.some((pid) => pid === "0" || unlessGone(() => isOurs(pid)) === false))
      throw new Error(`other programs run in ${folder}`);
    mkdirSync(join(folder, LEAF), { recursive: true });
    for (const pid of pids) unlessGone(() => writeFileSync(join(folder, LEAF, "cgroup.procs"), pid));
  }
}

function unlessGone<T>(useProcess: () => T): T | undefined {
  try {
    return useProcess();
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ESRCH")) return undefined;
    throw error;
  }
}

/** Older kernels put a kernel thread for each VM into the cgroup of the process that made it. */
function isOurs(pid: string): boolean {
  if (Number(pid) === process.pid) return true;
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  // The fields after the name, which may hold anything.
  const [, parent = "0", , , , , flags] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(flags) & KERNEL_THREAD) !== 0 || (parent !== "0" && isOurs(parent));
}
