import { execFileSync } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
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
    env = { PATH: `${folder}:${process.env.PATH}`, HOME: folder, FORKD_HOME: store.home, TERM: "vt100" };
  });

  /** Types each case and a tab into a real shell on a terminal. Control-T then saves the line and clears it. */
  function typeInto(shell, setUp) {
    const driver = `zmodload zsh/zpty; zpty shell ${shell}; zpty -w shell "$1; echo ready-\\$((1 + 1))"; shift
      zpty -r shell screen '*ready-2*'; rm -f lines
      for line; do zpty -wn shell "$line"$'\\t\\x14'; zpty -r shell screen '*saved-2*'; done; zpty -d; cat lines`;
    const args = ["-fc", driver, "-", setUp, ...CASES.map(([typed]) => typed)];
    const lines = execFileSync(findPeer("zsh"), args, {
      cwd: folder,
      env,
      timeout: 15_000,
      encoding: "utf8",
    });
    expect(lines.split("\n").slice(0, -1)).toEqual(CASES.map(([, completed]) => completed));
  }

  describeWithPeers(["zsh"], "on a terminal", () => {
    const saving = (line) => `printf '%s\\n' "$${line}" >> lines; ${line}=; echo saved-$((1 + 1))`;
    it("works in bash", () => {
      const bind = `save() { ${saving("READLINE_LINE")}; }; bind -x '"\\C-t": save'`;
      typeInto("bash --norc", `source <(forkd completion bash); ${bind}`);
    });

    it.each(["compinit -uD; source <(forkd completion zsh)", "fpath=($PWD $fpath); compinit -uD"])(
      "works in zsh after %s",
      (load) => {
        const bind = `save() { ${saving("BUFFER")}; }; zle -N save; bindkey -e; bindkey '^T' save`;
        typeInto("zsh -f", `autoload compinit; ${load}; ${bind}`);
      },
    );
  });
});
