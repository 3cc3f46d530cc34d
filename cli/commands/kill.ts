import { type Command, Option } from "commander";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import { localTagOf } from "../../schemas/reference.js";
import { connect } from "../daemon/connect.js";
import { forEachSandbox } from "../daemon/for-each-sandbox.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

interface Flags extends DaemonFlags {
  all?: boolean;
  tag?: string;
}

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("end sandboxes")
    .argument("[id...]", "the sandboxes' ids or names")
    .addOption(new Option("--all", "every sandbox, paused ones too").conflicts("tag"))
    .option("--tag <tag>", "those that were spawned from this snapshot")
    // Docker's flag. Nothing here needs it.
    .addOption(new Option("-f, --force").hideHelp())
    .action(kill);
  addNotes(
    command,
    "Their memory and files are lost. To keep them, use `forkd pause` or `forkd snapshot`. To remove a snapshot, use `forkd rmi`.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd kill $id", "forkd kill --tag py-pandas");
}

async function kill(typed: string[], flags: Flags): Promise<void> {
  const daemon = await connect(flags);
  let ids = typed;
  if (flags.all || flags.tag !== undefined) {
    const sandboxes = await daemon.listSandboxes();
    ids = sandboxes
      .filter(({ snapshot_tag }) => flags.all || plainName(snapshot_tag) === plainName(flags.tag ?? ""))
      .map(({ id }) => id);
  } else if (ids.length === 0)
    throw new ForkdError("FORKD_USAGE", "there is nothing to kill", { hint: "Give ids, --tag or --all." });
  await forEachSandbox(ids, "Killed", flags, (id) =>
    daemon.killSandbox(id).catch((error) => {
      const isAbsent = hasErrno(error, "FORKD_NO_SUCH_SANDBOX", "FORKD_DAEMON_UNREACHABLE");
      if (isAbsent && !id.startsWith("sb-"))
        error.hint = `${error.hint ?? ""} If ${id} is a snapshot, \`forkd rmi\` removes it.`.trim();
      throw error;
    }),
  );
}

function plainName(typed: string): string {
  return localTagOf(typed) ?? typed.trim();
}
