import type { Figure } from "../figure.js";
import { type Inputs, PANDAS } from "../inputs.js";
import { check, interleave, timed } from "../measure.js";
import { startSlowLink } from "../slow-link.js";
import { FORKD, run, type Workbench } from "../workbench.js";

const MEGABITS = 100;

/** One `forkd fork` in an empty store, from its start to its exit. */
export async function firstResult(bench: Workbench, { chain }: Inputs): Promise<Figure[]> {
  const hub = await bench.newHub();
  await run([...FORKD, "push", "--tag", "py-pandas", "team/pandas"], {
    env: { ...hub.env, FORKD_HOME: chain },
  });
  const slow = await startSlowLink(hub.url, MEGABITS);
  const forkd = async (url: string, ...args: string[]): Promise<string> =>
    run([...FORKD, ...args], { env: { ...hub.env, FORKD_HUB_URL: url, FORKD_HOME: bench.newFolder() } });
  let route = "";
  const contestant = (url: string) =>
    timed(async () => {
      const report = JSON.parse(
        await forkd(url, "fork", "--tag", "team/pandas", "--eval", PANDAS.code, "--json"),
      );
      check(report.children[0].result === PANDAS.result, "the child gave a wrong result");
      route = report.route;
    });
  const times = await interleave(3, {
    loopback: contestant(hub.url),
    limited: contestant(slow.url),
    restore: timed(() => forkd(slow.url, "pull", "team/pandas", "--restore")),
    download: timed(() => forkd(slow.url, "pull", "team/pandas")),
  }).finally(() => slow.server.close());
  return [
    {
      work: `From an empty store to a pandas result (${route} route), on loopback`,
      unit: "ms",
      ours: times.loopback.ms,
    },
    { work: `The same at ${MEGABITS} Mbit/s`, unit: "ms", ours: times.limited.ms },
    {
      work: `Pull and restore at ${MEGABITS} Mbit/s`,
      unit: "ms",
      ours: times.restore.ms,
      peer: ["the pull alone", times.download.ms],
    },
  ];
}
