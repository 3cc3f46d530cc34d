import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { referenceWords } from "../../../hub/web/commands.js";
import { renderMarkdown } from "../../../hub/web/markdown.js";
import { relativeTime, showHidden } from "../../../hub/web/text.js";
import { MAX_README_LENGTH } from "../../../schemas/hub-api.js";

describe("Markdown", () => {
  it("renders under the page's own headings, with anchors and aligned tables", () => {
    const html = renderMarkdown("# Get started\n\n[up](#get-started)\n\n| a |\n|--:|\n| 1 |");
    expect(html).toContain('<h3 id="readme-get-started">Get started</h3>');
    expect(html).toContain('href="#readme-get-started"');
    expect(html).toContain('<td class="align-right">1</td>');
  });

  it("makes a picture a link, but not inside another", () => {
    const link = (href, text) => `<p><a href="${href}" rel="nofollow ugc noreferrer">${text}</a></p>\n`;
    expect(renderMarkdown("![plot](https://a.test/p.png)")).toBe(link("https://a.test/p.png", "plot"));
    expect(renderMarkdown("[![CI](https://a.test/b.svg)](https://a.test/)")).toBe(
      link("https://a.test/", "CI"),
    );
  });

  it("writes only its own tags, attributes and kinds of address", () => {
    const schemes = [
      "javascript:",
      "JaVaScRiPt&#58;",
      "data:image/png;",
      "vbscript:",
      "blob:",
      "https://a.test/",
    ];
    const pieces = [
      ..."[]()<>\"'`!*#|\n \\",
      "](",
      "![",
      "[x]: ",
      "```",
      "\n|-:|\n",
      "<script>",
      "<img src=x onerror=x>",
    ];
    const sources = fc.array(fc.constantFrom(...schemes, ...schemes.map((s) => `[a](${s}x)`), ...pieces), {
      maxLength: 40,
      size: "max",
    });
    const known =
      /<\/?(p|h[3-6]|a|em|strong|s|code|pre|blockquote|[uo]l|li|hr|br|table|thead|tbody|t[rhd])( (href="(https?:\/\/|mailto:|#|\/)[^"<>]*"|(rel|id|class|tabindex|start)="[^"<>]*"))*>/g;
    fc.assert(
      fc.property(sources, (parts) => {
        expect(renderMarkdown(parts.join("")).replace(known, "")).not.toMatch(/[<>]/);
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  it.each([
    [
      "one long address used many times",
      `[a]: https://a.test/${"x".repeat(40_000)} "${"t".repeat(10_000)}"\n\n`,
      "[a] ",
    ],
    ["a wide table of empty rows", `${"|a".repeat(5000)}\n${"|-".repeat(5000)}\n`, "|b\n"],
    ["many wide tables", "", `${"|a".repeat(250)}\n${"|-".repeat(250)}\n${"b\n".repeat(250)}\n`],
    ["nested quotes", "", ">"],
  ])("stays small with %s", (_, start, repeated) => {
    const source = (start + repeated.repeat(MAX_README_LENGTH / repeated.length)).slice(0, MAX_README_LENGTH);
    expect(renderMarkdown(source).length).toBeLessThan(20 * MAX_README_LENGTH);
  });
});

it.each([
  ["http://127.0.0.1:8890", "127.0.0.1:8890/demo/app:v1"],
  ["http://localhost", "localhost/demo/app:v1"],
  ["https://hub.example.com", "hub.example.com/demo/app:v1"],
  ["http://hub.example.com:8890", "hub.example.com:8890/demo/app:v1 --hub http://hub.example.com:8890"],
  ["https://hub", "demo/app:v1 --hub https://hub"],
  ["http://[::1]:8890", "'[::1]:8890/demo/app:v1'"],
])("a command for the hub at %s ends in %s", (origin, words) => {
  expect(referenceWords(origin, "demo/app", "v1")).toBe(words);
});

it("shows the characters that would hide or reorder a recipe", () => {
  expect(showHidden("a\u202eb\x1b[2K\rc\r\n\td é 😀")).toBe("a\\u202eb\\u001b[2K\\u000dc\r\n\td é 😀");
});

it("tells times in the past and the future", () => {
  const at = (seconds) => relativeTime(new Date(seconds * 1000).toISOString(), 0);
  expect([-10, -3600, -86_400 * 3, 86_400 * 30 - 1].map(at)).toEqual([
    "just now",
    "1 hour ago",
    "3 days ago",
    "in 1 month",
  ]);
});
