import { createCipheriv, createHash, randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { bakeProbe } from "../../runtime/bake/probe.js";
import { chooseRoute } from "../../runtime/host/route.js";
import { withEngine } from "../../runtime/open-runtime.js";
import type { Vm } from "../../runtime/vm/vm.js";
import type { Volume } from "../../schemas/volume.js";
import { atMostTimes, type Figure } from "../figure.js";
import type { Inputs } from "../inputs.js";
import { check, interleave, MIB, time, timed } from "../measure.js";
import { fletcher, hashInProbe, openInProbe } from "../probe-volume.js";
import { FORKD, run, type Workbench } from "../workbench.js";

const CHILDREN = 20;
const VOLUME_MIB = 2048;

/** A fork with a volume beside one without. Each child reads a file: in the volume, or else on its disk. */
export async function volumes(bench: Workbench, { chain }: Inputs): Promise<Figure[]> {
  const folder = bench.newFolder();
  writeFileSync(join(folder, "file"), "in the volume\n");
  const library = await withEngine({ home: chain }, (engine) => {
    const round = async (path: string, volumes?: Volume[]): Promise<{ ready: number; read: number }> => {
      const start = performance.now();
      await using child = (await engine.fork("py-base", { volumes }))[0] as Vm;
      const ready = performance.now() - start;
      check((await child.exec(["cat", path])).exitCode === 0, `a guest cannot read ${path}`);
      return { ready, read: performance.now() - start };
    };
    return interleave(15, {
      without: () => round("/etc/passwd"),
      with: () => round("/data/file", [{ host_path: folder, guest_path: "/data" }]),
    });
  });
  const command = (...flags: string[]): Promise<string> =>
    run([...FORKD, "fork", "--tag", "py-base", ...flags, "--", "true"], { env: { FORKD_HOME: chain } });
  const whole = await interleave(5, {
    without: timed(() => command()),
    with: timed(() => command("-v", `${folder}:/data`)),
  });
  const row = (work: string, ours: number, without: number): Figure => ({
    ...{ work, unit: "ms", ours },
    ...{ peer: ["no volume", without], target: atMostTimes(1.5) },
  });
  return [
    row("One fork with a volume, until it is mounted", library.with.ready, library.without.ready),
    row("The same, until `cat` has read a file", library.with.read, library.without.read),
    row("`forkd fork -v … -- true`, from start to exit", whole.with.ms, whole.without.ms),
  ];
}

/** A file of noise in a new folder. `pieces` gives it again, a MiB at a time. */
async function largeVolume(bench: Workbench): Promise<{ volumes: Volume[]; pieces(): Generator<Buffer> }> {
  const [folder, key, zeros] = [bench.newFolder(), randomBytes(16), Buffer.alloc(MIB)];
  function* pieces(): Generator<Buffer> {
    const cipher = createCipheriv("aes-128-ctr", key, key);
    for (let done = 0; done < VOLUME_MIB; done++) yield cipher.update(zeros);
  }
  await writeFile(join(folder, "file"), pieces());
  return { volumes: [{ host_path: folder, guest_path: "/data", read_only: true }], pieces };
}

async function mostPrivateMib(children: Vm[]): Promise<number> {
  const usages = await Promise.all(children.map((child) => child.usage()));
  return Math.max(...usages.map(({ privateBytes }) => privateBytes)) / MIB;
}

/** Probe guests on this host's KVM each read all of a large volume. */
export async function volumeProbe(bench: Workbench): Promise<Figure[]> {
  const { volumes, pieces } = await largeVolume(bench);
  const expected = fletcher(pieces());
  return withEngine({ home: bench.newFolder(), hangTimeoutMs: 3_600_000 }, async (engine) => {
    await bakeProbe(engine, { tag: "probe", memoryMib: 128 });
    const children = await engine.fork("probe", { n: CHILDREN, volumes });
    const hash = async (child: Vm): Promise<void> =>
      check((await hashInProbe(child, await openInProbe(child, "file"))) === expected, "a checksum is wrong");
    const ms = await time(() => Promise.all(children.map(hash)));
    return [{ work: `${CHILDREN} probe guests each checksum one volume of 2 GiB`, unit: "ms", ours: ms }];
  });
}

/** Linux guests hash a large volume: each all of it, but in the emulated host each a share. */
export async function volumeLinux(bench: Workbench, { chain }: Inputs): Promise<Figure[]> {
  const { volumes, pieces } = await largeVolume(bench);
  const shares = chooseRoute("linux", process.env.FORKD_ROUTE) === "direct" ? 1 : CHILDREN;
  const shareMib = Math.ceil(VOLUME_MIB / shares);
  const hashes = Array.from({ length: shares }, () => createHash("md5"));
  let done = 0;
  for (const piece of pieces()) hashes[Math.floor(done++ / shareMib)]?.update(piece);
  const expected = hashes.map((hash) => `'${hash.digest("hex")}'`);
  return withEngine({ home: chain }, async (engine) => {
    const children = await engine.fork("py-base", { n: CHILDREN, volumes });
    const hash = async (child: Vm, index: number): Promise<void> => {
      const code = `import hashlib
hash, piece, file = hashlib.md5(), memoryview(bytearray(${MIB})), open("/data/file", "rb", 0)
file.seek(${(index % shares) * shareMib * MIB})
for _ in range(${shareMib}): hash.update(piece[:file.readinto(piece)])
hash.hexdigest()`;
      const { result, error } = await child.eval(code, { timeoutMs: 3_600_000 });
      check(result === expected[index % shares], `child ${index} answered ${result ?? error}`);
    };
    const ms = await time(() => Promise.all(children.map(hash)));
    const part = shares === 1 ? "all" : "a twentieth";
    return [
      {
        work: `${CHILDREN} Linux guests each take the MD5 of ${part} of one volume of 2 GiB`,
        unit: "ms",
        ours: ms,
      },
      {
        work: "The most memory that one of them then has to itself",
        unit: "MiB",
        ours: await mostPrivateMib(children),
      },
    ];
  });
}
