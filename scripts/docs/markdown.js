/** Plain text as Markdown. What it has between backticks stays code. @param {string} text */
export function escaped(text) {
  return text.replace(/(`[^`]*`)|[\\*<[]|(?<!\w)_|_(?!\w)/g, (sign, code) => code ?? `\\${sign}`);
}

/** A summary or a description as a sentence. @param {string} text */
export function sentence(text) {
  const capital = /^(?!forkd\b)[a-z]+\b/.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return escaped(/[.:]$/.test(capital) ? capital : `${capital}.`);
}

/** A link to a heading of the same page, by the anchor that GitHub gives it. @param {string} heading */
export function linkTo(heading, text = heading) {
  return `[${text}](#${anchorOf(heading)})`;
}

/** @param {string} heading */
export function anchorOf(heading) {
  return heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N}_ -]/gu, "")
    .replaceAll(" ", "-");
}

/** @param {string[]} items */
export function list(items) {
  return items.map((item) => `- ${item}`).join("\n");
}

/** @param {string[]} head @param {string[][]} rows */
export function table(head, rows) {
  const [top, ...body] = [head, ...rows].map((cells) => cells.map((cell) => cell.replaceAll("|", "\\|")));
  const widths = top.map((_, at) => Math.max(...[top, ...body].map((cells) => cells[at].length)));
  return [top, widths.map((width) => "-".repeat(width)), ...body]
    .map((cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(" | ")} |`)
    .join("\n");
}
