import { join } from "node:path";
import { importAndPush, runAll, tarStage } from "../corpus.js";
import { atMostTimes, type Figure } from "../figure.js";
import { type Inputs, STAGES } from "../inputs.js";
import { MIB } from "../measure.js";
import { run, type Workbench } from "../workbench.js";

/** The space that `folder` takes on the disk. */
async function mibIn(folder: string): Promise<number> {
  return Number.parseInt(await run(["du", "--summarize", "--block-size=1", folder]), 10) / MIB;
}

async function contentMibIn(folder: string): Promise<number> {
  const sizes = await run(["find", folder, "-type", "f", "-printf", "%s\n"]);
  return sizes.split("\n").reduce((sum, size) => sum + Number(size), 0) / MIB;
}

/** All three stages, in a hub's blobs and in each peer's store. */
export async function bytes(bench: Workbench, inputs: Inputs): Promise<Figure[]> {
  const corpus = await inputs.corpus();
  const hub = await bench.newHub();
  await runAll(importAndPush(corpus), { ...hub.env, FORKD_HOME: bench.newFolder() });
  const ours = await mibIn(join(hub.data, "storage"));

  const [tars, restic, casync] = [bench.newFolder(), bench.newFolder(), bench.newFolder()];
  const env = { RESTIC_REPOSITORY: restic, RESTIC_PASSWORD: "bench" };
  await run(["restic", "--no-cache", "init", "--repository-version", "2"], { env });
  for (const stage of STAGES) {
    await tarStage(corpus, stage, tars);
    await run(["restic", "--no-cache", "backup", "."], { env, cwd: join(corpus, stage) });
    await run(["casync", "make", `${stage}.caidx`, join(corpus, stage)], { cwd: casync });
  }
  const row = async (work: string, peer: string, folder: string, ratio: number): Promise<Figure> => ({
    work,
    unit: "MiB",
    ours,
    peer: [peer, await mibIn(folder)],
    target: atMostTimes(ratio),
  });
  return [
    await row("Bytes stored for the corpus", "tar + zstd -3 of each stage", tars, 0.35),
    await row("The same", "restic", restic, 0.65),
    await row("The same", "casync", casync, 0.65),
    {
      work: "The same",
      unit: "MiB",
      ours,
      peer: ["casync's small files, by content alone", await contentMibIn(casync)],
    },
  ];
}
