// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Dockerfiles write variables so.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { describePlan } from "../../../runtime/build/describe-plan.js";
import { checkDockerfile } from "../../../runtime/dockerfile/build-dockerfile.js";
import { readDockerfile } from "../../../runtime/dockerfile/read-dockerfile.js";
import { expand } from "../../../runtime/dockerfile/words.js";
import { forkd, forkdOk } from "../../support/cli.js";
import { addSnapshot, TEST_PLATFORM, tempStore } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { folderWith } from "./support.js";

const context = folderWith({ "a.txt": "a", "hidden.txt": "", ".dockerignore": "\uFEFFhidden*\r\n" });

async function plan(content, settings = {}, options = {}) {
  folderWith({ Dockerfile: content }, context);
  const file = {
    ...readDockerfile(join(context, "Dockerfile")),
    name: "Dockerfile",
    tag: "app",
    ...settings,
  };
  return describePlan(await checkDockerfile(file, options));
}

const commands = async (...given) => (await plan(...given)).steps.map((step) => step.command);

const CLEAN = `ARG VERSION=1
FROM busybox:$VERSION AS tools
RUN make \\
  # A comment, and an empty line.

  install
FROM scratch
ENV A="two words" \\
    B=b
WORKDIR /app
COPY --from=tools --chown=7 /out .
COPY <<EOF note
$A
EOF
RUN <<-EOF
\techo one
\tEOF
USER app
HEALTHCHECK --interval=1m --retries=2 CMD check
CMD ["serve", "--port", "80"]
`;

describe("a Dockerfile", () => {
  it("becomes steps, each with the settings that changed before it", async () => {
    expect(await plan(CLEAN)).toMatchObject({
      base: { image: "scratch" },
      stages: [
        { name: "tools", base: { image: "docker://busybox:1" }, steps: [{ command: "make   install" }] },
      ],
      steps: [
        {
          sources: ["tools:/out"],
          destination: "/app/",
          owner: "7:7",
          defaults: { env: ["A=two words", "B=b"], workdir: "/app" },
          folders: [{ path: "/app" }],
        },
        { sources: ["<<EOF"], destination: "/app/note" },
        { command: "echo one\n" },
        { command: "", defaults: { user: "app" } },
        { args: ["serve", "--port", "80"], ready: { args: ["/bin/sh", "-c", "check"], timeout_ms: 120_000 } },
      ],
    });
  });

  it.each([
    ["with a byte-order mark", `\uFEFF${CLEAN}`],
    ["with CRLF", CLEAN.replaceAll("\n", "\r\n")],
    ["in UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
    ["in lower case", CLEAN.replace(/^(?!EOF)[A-Z]+| AS | CMD /gm, (word) => word.toLowerCase())],
    ["with an escape directive", `# escape=\`\n${CLEAN.replaceAll("\\", "`")}`],
    ["with all of those", `\uFEFF# escape=\`\r\n${CLEAN.replaceAll("\\", "`  ").replaceAll("\n", "\r\n")}`],
    ["with no line end at its end", CLEAN.trimEnd()],
  ])("gives the same steps %s", async (_how, content) => {
    expect(await plan(content)).toEqual(await plan(CLEAN));
  });

  it.each([
    ["RUN echo $((1<<2))", "echo $((1<<2))"],
    ["RUN echo $(( 1 << 2 ))", "echo $(( 1 << 2 ))"],
    ["RUN echo '<<A' \"b <<B\"", "echo '<<A' \"b <<B\""],
    ["RUN cat <<<word", "cat <<<word"],
    [
      "RUN cat <<A >a && cat <<'B' >b\n# one \\\nA\n\nFROM two\nB",
      "cat <<A >a && cat <<'B' >b\n# one \\\nA\n\nFROM two\nB",
    ],
    ["RUN cat << EOF >a\none\nEOF", "cat << EOF >a\none\nEOF"],
    ["RUN --network=none \\\n <<EOF\n  EOF\none\nEOF", "  EOF\none\n"],
    ["RUN echo C:\\\\", "echo C:\\\\"],
    ["RUN [ -f a ] || true", "[ -f a ] || true"],
  ])("hands %j to the shell", async (instruction, command) => {
    expect(await commands(`FROM a\n${instruction}\nRUN next\n`)).toEqual([command, "next", ""]);
  });

  it("gives commands the arguments of their stage, which ENV hides", async () => {
    const text =
      "ARG A=1 B=2 UNSEEN=3\nFROM a AS one\nARG A B C=$B\nENV D=$C\nFROM one\nARG D=4 TARGETARCH\nRUN env";
    const [step] = (await plan(text, { buildArgs: { B: "given" } })).steps;
    expect([step.env, step.defaults.env]).toEqual([
      ["A=1", "B=given", "C=given", "TARGETARCH=amd64"],
      ["D=given"],
    ]);
  });

  it("builds only the stages that the target needs", async () => {
    const text =
      "FROM a AS one\nRUN one\nFROM --platform=linux/arm64 a\nRUN --mount=type=ssh two\nFROM one AS Three\nRUN three";
    expect(await commands(text, { target: "one" })).toEqual(["one", ""]);
    expect(await commands(text, { target: "three" })).toEqual(["one", "three", ""]);
    await expect(plan(text, { target: "four" })).rejects.toThrow(/has no stage "four"/);
  });

  it.each([
    ['CMD ["/bin/bash", "-l"]', undefined],
    ["CMD python3", undefined],
    ['CMD ["node"]\nHEALTHCHECK CMD false', undefined],
    ["CMD python3 app.py", ["/bin/sh", "-c", "python3 app.py"]],
    ['CMD ["b"]\nENTRYPOINT ["a"]', ["a", "b"]],
    ['CMD ["b"]\nFROM one\nENTRYPOINT ["a"]', ["a"]],
    ['SHELL ["bash", "-ec"]\nCMD serve', ["bash", "-ec", "serve"]],
    ['ENTRYPOINT ["a"]\nENTRYPOINT []', undefined],
  ])("with %j starts %j", async (instructions, args) => {
    const { steps } = await plan(`FROM a AS one\n${instructions}`);
    expect(steps.find(({ kind }) => kind === "start")?.args).toEqual(args);
  });

  it.each([
    ["RUNN x", /there is no instruction "RUNN"/],
    ["RUN --mount=type=ssh git pull", /type=ssh is not supported/],
    ["RUN --mount=type=cache x", /needs a target/],
    ["RUN --mount=type=secret,id=key,required x", /the secret key is required/],
    ["RUN --security=insecure x", /--security=insecure is not supported/],
    ["RUN <<EOF\nx", /EOF has no end/],
    ["COPY missing /", /no "missing" in the context/],
    ["COPY hidden.txt /", /no "hidden.txt" in the context/],
    ["COPY ../a.txt.x /", /no "..\/a.txt.x" in the context/],
    ["COPY a.txt", /needs a source and a destination/],
    ["COPY --chmod=u+z a.txt /", /u\+z is not a mode/],
    ["COPY --parents a/./b /", /no "a\/.\/b" in the context/],
    ["COPY --exclude=[z-a] . /", /"\[z-a\]" is not a valid pattern/],
    ["COPY --frmo=a a.txt /", /no flag --frmo/],
    ["COPY --from=0 /a /", /no stage 0 before this one/],
    ["ADD https://example.com/a.git /", /git repository is not supported/],
    ["ADD http://127.0.0.1:9/a?key=secret /", /rules forbid http:\/\/127.0.0.1:9\/a$/],
    ["FROM --platform=linux/arm64 a", /linux\/arm64 is not supported/],
    ["FROM a:b:c", /not an image name/],
    ["FROM $NOTHING", /name is empty/],
    ["ENV A", /has no value/],
    ['ENV A="b', /a " is missing/],
    ["EXPOSE http", /http is not a port/],
    ["SHELL bash", /takes a JSON array/],
    ["HEALTHCHECK --interval=5 CMD x", /not a duration/],
    ["ONBUILD FROM a", /FROM cannot follow ONBUILD/],
  ])("is refused at %j, with its line", async (instruction, message) => {
    const refusal = plan(`FROM a\n\n${instruction}\n`);
    await expect(refusal).rejects.toThrow(message);
    await expect(refusal).rejects.toThrow(/^Dockerfile: line 3: (?!Dockerfile)/);
  });

  it("is told of spaces after a here-document's end", async () => {
    const hint = expect.stringContaining("Remove the spaces");
    await expect(plan("FROM a\nRUN <<EOF\nx\nEOF \n")).rejects.toMatchObject({ hint });
  });

  it("is refused with the line of its .dockerignore that is no pattern", () => {
    const folder = folderWith({ Dockerfile: "FROM a", ".dockerignore": "# [z-a]\n\n[z-a]\n" });
    expect(() => readDockerfile(join(folder, "Dockerfile"))).toThrow(
      /\.dockerignore: line 3: .* not a valid/,
    );
  });

  it("is refused past a limit", async () => {
    await expect(plan(`FROM a\n${"RUN x\n".repeat(170_000)}`)).rejects.toThrow(/line 10001: .* 10000 lines/);
    await expect(plan(`FROM a\n${"RUN x\n".repeat(129)}`)).rejects.toThrow(/line 130: .* at most 128 steps/);
    await expect(plan(`FROM a\nENV A=ab\n${"ENV A=$A$A\n".repeat(64)}`)).rejects.toThrow(
      /line 22: .* than 1 MiB/,
    );
  });
});

describe("a word", () => {
  const env = { A: "one.two.three", EMPTY: "" };
  const forms = [
    "$A",
    "${A}x",
    '"$A b"',
    "'$A'",
    "\\$A",
    'a\\ b"\\c\\""',
    "$NONE.",
    "${NONE:-${A}}",
    "${EMPTY-b}",
  ];
  const modified = [
    "${EMPTY:-b}",
    "${A:+b}",
    "${EMPTY+b}",
    "${A#*.}",
    "${A##*.}",
    "${A%.*}",
    "${A%%.*}",
    "${A/./-}",
  ];

  it.each([...forms, ...modified, "${A//[eo]/_}", "${A#[!x]n?}", "a$"])("%s expands as in bash", (word) => {
    const expected = String(
      execFileSync("bash", ["-c", `printf %s ${word}`], { env: { ...process.env, ...env } }),
    );
    expect(expand(word, (name) => env[name], "\\")).toBe(expected);
  });
});

describe("forkd build", () => {
  const folder = folderWith({ Dockerfile: "FROM a\nARG A B\nRUN b\n" });

  it("takes a folder's forkd.toml before its Dockerfile", async () => {
    const flags = ["-t", "t", "--dry-run", "--pull", "never"];
    const env = { FORKD_HOME: tempDir(), B: "mine" };
    const args = ["--build-arg", "A=a=b", "--build-arg", "B", "--build-context", "a=docker-image://c"];
    const { json } = await forkdOk(["build", folder, ...flags, ...args], env);
    expect([json.base, json.steps[0].env]).toEqual([{ image: "docker://c" }, ["A=a=b", "B=mine"]]);
    folderWith({ "forkd.toml": 'image = "b"' }, folder);
    expect((await forkdOk(["build", folder, ...flags], env)).json).toEqual({
      tag: "t",
      base: { image: "b" },
      steps: [],
    });
  });

  it("does not guess whether a base is the folder or the snapshot of that name", async () => {
    const cwd = folderWith({ Dockerfile: "FROM a", "base/file": "" });
    const store = await tempStore();
    await addSnapshot(store, { files: { memory: Buffer.alloc(4096) }, platform: TEST_PLATFORM, tag: "base" });
    const run = (base) =>
      forkd(["build", "-t", "t", "--image", base, "--dry-run"], { FORKD_HOME: store.home }, { cwd });
    expect((await run("base")).stderr).toMatch(
      /both a path and a snapshot.*\n.* base:latest for the snapshot/,
    );
    expect((await run("base:latest")).json.base).toEqual({ from: "base:latest" });
  });

  it("does not repeat a secret that was typed in the wrong place", async () => {
    const { code, stderr } = await forkd(["build", folder, "--secret", "id=key,env=hunter2"]);
    expect([code, stderr.includes("hunter2"), stderr]).toEqual([
      1,
      false,
      expect.stringContaining("key is missing"),
    ]);
  });
});
