// Installs and builds whatever is missing. It runs on a fresh clone, so it imports nothing but Node.js.
//   --demo    only what the demo uses, and no peer of the tests
//   --retry   also the peers that could not be had before
import { parseArgs } from "node:util";
import { main, run } from "./run.js";
import { buildDependencies, buildOwnCode } from "./setup/build-native.js";
import { installPackages } from "./setup/install-packages.js";
import { installPrograms } from "./setup/install-programs.js";
import { installPython } from "./setup/install-python.js";
import { PEERS, requiredPrograms } from "./setup/programs.js";

const { demo, retry } = parseArgs({
  options: { demo: { type: "boolean" }, retry: { type: "boolean" } },
}).values;

await main(async () => {
  installPrograms({
    required: requiredPrograms(demo ? "demo" : "tests"),
    peers: demo ? [] : PEERS,
    retry: retry || process.env.CI === "true",
  });
  if (!demo) installPython({ retry: retry || process.env.CI === "true" });
  installPackages();
  await Promise.all([buildDependencies(), buildOwnCode()]);
  run(["node_modules/.bin/tsc"]);
});
