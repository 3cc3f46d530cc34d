import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, it } from "vitest";
import { hashFile } from "../../../store/pack/stage-file.js";
import { forkdOk } from "../../support/cli.js";
import { makeChain, tempStore, writeFolder } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { shell } from "./support.js";

const STAGES = ["base", "numpy", "pandas"];

/** FORKD_CORPUS names a folder with real images of each stage. Without it, small ones of the same shape stand in. */
async function corpus() {
  if (process.env.FORKD_CORPUS) return process.env.FORKD_CORPUS;
  const root = tempDir();
  for (const { tag, files } of await makeChain(await tempStore(), { pages: 1024 })) {
    mkdirSync(join(root, tag));
    writeFolder(files, join(root, tag));
  }
  return root;
}

function listFiles(folder) {
  const describeFile = async (path) => {
    const file = join(folder, path);
    return { path, size: statSync(file).size, sha256: await hashFile(file) };
  };
  return Promise.all(readdirSync(folder).map(describeFile));
}

it("keeps a v2 pack byte for byte both ways, and packs it in 0.36 of its size", {
  timeout: 900_000,
}, async () => {
  const root = await corpus();
  const chain = [];
  for (const tag of STAGES) {
    const parent = chain.at(-1);
    const parent_content_hash = parent?.files.find(({ path }) => path === "memory.bin").sha256;
    chain.push({
      tag,
      parent_tag: parent?.tag,
      parent_content_hash,
      files: await listFiles(join(root, tag)),
    });
  }
  const cwd = tempDir();
  const facts = {
    forkd_pack_version: 2,
    tag: "pandas",
    created_at: "2026-05-01T10:00:00Z",
    forkd_version: "0.5.3",
  };
  writeFileSync(join(cwd, "manifest.toml"), stringify({ ...facts, files: [], chain }));
  const names = chain.flatMap(({ tag, files }) => files.map(({ path }) => `${tag}/${path}`));
  shell('tar c --sparse manifest.toml -C "$@" | zstd -q -3 > theirs', cwd, root, ...names);

  async function expectExact(pack, links) {
    const env = { FORKD_HOME: tempDir() };
    const run = (...args) => forkdOk(args, env, { cwd });
    await run("unpack", pack);
    for (const { tag, files } of links) {
      await run("export", tag, "out");
      expect(await listFiles(join(cwd, "out"))).toEqual(files);
      rmSync(join(cwd, "out"), { recursive: true });
    }
    return run;
  }
  const run = await expectExact("theirs", chain);
  await run("pack", "--tag", "pandas", "--format", "v2", "-o", "again");
  await expectExact("again", chain);
  await run("pack", "--tag", "pandas", "-o", "ours");
  await expectExact("ours", chain.slice(-1));

  const [ours, theirs] = ["ours", "theirs"].map((name) => statSync(join(cwd, name)).size);
  if (process.env.FORKD_CORPUS) console.log(`v2: ${theirs} bytes; v3: ${ours} bytes; ratio ${ours / theirs}`);
  expect(ours / theirs).toBeLessThanOrEqual(0.36);
});
