// Bakes base → numpy → pandas, pushes it to a hub, and forks it from an empty store.
//   --serve   only run the hub that the demo filled, until Ctrl-C
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { bakedChain } from "./demo/baked-chain.js";
import { forkd } from "./demo/forkd.js";
import { startHub, stopServers } from "./demo/start-hub.js";
import { demoInputs } from "./demo-inputs.js";
import { main, ScriptError } from "./run.js";

const CHILDREN = 10;
const CODE = "int(pandas.Series([1, 2, 3]).sum())";
const DESCRIPTIONS = {
  "py-base": "Debian with a warm Python",
  "py-numpy": "Python with numpy imported",
  "py-pandas": "Python with numpy and pandas imported",
};

/** @param {string} what @param {number} bytes @param {string} time */
function row(what, bytes, time) {
  return `  ${what.padEnd(42)}${`${(bytes / 2 ** 20).toFixed(1)} MiB`.padStart(10)}   ${time}`;
}

/** @param {ReturnType<typeof bakedChain>} chain */
async function demo({ home, bakes }) {
  const hub = await startHub(dirname(home), 0);
  const env = { FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token };
  const pushes = Object.entries(DESCRIPTIONS).map(([tag, description]) => {
    const args = ["push", "--tag", tag, `demo/${tag}`, "--public", "--description", description];
    const { json, seconds } = forkd(args, { ...env, FORKD_HOME: home });
    return row(`push demo/${tag} (hub on ${hub.storage})`, json.uploaded_bytes, `${seconds.toFixed(1)} s`);
  });

  const empty = mkdtempSync(join(dirname(home), "empty-store-"));
  try {
    const args = ["fork", "--tag", "demo/py-pandas", "-n", String(CHILDREN), "--eval", CODE];
    const { json, seconds } = forkd(args, { ...env, FORKD_HOME: empty });
    /** @type {string[]} */
    const results = json.children.map((/** @type {{ result: string }} */ child) => child.result);
    if (results.filter((result) => result === "6").length !== CHILDREN) {
      throw new ScriptError(`The children answered ${results.join(", ")}.`);
    }
    const total = bakes.reduce((sum, { bytes }) => sum + bytes, 0);
    const lines = [
      "",
      ...bakes.map(({ tag, bytes, seconds, isReused }) =>
        row(`bake ${tag}`, bytes, `${seconds.toFixed(1)} s${isReused ? " (in an earlier run)" : ""}`),
      ),
      ...pushes,
      row(`fork ${CHILDREN} from an empty store`, total, `${seconds.toFixed(1)} s`),
      `    start the host, fetch and restore: ${json.prepare_ms} ms; fork: ${json.fork_ms} ms; evaluate: ${json.run_ms} ms`,
      "",
      `${CODE} in ${CHILDREN} virtual machines (route: ${json.route}): ${results.join(" ")}`,
      "",
      `The inputs of recipes/py-pandas.toml are in ${dirname(demoInputs().root)}.`,
      "To browse the hub that this filled, run `npm run demo -- --serve` and open http://127.0.0.1:8890.",
    ];
    console.log(lines.join("\n"));
  } finally {
    rmSync(empty, { recursive: true, force: true });
  }
}

/** @param {string} home */
async function serve(home) {
  const { url, tokenFile } = await startHub(dirname(home), 8890);
  console.log(
    `Open ${url}. To sign in, use the name admin and the token in ${tokenFile}. Ctrl-C stops the hub.`,
  );
  await once(process, "SIGINT");
}

await main(async () => {
  const { values } = parseArgs({ options: { serve: { type: "boolean" } } });
  const chain = bakedChain();
  try {
    await (values.serve ? serve(chain.home) : demo(chain));
  } finally {
    await stopServers();
  }
});
