import type { Command } from "commander";
import type { EndedSandbox, SandboxInfo } from "../../schemas/daemon-api.js";
import { connect } from "../daemon/connect.js";
import { addDaemonOptions, type DaemonFlags } from "../daemon/options.js";
import { describePort } from "../options/network.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printLines, printTable } from "../terminal/output.js";
import { formatTime } from "../terminal/tag-facts.js";

interface Flags extends DaemonFlags {
  ended?: boolean;
  all?: boolean;
  quiet?: boolean;
}

export function define(command: Command): void {
  addDaemonOptions(command)
    .description("list the daemon's sandboxes, running and paused")
    .option("--ended", "list those that have ended, the latest first, and why")
    .option("-a, --all", "list those that have ended too")
    .option("-q, --quiet", "print only the ids")
    .action(list);
  addNotes(
    command,
    "The daemon remembers an ended sandbox for 24 hours, unless it was given --keep-ended. For snapshots, see `forkd images`.",
  );
  addVariables(command, "daemon");
  addExamples(command, "forkd ls", "forkd ls --ended", "forkd ps -q");
}

async function list(flags: Flags): Promise<void> {
  const daemon = await connect(flags);
  const live = flags.ended && !flags.all ? undefined : await daemon.listSandboxes();
  const ended = flags.ended || flags.all ? await daemon.listEndedSandboxes() : undefined;
  const both = [...(live ?? []), ...(ended ?? [])];
  if (flags.json) return printJson(both);
  if (flags.quiet) return printLines(both.map(({ id }) => id));
  if (live) printLive(live);
  if (live && ended) printLine("");
  if (ended) printEnded(ended);
}

function printLive(sandboxes: SandboxInfo[]): void {
  // Only a daemon with users has owners, and only a fleet has nodes.
  const more = (["owner", "node"] as const).filter((field) => sandboxes.some((each) => each[field]));
  const titles = more.map((field) => field.toUpperCase());
  printTable(
    ["ID", "SNAPSHOT", "STATUS", "PID", "BRANCHES", "EXPIRES", "WORKSPACE", "NAME", ...titles, "PORTS"],
    sandboxes.map((each) => [
      ...[each.id, each.snapshot_tag, each.status, String(each.pid ?? "-"), String(each.branch_count)],
      timeUntil(each.expires_at_unix),
      each.workspace ?? "-",
      each.name ?? "-",
      ...more.map((field) => each[field] ?? "-"),
      each.ports.map(describePort).join(" "),
    ]),
  );
}

function printEnded(ended: EndedSandbox[]): void {
  printTable(
    ["ID", "NAME", "SNAPSHOT", "ENDED", "REASON"],
    ended.map(({ id, name, snapshot_tag, ending }) => [
      id,
      name ?? "-",
      snapshot_tag,
      formatTime(ending.at_unix),
      ending.reason,
    ]),
  );
}

function timeUntil(unixSeconds: number): string {
  const minutes = Math.max(0, Math.round((unixSeconds - Date.now() / 1000) / 60));
  if (minutes < 120) return `in ${minutes} min`;
  const hours = Math.round(minutes / 60);
  return hours < 48 ? `in ${hours} h` : `in ${Math.round(hours / 24)} days`;
}
