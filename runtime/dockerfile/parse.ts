import { DockerfileParser } from "dockerfile-ast";
import { checkAt } from "../build/position.js";
import { refuse } from "./refuse.js";
import { splitWords, stringsOf } from "./words.js";

/** Each instruction, and the flags that it takes. */
const FLAGS: Record<string, string[]> = {
  FROM: ["platform"],
  RUN: ["mount", "network", "security", "device"],
  COPY: ["from", "chown", "chmod", "link", "parents", "exclude"],
  ADD: ["chown", "chmod", "link", "checksum", "unpack", "keep-git-dir", "exclude"],
  HEALTHCHECK: ["interval", "timeout", "start-period", "start-interval", "retries"],
  ...Object.fromEntries(
    "ARG CMD ENTRYPOINT ENV EXPOSE LABEL MAINTAINER ONBUILD SHELL STOPSIGNAL USER VOLUME WORKDIR"
      .split(" ")
      .map((keyword) => [keyword, []]),
  ),
};
const STANDARD_SYNTAX = /^((index\.)?docker\.io\/)?docker\/dockerfile(-upstream)?([:@]|$)/;
const HERE_DOCUMENT = /^\d*<<(-?) ?([^<-][^<]*)$/;
const MAX_INSTRUCTIONS = 2000;
const MAX_LINES = 10_000;

export interface HereDocument {
  /** As it stands in the instruction, such as `<<-EOF`. */
  word: string;
  name: string;
  /** As written, and without the tabs that `<<-` removes. */
  raw: string;
  text: string;
  isQuoted: boolean;
}

export interface Instruction {
  keyword: string;
  /** Such as `Dockerfile: line 3`. */
  at: string;
  /** A flag with no value has `true`. Values are not expanded yet. */
  flags: [name: string, value: string][];
  /** What follows the flags, on one line. */
  text: string;
  hereDocuments: HereDocument[];
  escape: string;
}

/** `source` has LF line ends. `locate` words the position of a line, counted from 1. */
export function parseDockerfile(source: string, locate: (line: number) => string): Instruction[] {
  const lines = source.split("\n");
  if (lines.length > MAX_LINES + 1)
    throw refuse(
      `${locate(MAX_LINES + 1)}: a Dockerfile has at most ${MAX_LINES} lines`,
      "Copy long scripts in as files.",
    );
  const dockerfile = DockerfileParser.parse(source);
  const directives = dockerfile.getDirectives();
  for (const directive of directives) {
    checkAt(locate(directive.getRange().start.line + 1), () =>
      checkDirective(directive.getName().toLowerCase(), directive.getValue()),
    );
  }
  const escapeCharacter = dockerfile.getEscapeCharacter();
  const instructions: Instruction[] = [];
  for (let nodes = dockerfile.getInstructions(); nodes[0]; ) {
    const { start, end } = nodes[0].getRange();
    const [at, rest] = [locate(start.line + 1), lines.slice(start.line)];
    if (instructions.length === MAX_INSTRUCTIONS)
      throw refuse(`${at}: a Dockerfile has at most ${MAX_INSTRUCTIONS} instructions`);
    instructions.push(checkAt(at, () => readInstruction(rest, at, escapeCharacter)));
    const next = lines.length - rest.length;
    // The library sees a here-document inside quotes, and misses some others. It then reads the rest again.
    const again = (): string =>
      lines.map((line, index) => (index < directives.length || index >= next ? line : "")).join("\n");
    nodes = next === end.line + 1 ? nodes.slice(1) : DockerfileParser.parse(again()).getInstructions();
  }
  return instructions;
}

function checkDirective(name: string, value: string): void {
  if (name === "escape" && value !== "\\" && value !== "`") throw refuse("the escape character is \\ or `");
  if (name === "syntax" && !STANDARD_SYNTAX.test(value))
    throw refuse(`the front end ${value} is not supported`);
}

/** Takes its lines from the start of `lines`. */
function readInstruction(lines: string[], at: string, escapeCharacter: string): Instruction {
  const [, typed = "", all = ""] =
    /^(\S+)\s*(.*)$/s.exec(takeLogicalLine(lines, escapeCharacter).trim()) ?? [];
  const keyword = typed.toUpperCase();
  if (!Object.hasOwn(FLAGS, keyword)) {
    throw refuse(
      `there is no instruction ${JSON.stringify(typed.slice(0, 60))}`,
      `If it goes on from the line above, end that with ${escapeCharacter}.`,
    );
  }
  const flags: Instruction["flags"] = [];
  let text = all;
  for (const word of splitWords(all, escapeCharacter)) {
    if (!word.startsWith("--")) break;
    text = text.slice(word.length).trimStart();
    if (word === "--") break;
    const [, name = "", value = "true"] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (!FLAGS[keyword]?.includes(name)) throw refuse(`${keyword} has no flag --${name}`);
    flags.push([name, value]);
  }
  if (text === "" && keyword !== "CMD" && keyword !== "ENTRYPOINT")
    throw refuse(`${keyword} needs an argument`);

  const takesDocuments = /^(ONBUILD\s+)?(RUN|COPY|ADD)\s/i.test(`${keyword} ${text}`) && !stringsOf(text);
  const hereDocuments = (takesDocuments ? splitWords(text, escapeCharacter) : [])
    // With a space, only a name in capitals tells a here-document from a shift, as in $(( a << b )).
    .map((word, index, all) =>
      /^\d*<<-?$/.test(word) && /^["']?[A-Z]/.test(all[index + 1] ?? "") ? `${word} ${all[index + 1]}` : word,
    )
    .filter((word) => HERE_DOCUMENT.test(word))
    .map((word) => takeHereDocument(lines, word));
  return { keyword, at, flags, text, hereDocuments, escape: escapeCharacter };
}

/** Joins the lines that end in one escape character, without the comments and empty lines between them. */
function takeLogicalLine(lines: string[], escapeCharacter: string): string {
  let [text, taken] = ["", 0];
  for (const line of lines) {
    taken++;
    if (/^\s*(#|$)/.test(line)) continue;
    const trimmed = line.trimEnd();
    const goesOn = trimmed.endsWith(escapeCharacter) && trimmed.at(-2) !== escapeCharacter;
    text += goesOn ? trimmed.slice(0, -1) : line;
    if (!goesOn) break;
  }
  lines.splice(0, taken);
  return text;
}

function takeHereDocument(lines: string[], word: string): HereDocument {
  const [, dash, typed = ""] = HERE_DOCUMENT.exec(word) ?? [];
  const name = typed.replace(/["'\\]/g, "");
  const strip = (line: string): string => (dash ? line.replace(/^\t+/, "") : line);
  const end = lines.findIndex((line) => strip(line) === name);
  if (end < 0) {
    const isPadded = lines.some((line) => line.trim() === name);
    const hint = isPadded
      ? `Remove the spaces around its last line, ${name}.`
      : `End it with a line that holds only ${name}.`;
    throw refuse(`the here-document ${name} has no end`, hint);
  }
  const body = lines
    .splice(0, end + 1)
    .slice(0, -1)
    .map((line) => `${line}\n`);
  return { word, name, raw: body.join(""), text: body.map(strip).join(""), isQuoted: name !== typed };
}

/** A here-document as it follows its instruction. */
export function spellOut({ text, hereDocuments }: Instruction): string {
  return [text, ...hereDocuments.map(({ raw, name }) => raw + name)].join("\n");
}

/** The last value of a flag. */
export function flagOf({ flags }: Instruction, name: string): string | undefined {
  return flags.findLast(([each]) => each === name)?.[1];
}
