import { type Command, Option } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import type { Controller, WorkspaceInfo } from "../../sdk/typescript/index.js";
import { connect, isSandboxName, showEvents } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addSandboxOptions } from "../daemon/sandbox-options.js";
import { rebootOption } from "../options/common.js";
import { FORKED_SNAPSHOT, operand } from "../options/operands.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";

export function define(command: Command): void {
  command.description("keep named sandboxes that survive timeouts and restarts of the daemon");
  const verb = (name: string, description: string, example: string): Command =>
    addExamples(
      addDaemonOptions(command.command(name).description(description)),
      `forkd workspace ${example}`,
    );

  const create = verb("create <name>", "start a workspace", "create job py-pandas")
    .usage("<name> <snapshot> [options]")
    .argument("[snapshot]", FORKED_SNAPSHOT)
    .option("--snapshot <snapshot>", "the same as the second argument");
  const settings = addSandboxOptions(create);
  create.action((name: string, typed: string | undefined, flags: DaemonFlags) => {
    const snapshotTag = operand(create, typed, "--snapshot");
    return change(flags, (daemon) => daemon.createWorkspace(name, { ...settings(), snapshotTag }));
  });
  verb("suspend <name>", "pause a workspace: store it, and free its memory", "suspend job")
    .addOption(new Option("--diff").hideHelp())
    .action((name: string, flags: DaemonFlags) =>
      change(flags, (daemon) => daemon.suspendWorkspace(checked(name))),
    );
  verb("resume <name>", "run a workspace again, from its last pause", "resume job")
    .addOption(rebootOption())
    .action((name: string, flags: DaemonFlags & { reboot?: boolean }) =>
      change(flags, (daemon) =>
        daemon.resumeWorkspace(checked(name), { ...flags, onProgress: showEvents() }),
      ),
    );
  verb("delete <name>", "remove a workspace, with its sandbox and all that it stored", "delete job").action(
    async (name: string, flags: DaemonFlags) => {
      await (await connect(flags)).deleteWorkspace(checked(name));
      if (flags.json) printJson({ deleted: name });
      else printLine(`Deleted ${name}`);
    },
  );
  verb("list", "list the workspaces", "list").action(async (flags: DaemonFlags) => {
    const workspaces = await (await connect(flags)).listWorkspaces();
    if (flags.json) printJson(workspaces);
    else workspaces.forEach(printWorkspace);
  });
  addNotes(
    command,
    "A workspace is a named sandbox that is paused when its time is up, and kept until you delete it. Its id changes at each resume, so use its name. If it is killed, it resumes from its last pause.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd workspace create job py-pandas", "forkd workspace suspend job");
}

function checked(name: string): string {
  if (isSandboxName(name)) return name;
  throw new ForkdError("FORKD_USAGE", `${JSON.stringify(name)} is not a workspace's name`, {
    hint: "`forkd workspace list` lists them.",
  });
}

async function change(
  flags: DaemonFlags,
  call: (daemon: Controller) => Promise<WorkspaceInfo>,
): Promise<void> {
  const workspace = await call(await connect(flags));
  (flags.json ? printJson : printWorkspace)(workspace);
}

function printWorkspace({
  name,
  owner,
  status,
  source_snapshot_tag,
  current_state_tag = "-",
  live_sandbox_id = "-",
}: WorkspaceInfo): void {
  printLine(
    `${name} ${status} source=${source_snapshot_tag} state=${current_state_tag} live=${live_sandbox_id}${owner ? ` owner=${owner}` : ""}`,
  );
}
