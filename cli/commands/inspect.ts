import type { Command } from "commander";
import type { SandboxInfo } from "../../schemas/daemon-api.js";
import { asForkdError } from "../../schemas/errors.js";
import { connect, isSandboxName } from "../daemon/connect.js";
import { addDescribeOptions, type DescribeFlags, describeSnapshot } from "../options/describe.js";
import { describePort } from "../options/network.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printFacts, printJson } from "../terminal/output.js";
import { asDaemonError } from "../terminal/report-error.js";
import { printDetail } from "../terminal/snapshot-detail.js";
import { formatTime } from "../terminal/tag-facts.js";

export function define(command: Command): void {
  addDescribeOptions(command, { isQuiet: true })
    .description("show a snapshot, as snapshot-info does, or else a sandbox")
    .argument("<snapshot>", "a local tag, a reference, or a sandbox's id or name")
    .action(inspect);
  addNotes(command, "A snapshot comes before a sandbox of the same name.");
  addVariables(command, "store", "hub");
  addExamples(command, "forkd inspect py-pandas", "forkd inspect $id --json");
}

async function inspect(typed: string, flags: DescribeFlags): Promise<void> {
  try {
    (flags.json ? printJson : printDetail)(await describeSnapshot(typed, flags));
  } catch (error) {
    const isMissing = (asForkdError(error) ?? asDaemonError(error))?.code === "FORKD_NO_SUCH_TAG";
    const sandbox = isMissing && (await findSandbox(typed.trim(), flags));
    if (!sandbox) throw error;
    (flags.json ? printJson : printSandbox)(sandbox);
  }
}

/** Only for what looks like an id is the daemon's refusal, or its absence, the error to show. */
async function findSandbox(name: string, flags: DescribeFlags): Promise<SandboxInfo | undefined> {
  if (!isSandboxName(name)) return undefined;
  return (await connect(flags)).getSandbox(name).catch((error) => {
    const code = asDaemonError(error)?.code;
    const isAbsent = code === "FORKD_NO_SUCH_SANDBOX" || code === "FORKD_DAEMON_UNREACHABLE";
    if (name.startsWith("sb-") || !isAbsent) throw error;
    return undefined;
  });
}

function printSandbox(sandbox: SandboxInfo): void {
  const { id, name, status, owner, node, workspace, vcpus, memory_mib, disk_mib, ports, volumes } = sandbox;
  printFacts({
    ...{ id, name, status, snapshot: sandbox.snapshot_tag, owner, node, workspace },
    created: formatTime(sandbox.created_at_unix),
    expires: formatTime(sandbox.expires_at_unix),
    machine: `${vcpus} vCPU, ${memory_mib} MiB of memory, ${disk_mib} MiB of disk`,
    ports: ports.map(describePort).join(", "),
    volumes: volumes.map(({ guest_path }) => guest_path).join(", "),
  });
}
