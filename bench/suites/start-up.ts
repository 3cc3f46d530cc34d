import { atMostTimes, type Figure } from "../figure.js";
import type { Inputs } from "../inputs.js";
import { check, interleave, timed } from "../measure.js";
import { FORKD, run, type Workbench } from "../workbench.js";

export async function startUp(_bench: Workbench, { chain }: Inputs): Promise<Figure[]> {
  const images = (): Promise<string> => run([...FORKD, "images"], { env: { FORKD_HOME: chain } });
  const { ours, peer } = await interleave(31, {
    ours: timed(async () => check((await images()).includes("py-pandas"), "py-pandas is not listed")),
    peer: timed(() => run([process.execPath, "-e", "0"])),
  });
  return [
    {
      work: "`forkd images`",
      unit: "ms",
      ours: ours.ms,
      peer: ["`node -e 0`", peer.ms],
      target: atMostTimes(3),
    },
  ];
}
