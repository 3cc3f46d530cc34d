import { once } from "node:events";
import { closeSync, ftruncateSync, openSync, readFileSync, readSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { startForkd } from "../support/cli.js";
import { PAGE } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

const MIB = 1 << 20;
const SIZE = 8192 * MIB + 123;
/** 640 MiB of distinct pages, more than a command may hold, on both sides of 2, 4 and 8 GiB. */
const STRETCHES = [0, 2048 - 64, 4096 - 64, 6000, 8192 - 128].flatMap((first) =>
  Array.from({ length: 128 }, (_, i) => first + i),
);

function mebibyte(at, version) {
  const bytes = Buffer.alloc(MIB, version);
  for (let page = 0; page < MIB; page += PAGE) bytes.writeDoubleLE(at * MIB + page, page);
  return bytes;
}

/** Runs a command, and returns the most anonymous memory that it was seen to have. */
async function peakOf(args, env) {
  const child = startForkd(args, env, { stdio: "ignore" });
  let peak = 0;
  const timer = setInterval(() => {
    const kib = /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1] ?? 0;
    peak = Math.max(peak, kib * 1024);
  }, 5);
  const [code] = await once(child, "exit");
  clearInterval(timer);
  expect(code, args.join(" ")).toBe(0);
  expect(peak).toBeGreaterThan(0);
  return peak;
}

it("handles an 8 GiB image exactly, within 512 MiB of anonymous memory", async () => {
  const [folder, out, env] = [tempDir(), tempDir(), { FORKD_HOME: tempDir() }];
  const fd = openSync(join(folder, "memory.bin"), "w");
  ftruncateSync(fd, SIZE);
  for (const at of STRETCHES) writeSync(fd, mebibyte(at, 1), 0, MIB, at * MIB);
  writeSync(fd, "end", SIZE - 3);
  const peaks = [await peakOf(["import", folder, "--tag", "base"], env)];
  writeSync(fd, mebibyte(4096, 2), 0, MIB, 4096 * MIB);
  closeSync(fd);
  peaks.push(await peakOf(["import", folder, "--tag", "child", "--parent", "base"], env));
  peaks.push(await peakOf(["snapshot-compact", "--from", "child", "--to", "flat"], env));
  peaks.push(await peakOf(["verify", "child"], env));
  peaks.push(await peakOf(["export", "flat", out], env));
  expect(Math.max(...peaks)).toBeLessThan(512 * MIB);

  const { size, blocks } = statSync(join(out, "memory.bin"));
  expect(size).toBe(SIZE);
  expect(blocks * 512).toBeLessThan((STRETCHES.length + 8) * MIB);
  const exported = openSync(join(out, "memory.bin"), "r");
  const bytes = Buffer.alloc(MIB);
  for (const at of STRETCHES) {
    readSync(exported, bytes, 0, MIB, at * MIB);
    expect(bytes.equals(mebibyte(at, at === 4096 ? 2 : 1)), `MiB ${at}`).toBe(true);
  }
  expect(bytes.toString("latin1", 0, readSync(exported, bytes, 0, MIB, SIZE - 4))).toBe("\0end");
  closeSync(exported);
});
