import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { build } from "../../runtime/build/build.js";
import { readBuildFile } from "../../runtime/build/read-build-file.js";
import { packagePath } from "../../store/package-root.js";
import { forkd, forkdOk } from "../support/cli.js";
import { linuxHome, openEngine } from "../support/guests.js";
import { tempDir } from "../support/temp.js";

let engine;
let nodeRoot;

beforeAll(async () => {
  engine = await openEngine(linuxHome());
  // This host's Node.js and its libraries, and nothing else.
  nodeRoot = tempDir();
  const libraries = String(execFileSync("ldd", [process.execPath])).match(/\/\S+/g);
  for (const path of libraries) cpSync(realpathSync(path), join(nodeRoot, path));
  mkdirSync(join(nodeRoot, "usr/bin"), { recursive: true });
  cpSync(realpathSync(process.execPath), join(nodeRoot, "usr/bin/node"));
});

describe("a build", () => {
  const folder = tempDir();
  const run = (last) => {
    const steps = ['copy = "input"\nto = "/input"', 'exec = "cp /input /output"\ntag = "middle"', last];
    writeFileSync(
      join(folder, "forkd.toml"),
      ['tag = "app"\nfrom = "py-base"', ...steps].join("\n[[step]]\n"),
    );
    return build(engine, readBuildFile(folder), {});
  };
  const READ = `eval = "text = open('/output').read()"`;
  const linksOf = async (tag) => (await engine.store.summarizeTag(tag))?.links;
  const text = async () => (await (await engine.fork("app"))[0].eval("text")).result;

  it("that fails goes on from its last good step, and makes one link a step", async () => {
    writeFileSync(join(folder, "input"), "one");
    await expect(run('eval = "1 / 0"')).rejects.toMatchObject({
      code: "FORKD_STEP_FAILED",
      message: expect.stringMatching(/forkd.toml: line 10: step 3 of 3 /),
    });
    expect(await linksOf("app")).toBeUndefined();

    expect(await run(READ)).toMatchObject({ reusedSteps: 2, bakedSteps: 1 });
    const links = await linksOf("app");
    expect([links.slice(0, -3), links.slice(0, -1)]).toEqual([
      await linksOf("py-base"),
      await linksOf("middle"),
    ]);
    const { bases } = await engine.store.summarizeTag("app");
    expect(bases.map(({ tag }) => tag)).toEqual(["py-base", "middle"]);
    expect([await text(), await linksOf("app.partial")]).toEqual(["'one'", undefined]);
  });

  it("reuses every step while nothing changes, and none after a copied file has", async () => {
    const { digest } = await engine.store.getTag("app");
    writeFileSync(join(folder, "input"), "one");
    expect(await run(READ)).toMatchObject({ reusedSteps: 3, bakedSteps: 0, digest });
    writeFileSync(join(folder, "input"), "two");
    expect(await run(READ)).toMatchObject({ reusedSteps: 0, bakedSteps: 3 });
    expect(await text()).toBe("'two'");
  });

  it("gives its settings to programs and to the warm Python, which keeps what it had", async () => {
    const top =
      'tag = "set"\nfrom = "app"\nworkdir = "/srv/app"\nenv = { PATH = "/opt/bin:$PATH", A = "$unset" }';
    const steps = [
      'start = "sleep 1; echo $B >/tmp/up"\nready = "test -s /tmp/up"\nenv = { B = 2 }',
      'user = "nobody"',
    ];
    writeFileSync(join(folder, "forkd.toml"), [top, ...steps].join("\n[[step]]\n"));
    await build(engine, readBuildFile(folder), { profile: false });
    const [child] = await engine.fork("set");
    const { stdout } = await child.exec(["sh", "-c", "echo $(id -un) $PWD $A $B $(cat /tmp/up) $PATH"]);
    expect(String(stdout)).toMatch(/^nobody \/srv\/app \$unset 2 \/opt\/bin:\/usr\/local\/sbin:/);
    const { result } = await child.eval("import os; text, os.getuid(), os.getcwd(), os.environ['A']");
    expect(result).toBe("('two', 65534, '/srv/app', '$unset')");
  });
});

describe("the Node.js recipe", () => {
  it("gives children a warm `eval`, each with randomness of its own", async () => {
    await build(engine, readBuildFile(packagePath("recipes/node.toml"), { image: nodeRoot }), {});
    const children = await engine.fork("node", { n: 2 });
    const answers = (code) => Promise.all(children.map(async (child) => (await child.eval(code)).result));
    expect(await answers('digest("abc").slice(0, 8)')).toEqual(["'ba7816bf'", "'ba7816bf'"]);
    for (const code of ["Math.random()", "crypto.randomUUID()", 'require("crypto").randomBytes(8)']) {
      expect(new Set(await answers(code)).size).toBe(2);
    }

    const [child] = children;
    const printed = await child.eval(
      'console.log("hi"); await new Promise((go) => setTimeout(go, 1)); return [1]',
    );
    expect([String(printed.stdout), printed.result]).toEqual(["hi\n", "[ 1 ]"]);
    expect((await child.eval("missing")).error).toBe("ReferenceError: missing is not defined");
    expect(await child.eval("for (;;);", { timeoutMs: 3000 })).toMatchObject({ timedOut: true });
    expect((await child.eval("typeof digest")).result).toBe("'function'");
    await expect(child.eval("1", { language: "python" })).rejects.toThrow(/cannot evaluate code: python3/);
  });

  it("has a base that `run` reuses, which exits with the program's code", async () => {
    const { store } = engine;
    await engine.close();
    const tag = `run-${nodeRoot
      .replace(/[^A-Za-z0-9]/g, "-")
      .replace(/^-+/, "")
      .slice(-52)}`;
    await store.setTag(tag, await store.getTag("node"));
    const program = [
      "node",
      "-e",
      "console.log(process.env.A, process.cwd(), process.getuid()); process.exit(3)",
    ];
    const flags = ["-e", "A=b", "-w", "/tmp", "-u", "7"];
    const { code, stdout, stderr } = await forkd(["run", "--image", nodeRoot, ...flags, "--", ...program], {
      FORKD_HOME: store.home,
    });
    expect([code, stdout]).toEqual([3, "b /tmp 7\n"]);
    expect(stderr).not.toContain("Booting");
  });

  it("runs from a pack under another home, once its own home and its image are deleted", async () => {
    const [file, old] = [join(tempDir(), "node.pack"), engine.store.home];
    await forkdOk(["pack", "--tag", "node", "--out", file], { FORKD_HOME: old });
    for (const folder of [old, nodeRoot]) rmSync(folder, { recursive: true });
    const env = { FORKD_HOME: tempDir() };
    await forkdOk(["unpack", file], env);
    const code = '[digest("abc").slice(0, 8), require("fs").readFileSync("/usr/bin/node").length].join()';
    const task = `console.log(process.env.FORKD_INDEX, process.env.FORKD_INPUT); ${code}`;
    const input = `'"\\n é🙂`;
    const { stdout, stderr } = await forkdOk(["fork", "node", "--inputs", "-", "--eval", task], env, {
      input,
    });
    expect(stdout).toBe(`0: 0 ${input}\n0: 'ba7816bf,${statSync(process.execPath).size}'\n`);
    expect(stderr).not.toContain("Booting");
  });
});
