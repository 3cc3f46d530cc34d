import { delimiter, join } from "node:path";
import { expect, it } from "vitest";
import { copyCheckout, newUser, OUTSIDE_ENV } from "../install/support.js";
import { describeWithPeers } from "../support/peers.js";
import { tempDir } from "../support/temp.js";
import { commandsOf } from "./commands.js";
import { dockerHubWith, pythonRoot } from "./docker-hub.js";
import { openShell } from "./shell.js";

const isNpm = (line) => line.startsWith("npm ");

describeWithPeers(["docker-registry", "crane", "openssl", "pip"], "as they are written", () => {
  // commands.test.ts checks that the README's other commands are among the tutorial's.
  it("the README's demo forks warm pandas", async () => {
    const [demo, test] = commandsOf("README.md").filter(isNpm);
    expect(test).toMatch(/^npm test /);
    expect(await openShell({ env: OUTSIDE_ENV })(demo)).toMatch(/virtual machines .*: 6( 6){9}\n/);
  });

  it("the tutorial's commands go from a checkout to 100 forks", async () => {
    const [commands, prefix] = [commandsOf("docs/tutorial.md"), tempDir()];
    const inCheckout = openShell({
      cwd: (await copyCheckout()).clone,
      env: { ...OUTSIDE_ENV, npm_config_prefix: prefix },
    });
    const { FORKD_HOME: _, ...user } = newUser();
    const asUser = openShell({
      cwd: user.HOME,
      env: {
        ...user,
        ...(await dockerHubWith("python:3.12-slim", pythonRoot())),
        PATH: join(prefix, "bin") + delimiter + user.PATH,
      },
    });
    const outputs = new Map();
    for (const line of commands) outputs.set(line, await (isNpm(line) ? inCheckout : asUser)(line));

    const linesOf = (start) => outputs.get(commands.find((line) => line.startsWith(start))).match(/.+/g);
    expect(linesOf("forkd quickstart")).toEqual(Array(3).fill(expect.stringMatching(/Linux \d/)));
    expect(linesOf("forkd images").join()).toMatch(/py-pandas.*py-numpy.*py-base/);
    expect(linesOf("forkd fork py-pandas")).toEqual(["6"]);
    expect(linesOf("forkd search").join()).toContain("demo/py-pandas");
    const children = linesOf("forkd fork demo/py-pandas");
    expect(children).toEqual(Array(100).fill(expect.stringMatching(/\s6$/)));
    expect(new Set(children).size).toBe(100);
    expect(linesOf("forkd eval copy")).toEqual(["42"]);
  });
});
