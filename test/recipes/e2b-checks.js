// What `npm run test:recipes` asks of E2B's default templates, through the official clients.
import assert from "node:assert/strict";
import { Sandbox as CodeSandbox } from "@e2b/code-interpreter";
import { Sandbox } from "e2b";
import { importBuilt } from "../../scripts/run.js";

const NO_LIMIT = { timeoutMs: 0 };

/** `work` gets the options that point a client at a daemon over the recipe's store. */
async function withDaemon(home, work) {
  const { startDaemon } = await importBuilt("daemon/start-daemon.js");
  const daemon = await startDaemon({ home, bind: "127.0.0.1:0", logLevel: "error" });
  const addresses = { apiUrl: daemon.url, sandboxUrl: daemon.url, domain: "localhost", apiKey: "e2b_00" };
  const settings = { allowInternetAccess: false, timeoutMs: 1_200_000, requestTimeoutMs: 300_000 };
  return work({ ...addresses, ...settings }).finally(() => daemon.stop({ drainMs: 0 }));
}

async function checkAccount(box) {
  const script = `set -e; whoami; pwd; sudo whoami; git --version >/dev/null; node -p '6 * 7'
    python -c 'import os, site; print(os.access(site.getsitepackages()[0], os.W_OK))'
    touch /usr/local/bin/new /usr/local/lib/node_modules/new`;
  const { stdout, stderr } = await box.commands.run(script, NO_LIMIT);
  assert.deepEqual([stdout, stderr], ["user\n/home/user\nroot\n42\nTrue\n", ""]);
  await box.files.write("note", "text");
  const { path, owner } = await box.files.getInfo("note");
  assert.deepEqual([path, owner], ["/home/user/note", "user"]);
}

const base = (_runtime, home) =>
  withDaemon(home, async (options) => {
    await checkAccount(await Sandbox.create(options));
    return "Sandbox.create() ran Python and Node.js as user in /home/user, with sudo and a /usr/local to install in";
  });

const codeInterpreter = (_runtime, home) =>
  withDaemon(home, async (options) => {
    await checkAccount(await Sandbox.create(options));
    const box = await CodeSandbox.create(options);
    const run = async (code, language) => {
      const execution = await box.runCode(code, { ...NO_LIMIT, language });
      assert.equal(execution.error, undefined);
      return execution;
    };
    const facts = await run("import os, sys; os.getuid(), os.getcwd(), 'pandas' in sys.modules");
    assert.equal(facts.text, "(1000, '/home/user', True)");
    const { results } = await run("import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.show()");
    assert.deepEqual(
      [results.length, results[0].chart.type, results[0].png.slice(0, 5)],
      [1, "bar", "iVBOR"],
    );
    assert.equal((await run("const n: number = 6; n * 7", "ts")).text, "42");
    return "one build made both templates, and cells ran as user with pandas warm, a chart and TypeScript";
  });

export const E2B_CHECKS = { base, "code-interpreter-v1": codeInterpreter };
