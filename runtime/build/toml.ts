import { type AST, getStaticTOMLValue, ParseError, parseTOML } from "toml-eslint-parser";
import { ForkdError } from "../../schemas/errors.js";

export interface TomlDocument {
  value: unknown;
  /** The line of a key or an element, or else of the nearest table around it. */
  lineOf(path: PropertyKey[]): number;
}

/** With this parser and not smol-toml, which gives no positions. */
export function readToml(text: string, name: string, hint: string): TomlDocument {
  let program: AST.TOMLProgram;
  try {
    program = parseTOML(text, { tomlVersion: "1.1" });
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    const which = error.message === "Unexpected character" ? ` ${shown(text.codePointAt(error.index))}` : "";
    const message = `${name}: line ${error.lineNumber}: ${error.message}${which}`;
    throw new ForkdError("FORKD_BAD_INPUT", message, { hint });
  }
  const lines = new Map<string, number>();
  const note = (path: PropertyKey[], node: AST.TOMLKeyValue | AST.TOMLTable | AST.TOMLContentNode): void => {
    if (node.type === "TOMLTable") path = node.resolvedKey;
    if (node.type === "TOMLKeyValue") path = [...path, ...getStaticTOMLValue(node.key)];
    for (let length = 1; length <= path.length; length++) {
      const key = JSON.stringify(path.slice(0, length));
      if (!lines.has(key)) lines.set(key, node.loc.start.line);
    }
    if (node.type === "TOMLKeyValue") note(path, node.value);
    else if (node.type === "TOMLArray")
      for (const [index, each] of node.elements.entries()) note([...path, index], each);
    else if (node.type !== "TOMLValue") for (const each of node.body) note(path, each);
  };
  for (const node of program.body[0].body) note([], node);
  const lineOf = (path: PropertyKey[]): number =>
    path.length === 0 ? 1 : (lines.get(JSON.stringify(path)) ?? lineOf(path.slice(0, -1)));
  return { value: getStaticTOMLValue(program), lineOf };
}

/** With its number, since it may be invisible, or look like another. */
function shown(codePoint = 0): string {
  const number = codePoint.toString(16).toUpperCase().padStart(4, "0");
  return `${JSON.stringify(String.fromCodePoint(codePoint))} (U+${number})`;
}
