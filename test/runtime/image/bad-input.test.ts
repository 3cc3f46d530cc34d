import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, it } from "vitest";
import { chooseGeometry } from "../../../runtime/image/ext4/geometry.js";
import { ForkdError } from "../../../schemas/errors.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import { build, file, folder, hardlink, header, refusal, saved, symlink, tar } from "./support.js";

const GOOD = tar([folder("d"), file("d/a", "a".repeat(700)), symlink("s", "d"), hardlink("h", "s/a")]);

it("grows a disk for its data, and for its inodes", () => {
  const forData = chooseGeometry({ dataBlocks: 2 ** 19, inodes: 100 }, undefined);
  expect(forData.blocks / 256).toBe(2944);
  const forInodes = chooseGeometry({ dataBlocks: 0, inodes: 900_000 }, undefined);
  expect(forInodes.groups * forInodes.inodesPerGroup).toBeGreaterThan(940_000);
});

describeWithPeers(["e2fsck", "debugfs", "xz", "zstd"], "a hostile or damaged archive", () => {
  const compressors = {
    gzip: gzipSync,
    zstd: (input) => execFileSync(findPeer("zstd"), [], { input }),
    xz: (input) => execFileSync(findPeer("xz"), [], { input }),
  };

  it("reaches nothing outside, by path or by link", async () => {
    const secret = saved("secret", "secret");
    const outside = dirname(secret);
    const disk = await build(
      tar([
        symlink("absolute", outside),
        symlink("relative", `${"../".repeat(20)}${outside}`),
        file("absolute/a"),
        file("relative/b"),
        file(`${outside}/c`),
        symlink("replaced", secret),
        file("replaced", "new"),
      ]),
    );
    expect(disk.list(outside)).toEqual(["a", "b", "c"]);
    expect(disk.text("replaced")).toBe("new");
    for (const entry of [file(`a/../../${secret}`), hardlink("x", `../..${secret}`)]) {
      expect((await refusal(tar([entry]))).message).toContain("leads out of the image");
    }
    expect((await refusal(tar([hardlink("x", secret)]))).message).toContain("no file in the image");
    expect(readdirSync(outside)).toEqual(["secret"]);
    expect(readFileSync(secret, "utf8")).toBe("secret");
  });

  it.each([
    ["is empty", Buffer.alloc(0)],
    ["not a tar", Buffer.from("<html>404</html>".repeat(200))],
    ["bzip2", Buffer.from("BZh91AY&SY")],
    ["cut short", GOOD.subarray(0, 3300)],
    ["cut short", GOOD.subarray(0, -1024)],
    ["header is blank", Buffer.from(GOOD).fill(0, 1024, 1536)],
    ["unknown type", tar([{ name: "a", type: "M" }])],
    ["loop of symbolic links", tar([symlink("a", "a"), file("a/b")])],
    ["has to be a directory", tar([file("a"), file("a/b")])],
    ["has to be a directory", tar([file("proc")])],
    ["no file in the image", tar([folder("a"), hardlink("a/b", "a")])],
    ["does not allow the name", tar([file("n".repeat(256))])],
    ["32 bits", tar([file("a", "", { pax: { uid: 2 ** 32 } })])],
    ["do not add up", tar([file("a", "ab", { pax: { "GNU.sparse.size": 9, "GNU.sparse.map": "5,1,0,1" } })])],
    ["exceed the 4 KiB", tar([file("a", "", { pax: { "SCHILY.xattr.user.a": "v".repeat(5000) } })])],
  ])("is refused: %s", async (reason, archive) => {
    expect(await refusal(archive)).toMatchObject({
      code: "FORKD_BAD_IMAGE",
      message: expect.stringContaining(reason),
    });
  });

  it.each(Object.keys(compressors))("is refused when its %s is cut short or altered", async (format) => {
    const bytes = compressors[format](GOOD);
    const altered = Buffer.from(bytes);
    altered[altered.length - (format === "gzip" ? 6 : 2)] ^= 1;
    for (const damaged of [bytes.subarray(0, -2), altered]) {
      expect((await refusal(damaged)).message).toContain(`cannot be unpacked as ${format}`);
    }
  });

  it.each([
    ["a file", gzipSync(header({ name: "bomb", size: 2 ** 32 }))],
    ["a PAX size", tar([file("a", "", { pax: { size: 10n ** 20n } })])],
    ["a header", header({ type: "x", size: 2 ** 30 })],
    ["holes", tar([file("a", "", { pax: { "GNU.sparse.size": 2 ** 50, "GNU.sparse.map": "0,0" } })])],
  ])("is refused for the absurd size of %s, before reading it", async (_, archive) => {
    expect((await refusal(archive)).code).toBe("FORKD_LIMIT");
  });

  it("is refused when it keeps on unpacking after its end", async () => {
    const zeros = compressors.zstd(Buffer.alloc(2 ** 26));
    const bomb = Buffer.concat([compressors.zstd(GOOD), ...Array(100).fill(zeros)]);
    expect((await refusal(bomb)).code).toBe("FORKD_LIMIT");
  });

  it("leaves the old disk and no litter when it fails or is cancelled", async () => {
    const out = saved("old");
    const scratch = dirname(out);
    await refusal(GOOD.subarray(0, 3300), { out, scratch });
    const stop = new AbortController();
    const options = { out, scratch, signal: stop.signal, onProgress: () => stop.abort() };
    expect((await refusal(tar([file("a", Buffer.alloc(2 ** 23, 1))]), options)).name).toBe("AbortError");
    expect(readdirSync(scratch)).toEqual(["input"]);
    expect(readFileSync(out, "utf8")).toBe("old");
  });

  it("is never built inside its own source", async () => {
    const root = tempDir();
    expect((await refusal(root, { scratch: join(root, "a/b") })).message).toContain("inside its own source");
    expect(existsSync(join(root, "a"))).toBe(false);
  });

  it("gives a sound disk or one of our errors, whatever byte changes", async () => {
    const edits = fc.array(fc.tuple(fc.nat(GOOD.length / 512 - 3), fc.nat(345), fc.nat(255)), {
      minLength: 1,
      maxLength: 3,
    });
    const property = fc.asyncProperty(edits, async (changes) => {
      const archive = Buffer.from(GOOD);
      for (const [index, at, byte] of changes) {
        const block = archive.subarray(index * 512, (index + 1) * 512);
        const isHeader = block.includes("ustar");
        block[isHeader ? at : at % 32] = byte;
        if (!isHeader) continue;
        const sum = block.fill(" ", 148, 156).reduce((a, b) => a + b);
        block.write(sum.toString(8), 148);
      }
      await build(archive, { sizeMib: 1 }).catch((error) => expect(error).toBeInstanceOf(ForkdError));
    });
    await fc.assert(property, { seed: 2, numRuns: 150 });
  });
});
