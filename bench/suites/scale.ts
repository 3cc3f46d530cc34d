import {
  closeSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  statSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { addon } from "../../store/addon.js";
import { PAGE_BYTES, pagesIn, word } from "../../store/format/link-index.js";
import { importAndPush } from "../corpus.js";
import { atMostTimes, type Figure } from "../figure.js";
import { type Inputs, STAGES } from "../inputs.js";
import { check, interleave, time } from "../measure.js";
import { FORKD, run, Workbench } from "../workbench.js";

const TIMES = 10;
const ZEROS = Buffer.alloc(PAGE_BYTES);

/** `TIMES` copies of a file, end to end. One byte of each page tells the copies apart, so that none is shared. */
async function multiply(from: string, to: string): Promise<void> {
  const [source, target] = [openSync(from, "r"), openSync(to, "w")];
  const { size } = statSync(from);
  const stride = pagesIn(size) * PAGE_BYTES;
  ftruncateSync(target, stride * TIMES);
  const runs = await addon().dataRuns(source, size);
  for (let at = 0; at < runs.length; at += 2) {
    const offset = word(runs, at) * PAGE_BYTES;
    const data = Buffer.alloc(word(runs, at + 1) * PAGE_BYTES);
    readSync(source, data, 0, data.length, offset);
    const starts = Array.from({ length: word(runs, at + 1) }, (_, page) => page * PAGE_BYTES).filter(
      (start) => !ZEROS.equals(data.subarray(start, start + PAGE_BYTES)),
    );
    for (let copy = 0; copy < TIMES; copy++) {
      for (const start of starts) data.writeUInt8((data.readUInt8(start + 99) + 1) & 0xff, start + 99);
      writeSync(target, data, 0, data.length, copy * stride + offset);
    }
  }
  closeSync(source);
  closeSync(target);
}

/** Imports, pushes, pulls and restores. `mib` is the most that one of those commands, or the hub, had resident. */
function roundTrip(corpus: string): Promise<{ ms: number; mib: number; pulled: number }> {
  return Workbench.use(async (bench) => {
    const hub = await bench.newHub();
    const [source, empty, peaks] = [bench.newFolder(), bench.newFolder(), join(bench.newFolder(), "peaks")];
    const forkd = (home: string, args: string[]): Promise<string> =>
      run(["time", "--format=%M", "--append", "--output", peaks, ...FORKD, ...args], {
        env: { ...hub.env, FORKD_HOME: home },
      });
    let pulled = 0;
    await run(["sync"]);
    const ms = await time(async () => {
      for (const args of importAndPush(corpus)) await forkd(source, args);
      pulled = JSON.parse(
        await forkd(empty, ["pull", "team/pandas", "--restore", "--json"]),
      ).downloaded_bytes;
    });
    const hubKib = /^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${hub.pid}/status`, "utf8"))?.[1];
    const kib = Math.max(Number(hubKib), ...readFileSync(peaks, "utf8").split("\n").map(Number));
    await run([...FORKD, "verify"], { env: { FORKD_HOME: empty } });
    return { ms, mib: kib / 1024, pulled };
  });
}

export async function scale(bench: Workbench, inputs: Inputs): Promise<Figure[]> {
  const [corpus, larger] = [await inputs.corpus(), bench.newFolder()];
  for (const stage of STAGES) {
    mkdirSync(join(larger, stage));
    const images = readdirSync(join(corpus, stage)).filter((name) => !name.endsWith(".json"));
    for (const name of images) await multiply(join(corpus, stage, name), join(larger, stage, name));
  }
  const { large, small } = await interleave(3, {
    large: () => roundTrip(larger),
    small: () => roundTrip(corpus),
  });
  check(large.pulled > 0.99 * TIMES * small.pulled, "the copies of the corpus share pages");
  return [
    {
      work: "Import, push, pull and restore ten times the corpus's data",
      unit: "ms",
      ours: large.ms,
      peer: ["the corpus", small.ms],
      target: atMostTimes(11),
    },
    {
      work: "Peak memory of any process in that",
      unit: "MiB",
      ours: large.mib,
      peer: ["the corpus", small.mib],
      target: atMostTimes(2),
    },
  ];
}
