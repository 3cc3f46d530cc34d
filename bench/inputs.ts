import { existsSync } from "node:fs";
import { join } from "node:path";
import { FORKD, run } from "./workbench.js";

export const STAGES = ["base", "numpy", "pandas"] as const;
export type Stage = (typeof STAGES)[number];

/** What the demo asks of each child, and the answer. */
export const PANDAS = { code: "int(pandas.Series([1, 2, 3]).sum())", result: "6" };

export interface Inputs {
  /** A store with py-base, py-numpy and py-pandas. No suite changes its tags. */
  chain: string;
  /** A folder for each stage, with its full images as `forkd import` takes them. */
  corpus(): Promise<string>;
  databases: string[];
}

/** The chain's own machines, as a corpus in `folder`. */
export async function exportCorpus(chain: string, folder: string): Promise<string> {
  for (const stage of STAGES.filter((name) => !existsSync(join(folder, name)))) {
    await run([...FORKD, "export", `py-${stage}`, join(folder, stage)], { env: { FORKD_HOME: chain } });
  }
  return folder;
}
