import { spawn } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { buildProgram } from "../../dist/cli/program.js";
import { CLI, forkdOk } from "../support/cli.js";
import { describeWithPeers, findPeer } from "../support/peers.js";
import { makeChain, tempStore } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

const commandsUnder = (parent, path) =>
  parent.commands.flatMap((command) => {
    const name = `${path} ${command.name()}`;
    return [[name, command], ...commandsUnder(command, name)];
  });
const commands = commandsUnder(await buildProgram(), "forkd");

it.each(commands)("%s --help has an example of it", (name, command) => {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  expect(help.split("\nExamples:\n")[1] ?? "").toContain(name);
  expect(command.description()).not.toMatch(/^[A-Z][a-z]/);
});

const CASES = [
  ["forkd unp", "forkd unpack "],
  ["forkd hub ser", "forkd hub serve "],
  ["forkd hub gc --dry", "forkd hub gc --dry-run "],
  ["forkd pack --description hub --sin", "forkd pack --description hub --since "],
  ["forkd pack --tag num", "forkd pack --tag numpy "],
  ["forkd pack --tag=pan", "forkd pack --tag=pandas "],
  ["forkd rmi --cascade base hub.test/a/b:l", "forkd rmi --cascade base hub.test/a/b:latest "],
  ["forkd search --sort up", "forkd search --sort updated "],
  ["forkd completion z", "forkd completion zsh "],
  ["forkd unpack --tag a my", "forkd unpack --tag a my\\ pack.zst "],
];

describe("completion", () => {
  const folder = tempDir();
  let env;
  beforeAll(async () => {
    const store = await tempStore();
    const [{ snapshot }] = await makeChain(store, { pages: 1 });
    await store.setTag("hub.test/a/b:latest", snapshot);
    writeFileSync(join(folder, "my pack.zst"), "");
    writeFileSync(join(folder, "forkd"), `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`);
    chmodSync(join(folder, "forkd"), 0o755);
    writeFileSync(join(folder, "_forkd"), (await forkdOk(["completion", "zsh"])).stdout);
    env = { PATH: `${folder}:${process.env.PATH}`, HOME: folder, FORKD_HOME: store.home, TERM: "xterm" };
  });

  /** Types each case and a tab into a real shell. Control-T then shows the line and clears it. */
  async function typeInto(shell, setUp) {
    const args = ["--quiet", "--command", shell, "/dev/null"];
    const child = spawn(findPeer("script"), args, { cwd: folder, env });
    onTestFinished(() => child.kill());
    let screen = "";
    child.stdout.on("data", (text) => (screen += text));
    const type = async (keys, answer) => {
      screen = "";
      child.stdin.write(keys);
      await expect.poll(() => screen, { timeout: 60_000, interval: 10 }).toMatch(answer);
      return answer.exec(screen)[1];
    };
    await type(`${setUp}; echo ready-$((1 + 1))\n`, /ready-2/);
    for (const [typed, completed] of CASES)
      expect(await type(`${typed}\t\x14`, /<<(forkd.*)>>/)).toBe(completed);
  }

  describeWithPeers(["script", "zsh"], "on a terminal", () => {
    const show = (line) => `show() { printf '<<%s>>\\n' "$${line}"; ${line}=; }`;
    it("works in bash", () =>
      typeInto(
        "bash --norc",
        `source <(forkd completion bash); ${show("READLINE_LINE")}; bind -x '"\\C-t": show'`,
      ));

    it.each(["compinit -u -D; source <(forkd completion zsh)", "fpath=($PWD $fpath); compinit -u -D"])(
      "works in zsh after %s",
      (load) =>
        typeInto("zsh -f", `autoload compinit; ${load}; ${show("BUFFER")}; zle -N show; bindkey '^T' show`),
    );
  });
});
