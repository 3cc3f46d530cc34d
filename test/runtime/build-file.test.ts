import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { readBuildFile } from "../../runtime/bake/read-build-file.js";
import { packagePath } from "../../store/package-root.js";
import { forkd } from "../support/cli.js";
import { tempDir } from "../support/temp.js";

const RECIPE = `tag = "app"
from = "py-base"

[[step]]
copy = "my café"
to = "/app"

[[step]]
exec = '''
echo a
echo b'''
tag = "built"
`;

const folder = tempDir();

function read(content) {
  writeFileSync(join(folder, "forkd.toml"), content);
  return readBuildFile(folder);
}

describe("a recipe", () => {
  it.each([
    ["as it is", RECIPE],
    ["with CRLF", RECIPE.replaceAll("\n", "\r\n")],
    ["with a byte-order mark", `\uFEFF${RECIPE}`],
    ["in UTF-16", Buffer.from(`\uFEFF${RECIPE}`, "utf16le")],
  ])("reads the same %s", (_how, content) => {
    expect(read(content)).toEqual({
      tag: "app",
      base: { from: "py-base" },
      steps: [
        { step: { kind: "copy", source: join(folder, "my café"), destination: "/app" } },
        { step: { kind: "exec", command: "echo a\necho b" }, tag: "built" },
      ],
    });
  });

  it.each([
    [Buffer.from(RECIPE, "latin1"), /not UTF-8/],
    [RECIPE.replace("exec =", "exce ="), /step 2: .*exce/],
    [RECIPE.replace('to = "/app"', ""), /step 1: copy and to go together/],
    [RECIPE.replace('to = "/app"', 'to = "/app"\neval = "1"'), /step 1: a step has exactly one of/],
    [`image = "debian"\n${RECIPE}`, /either image or from/],
    [`vcpus = 2\n${RECIPE}`, /go with image/],
    [RECIPE.replace('"app"', "“app”"), /line 1: /],
    [RECIPE.replace('tag = "app"', ""), /names no tag/],
    [RECIPE + " ".repeat(1 << 20), /at most 1048576 bytes/],
  ])("with mistake %# is refused by its cause", (content, message) => {
    expect(() => read(content)).toThrow(message);
  });

  it("that ships describes the demo's chain", () => {
    const { tag, base, steps } = readBuildFile(packagePath("recipes/py-pandas.toml"), { context: "/inputs" });
    expect([base, ...steps.flatMap((each) => each.tag ?? []), tag]).toEqual([
      { image: "/inputs/root.tar", tag: "py-base" },
      "py-numpy",
      "py-pandas",
    ]);
  });
});

describe("forkd 0.5's flags", () => {
  const env = { FORKD_HOME: tempDir() };

  it("that do no harm are ignored, each with a line", async () => {
    const { stderr } = await forkd(
      ["fork", "--tag", "x", "--pull", "never", "--live-fork", "--per-child-netns"],
      env,
    );
    expect(stderr).toMatch(
      /^--per-child-netns is ignored: .*\n--live-fork is ignored: .*\nError: x is not in/,
    );
  });

  it("that would change the result are refused", async () => {
    const { code, stderr } = await forkd(["parent", "build", ".", "--extra", "curl"], env);
    expect([code, stderr]).toEqual([2, expect.stringContaining("--extra is not supported")]);
  });
});
