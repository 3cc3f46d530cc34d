import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import MarkdownIt from "markdown-it";
import { expect, it } from "vitest";
import { anchorOf } from "../../scripts/docs/markdown.js";
import { packagePath } from "../../store/package-root.js";

const SOURCES =
  "bench cli daemon deploy examples hub native recipes registry runtime schemas scripts sdk server store test";

const read = (path) => readFileSync(packagePath(path), "utf8");
const filesIn = (folder, pattern) =>
  readdirSync(packagePath(folder), { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));

function outlineOf(path) {
  const tokens = new MarkdownIt().parse(read(path), {});
  const headings = tokens.filter((_, at) => tokens[at - 1]?.type === "heading_open");
  const inline = tokens.flatMap(({ children }) => children ?? []);
  return {
    anchors: headings.map(({ content }) => anchorOf(content)),
    links: inline.flatMap((token) => token.attrGet("href") ?? token.attrGet("src") ?? []),
  };
}

const pages = new Map(["README.md", ...filesIn("docs", /\.md$/)].map((path) => [path, outlineOf(path)]));

function leadsSomewhere(path, anchor) {
  return anchor && path.endsWith(".md")
    ? pages.get(path)?.anchors.includes(anchor)
    : existsSync(packagePath(path));
}

it("links only to files and headings that exist", () => {
  const links = [...pages].flatMap(([page, { links }]) => links.map((link) => ({ page, link })));
  const broken = links.filter(({ page, link }) => {
    const [path, anchor] = link.split("#");
    return !URL.canParse(link) && !leadsSomewhere(path ? join(dirname(page), path) : page, anchor);
  });
  expect(links.length).toBeGreaterThan(100);
  expect(broken).toEqual([]);
});

it("names only pages that exist in the code and its messages", () => {
  const files = SOURCES.split(" ").flatMap((folder) =>
    filesIn(folder, /\.(tsx?|js|cc|h|py|toml|ya?ml|service)$/),
  );
  const mentions = files.flatMap((file) =>
    [...read(file).matchAll(/\b(docs\/[\w./-]+\.md)(?:#([\w-]+))?/g)].map(([, path, anchor]) => ({
      file,
      path,
      anchor,
    })),
  );
  expect(mentions.length).toBeGreaterThan(10);
  expect(mentions.filter(({ path, anchor }) => !leadsSomewhere(path, anchor))).toEqual([]);
});
