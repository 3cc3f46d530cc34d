import { UNKNOWN } from "../build/check-plan.js";
import { healthWaitMs } from "../image/container/launch.js";
import { flagOf, type Instruction, parseDockerfile, spellOut } from "./parse.js";
import { refuse } from "./refuse.js";
import type { StageDraft } from "./stage-draft.js";
import { splitWords, stringsOf } from "./words.js";

const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};
const DURATION_PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const MAX_PORTS_OF_RANGE = 100;

type Apply = (draft: StageDraft, instruction: Instruction) => void;

/** The instructions that make no step of their own. */
export const SETTINGS: Record<string, Apply> = {
  ENV: (draft, instruction) => draft.setEnv(pairsOf(draft, instruction)),
  // A snapshot has no labels and no stop signal, but a mistake in them is one in Docker too.
  LABEL: (draft, instruction) => void pairsOf(draft, instruction),
  STOPSIGNAL: (draft, instruction) => void draft.expand(instruction.text, instruction),
  MAINTAINER() {},
  USER: (draft, instruction) => draft.setUser(draft.expand(instruction.text, instruction) || "root"),
  WORKDIR: (draft, instruction) => draft.setWorkdir(draft.expand(instruction.text, instruction)),
  VOLUME(draft, instruction) {
    for (const word of wordsOf(instruction))
      draft.makeFolder(draft.absolute(draft.expand(word, instruction)));
  },
  EXPOSE(draft, instruction) {
    const words = draft.expand(instruction.text, instruction).split(/\s+/);
    const ports = words.filter((word) => word && !word.includes(UNKNOWN)).flatMap(tcpPortsOf);
    draft.launch.ports = [...new Set([...(draft.launch.ports ?? []), ...ports])];
  },
  SHELL(draft, { text }) {
    const shell = stringsOf(text);
    if (!shell?.length) throw refuse("SHELL takes a JSON array", 'Write it like SHELL ["/bin/bash", "-c"].');
    draft.launch.shell = shell;
  },
  CMD(draft, { text }) {
    draft.launch.cmd = commandOf(draft, text);
    draft.hasOwnCmd = true;
  },
  ENTRYPOINT(draft, { text }) {
    draft.launch.entrypoint = commandOf(draft, text);
    if (!draft.hasOwnCmd) draft.launch.cmd = undefined;
  },
  HEALTHCHECK(draft, instruction) {
    const [, kind = "", command = ""] = /^(\S+)\s*(.*)$/s.exec(instruction.text) ?? [];
    const args = commandOf(draft, command);
    if (!(args.length > 0 ? /^CMD$/i : /^NONE$/i).test(kind))
      throw refuse("HEALTHCHECK takes CMD and a command, or NONE");
    const durations = ["start-period", "interval", "timeout", "start-interval"].map((name) =>
      durationOf(instruction, name),
    );
    const retries = flagOf(instruction, "retries") ?? "0";
    if (!/^\d{1,9}$/.test(retries)) throw refuse(`--retries=${retries} is not a whole number`);
    const timeout = healthWaitMs(durations[0] ?? 0, durations[1] ?? 0, Number(retries));
    draft.launch.healthcheck = args.length > 0 ? { args, timeout_ms: timeout } : undefined;
  },
  ONBUILD(draft, instruction) {
    const trigger = spellOut(instruction);
    parseTrigger(trigger, instruction.at);
    draft.launch.onbuild = [...(draft.launch.onbuild ?? []), trigger];
  },
};

export function parseTrigger(trigger: string, at: string): Instruction[] {
  const instructions = parseDockerfile(trigger, () => at);
  const odd = instructions.find(({ keyword }) => ["ONBUILD", "FROM", "MAINTAINER"].includes(keyword));
  if (odd) throw refuse(`${odd.keyword} cannot follow ONBUILD`);
  return instructions;
}

export function wordsOf({ text, escape: escapeCharacter }: Instruction): string[] {
  return stringsOf(text) ?? splitWords(text, escapeCharacter);
}

function commandOf(draft: StageDraft, text: string): string[] {
  return stringsOf(text) ?? (text === "" ? [] : [...draft.shell, text]);
}

/** `A=1 B=2`, or the old form `A 1`. All values see the variables as they were before the instruction. */
function pairsOf(draft: StageDraft, instruction: Instruction): [string, string][] {
  const { keyword, text } = instruction;
  const words = splitWords(text, instruction.escape);
  const [first = ""] = words;
  const isOldForm = !first.includes("=");
  if (isOldForm && words.length < 2)
    throw refuse(`${keyword} ${first} has no value`, `Write ${keyword} ${first}=VALUE.`);
  return (isOldForm ? [`${first}=${text.slice(first.length).trim()}`] : words).map((word) => {
    const at = word.indexOf("=");
    const name = at > 0 && draft.expand(word.slice(0, at), instruction);
    if (!name) throw refuse(`${word} is not NAME=VALUE`, "Put a value with spaces in quotes.");
    return [name, draft.expand(word.slice(at + 1), instruction)];
  });
}

function tcpPortsOf(word: string): number[] {
  const [, from, to = from, protocol = "tcp"] =
    /^(?:.*:)?(\d+)(?:-(\d+))?(?:\/(tcp|udp|sctp))?$/.exec(word.toLowerCase()) ?? [];
  const [first, last] = [Number(from), Number(to)];
  if (!(first <= last && last <= 65535))
    throw refuse(`${word} is not a port`, "Write it like 80, 53/udp or 8000-8010.");
  const length = protocol === "tcp" ? Math.min(last - first + 1, MAX_PORTS_OF_RANGE) : 0;
  return Array.from({ length }, (_, offset) => first + offset);
}

function durationOf(instruction: Instruction, flag: string): number {
  const text = flagOf(instruction, flag) ?? "0";
  if (text !== "0" && (text.length > 40 || text.replace(DURATION_PART, "") !== ""))
    throw refuse(`--${flag}=${text} is not a duration`, "Write it like 30s or 1m30s.");
  const parts = [...text.matchAll(DURATION_PART)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
