import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { Command } from "commander";
import { beforeAll, describe, expect, it } from "vitest";
import { operandAndCommand } from "../../cli/options/operands.js";
import { refuseBuildFile } from "../../cli/options/refuse-build-file.js";
import { buildProgram } from "../../dist/cli/program.js";
import { forkdOk } from "../support/cli.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

it.each([
  ["py -- ls -l", "py", ["ls", "-l"]],
  ["py ls", "py", ["ls"]],
  ["py -- a -- b", "py", ["a", "--", "b"]],
  ["py", "py", []],
  ["--tag py ls a", "py", ["ls", "a"]],
  ["--tag py -- ls", "py", ["ls"]],
])("splits `fork %s` into a snapshot and a command", (line, ...expected) => {
  const program = new Command();
  const fork = program.command("fork").argument("[words...]").option("--tag <tag>");
  program.parse(["fork", ...line.split(" ")], { from: "user" });
  expect(operandAndCommand(fork, "--tag")).toEqual(expected);
});

it.each([
  ["fork -- uname -a", "the snapshot is missing"],
  ["fork py ls -l", "put -- before the program"],
  ["pack a --tag b", "both --tag b and the argument a"],
  ["push a team/a --tag b", "both --tag b and the argument a"],
  ["push", "the reference to push to is missing"],
  ["snapshot-diff py --exec true", "the new snapshot's name is missing"],
  ["snapshot-compact py", "the result's name is missing"],
  ["snapshot base --rootfs disk.ext4", "name the result with --tag"],
  ["bench py --probe", "cannot be used with a snapshot"],
  ["run --rm py", "there is no command to run"],
  ["run -it py sh", "forkd exec ID -it"],
  ["tag small team/small:v1", "forkd push small:v1 team/small:v1"],
  ["commit a b", "forkd snapshot ID TAG"],
  ["image ls", "forkd images"],
  ["frok py", "Did you mean fork?"],
])("answers `forkd %s` with the way to say it", async (line, hint) => {
  const args = line.split(" ");
  const program = await buildProgram(args[0]);
  let said = "";
  for (const command of [program, ...program.commands])
    command.configureOutput({ writeErr: (text) => (said += text) });
  const error = await program.parseAsync(args, { from: "user" }).then(expect.unreachable, (thrown) => thrown);
  expect(`${said} ${error.message} ${error.hint}`).toContain(hint);
});

it("points to `build` for what it takes, and lets every image pass", async () => {
  const files = {
    Dockerfile: "FROM x\n",
    app: "# a\nfrom x\n",
    "a.toml": "",
    "dockerfile.tgz": gzipSync("a"),
  };
  const folder = writeFolder(files);
  for (const name of ["Dockerfile", "app", "a.toml", "."]) {
    const hint = expect.stringContaining("forkd build");
    await expect(refuseBuildFile(join(folder, name))).rejects.toMatchObject({ hint });
  }
  mkdirSync(join(folder, "etc"));
  for (const image of [folder, join(folder, "dockerfile.tgz"), "python:3.12", tempDir()])
    await refuseBuildFile(image);
});

describe("with a daemon", () => {
  let daemon;
  const ok = (...args) => forkdOk(args, daemon.clientEnv);
  beforeAll(async () => {
    daemon = await startTestDaemon(await probeHome());
  });

  it("takes Docker's words for sandboxes, and tags with versions", async () => {
    const id = (await ok("spawn", "probe:latest", "--name", "job")).stdout.trim();
    expect((await ok("inspect", "job")).stdout).toMatch(/^status: +running$/m);
    expect((await ok("snapshot", id, "try:1", "--json")).json.tag).toBe("try:1");
    expect((await ok("inspect", "try:1", "--daemon", "--json")).json.parent_tag).toBe("probe");
    expect((await ok("fork", "try:1", "-n", "2", "--json")).json.children).toHaveLength(2);
    const second = await daemon.spawn("try:1");

    expect(await daemon.cli(["rm", "-f", "job", "probe"])).toMatchObject({
      code: 1,
      stdout: "Killed job\n",
      stderr: expect.stringContaining("If probe is a snapshot, `forkd rmi` removes it"),
    });
    expect((await ok("ps", "-aq")).stdout).toBe(`${second.id}\n${id}\n`);
    expect((await ok("rmi", "try:*", "--daemon")).stdout).toBe("Removed try:1\n");
  });
});
