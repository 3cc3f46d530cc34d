import { readFileSync } from "node:fs";
import MarkdownIt from "markdown-it";
import { packagePath } from "../../store/package-root.js";

/** The lines of a page's shell blocks. One that ends in a backslash goes on in the next. */
export function commandsOf(page) {
  return new MarkdownIt()
    .parse(readFileSync(packagePath(page), "utf8"), {})
    .filter(({ type, info }) => type === "fence" && info === "sh")
    .flatMap(({ content }) => content.split(/(?<!\\)\n/))
    .filter((line) => line.trim());
}

/** A comment, an operator, or a word with its quotes. */
const TOKEN = /#.*|[$<]?\(|[|&;<>)]+|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$(?!\()|[^\s|&;<>()'"\\$])+/g;

/** The arguments of each `forkd` that a line runs. Variables are not expanded. */
export function forkdCallsIn(line) {
  const commands = [[]];
  for (const [token] of line.replaceAll("\\\n", " ").matchAll(TOKEN)) {
    if (/^(?:\$\(|[#|&;<>()])/.test(token)) commands.push([]);
    else commands.at(-1).push(token.replace(/'([^']*)'|"((?:\\.|[^"\\])*)"/g, "$1$2"));
  }
  return commands.flatMap((words) => {
    const isWrapped = ["sudo", "systemd-run"].includes(words[0]);
    const at = isWrapped ? words.lastIndexOf("forkd") : words.findIndex((word) => !/^\w+=/.test(word));
    return words[at] === "forkd" ? [words.slice(at + 1)] : [];
  });
}
