import { UNKNOWN } from "../build/check-plan.js";
import { globSource, patternOf } from "../build/glob.js";
import { refuse } from "./refuse.js";

/** `UNKNOWN` for a variable that the base may set. */
export type LookUp = (name: string) => string | undefined;

const MAX_LENGTH = 1 << 20;
const MAX_NESTING = 32;

/** At the spaces outside quotes. The words keep their quotes and escapes. */
export function splitWords(text: string, escapeCharacter: string): string[] {
  const words = [""];
  let quote = "";
  for (let at = 0; at < text.length; at++) {
    let piece = text.charAt(at);
    if (piece === escapeCharacter && quote !== "'") piece += text.charAt(++at);
    else if (piece === quote) quote = "";
    else if (!quote && (piece === '"' || piece === "'")) quote = piece;
    if (!quote && /^[ \t]$/.test(piece)) words.push("");
    else words[words.length - 1] += piece;
  }
  return words.filter(Boolean);
}

/** An instruction's JSON form. */
export function stringsOf(text: string): string[] | undefined {
  try {
    const value: unknown = text.startsWith("[") && JSON.parse(text);
    return Array.isArray(value) && value.every((each) => typeof each === "string") ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Replaces variables, and removes quotes and escapes. In a here-document, quotes are only text. */
export function expand(word: string, lookUp: LookUp, escapeCharacter: string, isDocument = false): string {
  return new Expansion(word, lookUp, escapeCharacter, isDocument).until("");
}

class Expansion {
  readonly #word: string;
  readonly #lookUp: LookUp;
  readonly #escape: string;
  readonly #isDocument: boolean;
  #at = 0;
  #nesting = 0;

  constructor(word: string, lookUp: LookUp, escapeCharacter: string, isDocument: boolean) {
    this.#word = word;
    this.#lookUp = lookUp;
    this.#escape = escapeCharacter;
    this.#isDocument = isDocument;
  }

  /** Reads up to and with one of the characters in `ends`, or with none to the word's end. */
  until(ends: string, isPattern = false): string {
    const isQuoted = ends === '"' || this.#isDocument;
    let result = "";
    while (this.#at < this.#word.length) {
      const character = this.#word.charAt(this.#at++);
      if (ends.includes(character)) return result;
      if (character === "$") result += this.#variable();
      else if (character === this.#escape) result += this.#escaped(isQuoted, isPattern);
      else if (character === '"' && !isQuoted) result += this.until('"');
      else if (character === "'" && !isQuoted)
        result += this.#take(/[^']*'/y)?.slice(0, -1) ?? this.#unclosed("'");
      else result += character;
      if (result.length > MAX_LENGTH) throw refuse("a value is longer than 1 MiB");
    }
    return ends === "" ? result : this.#unclosed(ends.slice(-1));
  }

  #escaped(isQuoted: boolean, isPattern: boolean): string {
    const next = this.#word.charAt(this.#at);
    const special = `$${this.#escape}${this.#isDocument ? "" : '"'}`;
    if (isQuoted && !special.includes(next)) return this.#escape;
    this.#at++;
    return isPattern ? `\\${next}` : next;
  }

  #variable(): string {
    const start = this.#at - 1;
    const isBraced = this.#take(/\{/y) !== undefined;
    const name = this.#take(/\d+|\w+/y);
    if (name === undefined && !isBraced) return "$";
    if (name === undefined) throw refuse(`${this.#word.slice(start, start + 40)} names no variable`);
    if (++this.#nesting > MAX_NESTING) throw refuse("variables are nested too deep");
    const value = this.#lookUp(name);
    const result = isBraced ? this.#modified(name, value) : (value ?? "");
    this.#nesting--;
    return value?.includes(UNKNOWN) ? UNKNOWN + this.#word.slice(start, this.#at) : result;
  }

  #modified(name: string, value: string | undefined): string {
    const modifier = this.#take(/\}|:?[-+?]|##?|%%?|\/\/?/y);
    if (modifier === "}") return value ?? "";
    if (modifier === undefined)
      throw refuse(`\${${name}${this.#word.slice(this.#at, this.#at + 20)} is not a supported substitution`);
    if (modifier.startsWith("/")) {
      const glob = this.until("/}", true);
      const replacement = this.#word[this.#at - 1] === "/" ? this.until("}") : "";
      const pattern = patternOf(globSource(glob), glob, modifier === "//" ? "g" : "");
      return (value ?? "").replace(pattern, () => replacement);
    }
    if (/[#%]/.test(modifier)) return trimmed(value ?? "", modifier, this.until("}", true));
    const word = this.until("}");
    const isSet = modifier.startsWith(":") ? Boolean(value) : value !== undefined;
    if (modifier.endsWith("+")) return isSet ? word : "";
    if (isSet || modifier.endsWith("-")) return isSet ? (value as string) : word;
    throw refuse(`${name}: ${word || "it is not set"}`, `Give it with --build-arg ${name}=VALUE.`);
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const taken = pattern.exec(this.#word)?.[0];
    this.#at += taken?.length ?? 0;
    return taken;
  }

  #unclosed(end: string): never {
    throw refuse(`a ${end} is missing in ${this.#word.slice(0, 100)}`);
  }
}

/** Without the shortest or, if the modifier is doubled, the longest start (`#`) or end (`%`) that matches. */
function trimmed(value: string, modifier: string, glob: string): string {
  const pattern = patternOf(`^${globSource(glob)}$`, glob);
  const isStart = modifier.startsWith("#");
  for (let step = 0; step <= value.length; step++) {
    const length = modifier.length === 1 ? step : value.length - step;
    const cut = isStart ? length : value.length - length;
    const [head, tail] = [value.slice(0, cut), value.slice(cut)];
    if (pattern.test(isStart ? head : tail)) return isStart ? tail : head;
  }
  return value;
}
