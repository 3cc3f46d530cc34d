// Gets the peers and the demo's chain, then runs bench/main.ts with its arguments.
import { delimiter, join } from "node:path";
import { bakedChain } from "./demo/baked-chain.js";
import { attempt, main, ROOT } from "./run.js";
import { installPrograms } from "./setup/install-programs.js";
import { BENCH_PEERS } from "./setup/programs.js";

await main(() => {
  installPrograms({ required: [], peers: BENCH_PEERS, retry: true });
  const PATH = [process.env.PATH, join(ROOT, ".cache/tools/bin")].join(delimiter);
  const args = [join(ROOT, "dist/bench/main.js"), "--chain", bakedChain().home, ...process.argv.slice(2)];
  const cwd = process.env.INIT_CWD ?? process.cwd();
  if (!attempt([process.execPath, ...args], { cwd, env: { ...process.env, PATH }, stdio: "inherit" }))
    process.exitCode = 1;
});
