import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { connect, isSandboxName } from "../daemon/connect.js";
import { copyIn } from "../daemon/copy-in.js";
import { copyOut } from "../daemon/copy-out.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson } from "../terminal/output.js";

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("copy a file, or a folder's contents, into or out of a sandbox")
    .argument("<source>", "a path here, or ID:PATH")
    .argument("<destination>", "ID:PATH, or a path here")
    .option("-u, --user <user>", "act as this user of the guest")
    .action(async (source: string, destination: string, flags: DaemonFlags & { user?: string }) => {
      const [from, to] = findSandboxSides([source, destination]);
      const [, id, path] = (from && to ? undefined : (from ?? to)) ?? [];
      if (!id) {
        throw new ForkdError("FORKD_USAGE", "exactly one side has to be ID:PATH", {
          hint: "Put ./ before a local name that holds a colon.",
        });
      }
      const files = (await connect(flags)).files(id);
      if (from) await copyOut(files, path || ".", destination, flags.user);
      else await copyIn(files, source, path || ".", flags.user);
      if (flags.json) printJson({ source, destination });
    });
  addNotes(
    command,
    "A file goes into the destination if that is a folder. Copying out never writes through a symbolic link, and drops setuid bits.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd cp ./app sb-1f2e3d4c5b6a:/opt/app", "forkd cp sb-1f2e3d4c5b6a:/tmp/plot.png .");
}

/** Splits each ID:PATH. `log.txt:1` could be ACCOUNT.NAME:PATH, and is a local name if the other side is plainly not. */
function findSandboxSides(sides: string[]): (RegExpExecArray | undefined)[] {
  const split = sides.map((typed) => /^([^:]*):(.*)$/s.exec(typed) ?? undefined);
  const named = split.map((parts) => (isSandboxName(parts?.[1] ?? "") ? parts : undefined));
  return named.every(Boolean) ? named.map((parts) => (parts?.[1]?.includes(".") ? undefined : parts)) : named;
}
