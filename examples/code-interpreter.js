// A code interpreter that gives each request a fresh fork, so that none sees what another did.
// Usage, with `forkd serve` running: node examples/code-interpreter.js [SNAPSHOT]
import { Sandbox } from "forkd/sdk";

const snapshotTag = process.argv[2] ?? "demo/py-pandas";

function interpret(code) {
  return Sandbox.with({ snapshotTag, network: { mode: "none" } }, (sandbox) =>
    sandbox.eval(code, { timeoutSecs: 120 }).catch((error) => error.message),
  );
}

const requests = ["secret = int(pandas.Series([1, 2, 3]).sum()); secret", "secret", "1 / 0"];
for (const code of requests) console.log(`>>> ${code}\n${await interpret(code)}`);
