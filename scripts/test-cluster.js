// Installs the Helm chart into a real Kubernetes, whose one node is an emulated machine.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { buildImages } from "./cluster/images.js";
import { CLUSTER_CACHE, writeNodeDisks } from "./cluster/node-disks.js";
import { main, ROOT, RUNS_GUESTS, run, ScriptError } from "./run.js";
import { installPrograms } from "./setup/install-programs.js";
import { CLUSTER, isMissing, PEERS } from "./setup/programs.js";

const command = new Command("npm run test:cluster --")
  .option("--tarball <file>", "build the image from this package, instead of packing the checkout")
  .option("--keep", "use the image and the guest of an earlier run")
  .option("--prepare", "build the image and the node's disks, and stop")
  .parse();
const flags = command.opts();

await main(() => {
  if (!RUNS_GUESTS) throw new ScriptError("The emulated node needs x86-64 Linux.");
  const peers = [...CLUSTER, ...PEERS.filter(({ name }) => /^(helm|buildah|minio|postgres)$/.test(name))];
  installPrograms({ required: [], peers, retry: true });
  if (peers.some(isMissing)) throw new ScriptError("Install those, or put micromamba on the PATH.");
  mkdirSync(CLUSTER_CACHE, { recursive: true });
  const images = join(CLUSTER_CACHE, "images");
  if (!flags.keep || !existsSync(images)) {
    for (const name of ["images", "home.img", "guest"])
      rmSync(join(CLUSTER_CACHE, name), { recursive: true, force: true });
    buildImages(images, CLUSTER_CACHE, flags.tarball);
  }
  writeNodeDisks(images);
  if (flags.prepare) return;
  const vitest = join(ROOT, "node_modules/.bin/vitest");
  run([vitest, "run", "--config=test/checks.config.js", "--bail=1", "test/deploy/"]);
});
