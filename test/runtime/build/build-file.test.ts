import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkPlan } from "../../../runtime/build/check-plan.js";
import { readBuildFile } from "../../../runtime/build/read-build-file.js";
import { packagePath } from "../../../store/package-root.js";
import { forkd } from "../../support/cli.js";
import { tempDir } from "../../support/temp.js";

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
mkdirSync(join(folder, "my café"));

function read(content) {
  writeFileSync(join(folder, "forkd.toml"), content);
  return readBuildFile(folder);
}

describe("a recipe", () => {
  it("that is missing might have been a Dockerfile", () => {
    const empty = tempDir();
    expect(() => readBuildFile(empty)).toThrow(`${empty}: the folder has no forkd.toml and no Dockerfile`);
    expect(() => readBuildFile(join(empty, "Dockerfile"))).toThrow("Dockerfile: there is no such file");
  });

  it.each([
    ["as it is", RECIPE],
    ["with CRLF", RECIPE.replaceAll("\n", "\r\n")],
    ["with a byte-order mark", `\uFEFF${RECIPE}`],
    ["in UTF-16", Buffer.from(`\uFEFF${RECIPE}`, "utf16le")],
  ])("reads the same %s", (_how, content) => {
    expect(read(content)).toMatchObject({
      tag: "app",
      base: { from: "py-base" },
      steps: [
        { step: { kind: "copy", source: join(folder, "my café"), destination: "/app" } },
        { step: { kind: "exec", command: "echo a\necho b" }, tag: "built" },
      ],
    });
  });

  it.each([
    [Buffer.from(RECIPE, "latin1"), /line 5: it is not UTF-8/],
    [RECIPE.replace("exec =", "exce ="), /line 9: step 2: .*exce/],
    [RECIPE.replace('to = "/app"', ""), /line 4: step 1: copy and to go together/],
    [RECIPE.replace('to = "/app"', 'to = "/app"\neval = "1"'), /line 4: step 1: a step has exactly one of/],
    [`image = "debian"\n${RECIPE}`, /line 3: .*either image or from/],
    [`vcpus = 2\n${RECIPE}`, /line 1: .*go with image/],
    [RECIPE.replace("to =", 'ready = "true"\nto ='), /line 6: step 1 ready: it goes with start/],
    [RECIPE.replace("to =", "workdir = 3\nto ="), /line 6: step 1 workdir: must be text/],
    [
      'tag = "a"\nfrom = "b"\nstep = [\n{ exec = "c" },\n{ exec = "" },\n]',
      /line 5: step 2 exec: it is empty/,
    ],
    [`env = { A = [1] }\n${RECIPE}`, /line 1: env A: must be text, a number/],
    [RECIPE.replace('"app"', "“app”"), /line 1: /],
    [RECIPE.replace("to =", "to\u00a0="), /line 6: Unexpected character .* \(U\+00A0\)/],
    [RECIPE.replace('tag = "app"', ""), /names no tag/],
    [RECIPE + " ".repeat(1 << 20), /at most 1048576 bytes/],
  ])("with mistake %# is refused by its cause", (content, message) => {
    expect(() => read(content)).toThrow(message);
  });

  it("gives its settings to the first step, and those of a step to that step alone", () => {
    const steps = [
      'exec = "a"\nuser = "root"',
      'workdir = "/b"',
      'start = "c"\nready = "d"\nenv = { E = 1 }',
    ];
    const plan = read(['tag = "t"\nfrom = "f"\nuser = "app"', ...steps].join("\n[[step]]\n"));
    expect(plan.steps.map(({ step }) => step)).toEqual([
      { kind: "exec", command: "a", user: "root", defaults: { user: "app" } },
      { kind: "exec", command: "", defaults: { workdir: "/b" }, folders: [{ path: "/b", owner: "app" }] },
      { kind: "start", command: "c", env: ["E=1"], ready: { args: ["/bin/sh", "-c", "d"] } },
    ]);
  });

  it.each([
    ['"app"', '"my app"', /line 1: "my app" is not a valid tag/],
    ['"built"', '"ａｐｐ"', /line 12: "ａｐｐ" is not a valid tag/],
    ['from = "py-base"', 'image = "debian"\nmemory_mib = 2', /line 3: a guest cannot have 2 MiB/],
    ['from = "py-base"', 'image = "./missing.tar"', /line 2: there is no file or directory/],
    ['"py-base"', '"a:b:c"', /line 2: .* is not a valid reference/],
    ['"/app"', '"app"', /line 6: the destination "app" is not absolute/],
    ["my café", "missing", /line 5: there is nothing to copy/],
    ["echo b", "pip install numpy>=2", /line 9: the shell would read numpy>=2/],
    ['tag = "built"', 'secrets = ["key"]', /line 9: the secret key is required/],
  ])("with %s changed to %s is refused before its base is read", async (right, wrong, message) => {
    const check = async () => checkPlan(read(RECIPE.replace(right, wrong)), {});
    await expect(check()).rejects.toThrow(message);
  });

  it.each([
    ['tag = "built"', 'secrets = ["key"]', /line 9: the secret key is required/],
    ['"py-base"', '"absent"', /line 2: absent is not in the local store/],
  ])("with %s changed to %s fails a dry run as it fails a build", async (right, wrong, message) => {
    writeFileSync(join(folder, "forkd.toml"), RECIPE.replace(right, wrong));
    const run = (...flags) =>
      forkd(["build", folder, "--pull", "never", ...flags], { FORKD_HOME: join(folder, "home") });
    const [dry, real] = await Promise.all([run("--dry-run"), run()]);
    expect([dry.code, dry.stderr]).toEqual([1, expect.stringMatching(message)]);
    expect([real.code, real.stderr]).toEqual([1, dry.stderr]);
  });

  it("that ships describes the demo's chain", () => {
    for (const name of ["numpy", "pandas"]) mkdirSync(join(folder, name));
    const { tag, base, steps } = readBuildFile(packagePath("recipes/py-pandas.toml"), { context: folder });
    expect([base, ...steps.flatMap((each) => each.tag ?? []), tag]).toMatchObject([
      { image: join(folder, "root.tar"), tag: "py-base" },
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
