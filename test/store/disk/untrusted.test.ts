import { closeSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { fileDiffSchema } from "../../../schemas/disk.js";
import { ForkdError } from "../../../schemas/errors.js";
import { diffFiles } from "../../../store/disk/diff-files.js";
import { parseName, showName } from "../../../store/disk/names.js";
import { findPackages } from "../../../store/disk/packages.js";
import { resolvePath } from "../../../store/disk/resolve-path.js";
import { addDisk, DISK_PEERS, debugfs, dpkgStatus, makeImage, makeTree } from "../../support/disks.js";
import { describeWithPeers } from "../../support/peers.js";
import { tempStore } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { diffTags, openImage, treeOf, treeOfTag } from "./support.js";

/** FORKD_FUZZ_RUNS=100000 makes it a long run, with a new seed. */
const RUNS = Number(process.env.FORKD_FUZZ_RUNS) || 400;
const SETTINGS = { numRuns: RUNS, ...(!process.env.FORKD_FUZZ_RUNS && { seed: 1 }) };
const DIFF = { sharedBytes: 0, maxListBytes: 1 << 20 };

it("shows any name as one line of plain text, from which the name comes back", () => {
  const piece = fc.oneof(
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom("\\", "\\x41", "é", "\u202e", "\u009b", "漢"),
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const raw = Buffer.concat(pieces.map((each) => Buffer.from(each))).toString("latin1");
      expect(showName(raw)).not.toMatch(/[\p{Cc}\p{Cs}\p{Bidi_Control}]/u);
      expect(parseName(showName(raw))).toBe(raw);
    }),
    SETTINGS,
  );
  expect(showName(Buffer.from("café 漢").toString("latin1"))).toBe("café 漢");
});

describeWithPeers(DISK_PEERS, "a hostile disk", () => {
  function smallImage(flags = "-t ext4 -b 1024 -O ^has_journal") {
    const folder = makeTree({
      "var/lib/dpkg/status": dpkgStatus({ a: "1" }),
      "node_modules/b/package.json": '{"name":"b","version":"2"}',
      "site-packages/c.egg-info/PKG-INFO": "Name: c\nVersion: 3\n",
      inline: "i".repeat(90),
      link: { link: "var/lib" },
      long: { link: `${"./".repeat(50)}link` },
      loop: { link: "loop" },
      up: { link: "../../../inline" },
    });
    const fd = openSync(join(folder, "holes"), "w");
    for (let n = 0; n < 6; n++) writeSync(fd, "x", n * 60_000);
    closeSync(fd);
    return makeImage(folder, { flags, size: "4M" });
  }

  async function readAll(bytes, original, onRead) {
    const open = () => openImage(bytes, { steps: 2000, onRead });
    const attempts = [
      async () => findPackages(await open()),
      async () => resolvePath(await open(), "long/dpkg/status"),
      async () => {
        const diff = await diffFiles(await openImage(original), await open(), DIFF);
        fileDiffSchema.parse(diff);
      },
      async () => {
        const fs = await open();
        for (const { inode } of (await fs.list(await fs.root())).values())
          await fs.head(await fs.inode(inode), 1 << 19);
      },
    ];
    let refusals = 0;
    for (const attempt of attempts) {
      await attempt().catch((error) => {
        if (!(error instanceof ForkdError)) throw error;
        refusals++;
      });
    }
    return refusals;
  }

  it.each([
    "-t ext4 -b 1024 -O inline_data,^has_journal,meta_bg,^resize_inode",
    "-t ext2 -b 1024 -I 128",
    "-t ext4 -b 1024 -O ^metadata_csum",
  ])(
    "is read or refused, whichever of its bytes change: %s",
    { timeout: 60_000 + RUNS * 100 },
    async (flags) => {
      const image = smallImage(flags);
      if (flags.endsWith("csum")) {
        const block = join(tempDir(), "block");
        writeFileSync(block, readFileSync(image).subarray(2048, 3072));
        debugfs(image, ["jo", `jw -b 2 ${block}`, "jw -r 4000", "jc"], "-w");
      }
      const original = readFileSync(image);
      // The mutations go where the reader looks: near the bytes that it reads and that are not zeros.
      const places = new Set();
      const note = (offset, length) => {
        for (let at = offset; at < offset + length; at += 8)
          if (original.readBigUInt64LE(at & ~7)) for (let n = 0; n < 12; n++) places.add(at + n);
      };
      expect(await readAll(original, original, note)).toBe(0);
      const targets = [...places];
      const value = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 2, 0x80, 0xff));
      const mutation = fc.tuple(fc.noBias(fc.nat(targets.length - 1)), value, fc.constantFrom(1, 1, 2, 4));
      const bytes = Buffer.from(original);
      let refused = 0;
      await fc.assert(
        fc.asyncProperty(fc.array(mutation, { minLength: 1, maxLength: 12 }), async (mutations) => {
          for (const [at, byte, count] of mutations) bytes.fill(byte, targets[at], targets[at] + count);
          try {
            if (await readAll(bytes, original)) refused++;
          } finally {
            for (const [at, , count] of mutations)
              original.copy(bytes, targets[at], targets[at], targets[at] + count);
          }
        }),
        SETTINGS,
      );
      expect(refused).toBeGreaterThan(RUNS / 20);
      expect(refused).toBeLessThan(RUNS * 0.9);
    },
  );

  it("keeps its symbolic links within itself, and ends their circles", async () => {
    const fs = await openImage(readFileSync(smallImage()));
    expect((await resolvePath(fs, "/up")).path).toBe("/inline");
    expect((await resolvePath(fs, "long/../lib/./dpkg//status")).path).toBe("/var/lib/dpkg/status");
    await expect(resolvePath(fs, "loop")).rejects.toThrow(/form a loop/);
  });

  it("is refused if a directory holds itself", async () => {
    const image = smallImage();
    debugfs(image, ["ln /var /var/lib/again"], "-w");
    await expect(treeOf(await openImage(readFileSync(image)))).rejects.toThrow(
      /\/var\/lib\/again has two names/,
    );
  });

  it("costs nothing for a hole of terabytes, and cannot have blocks beyond its end", async () => {
    const [store, image] = [await tempStore(), smallImage()];
    debugfs(image, ["sif /holes size 4000000000000"], "-w");
    await addDisk(store, image, { tag: "a" });
    await addDisk(store, image, { tag: "b", files: { "memory.bin": Buffer.from("other") } });
    expect(await diffTags(store, "a", "b")).toMatchObject({ files: [], truncated: false });
    debugfs(image, ["sif /holes block[4] 99999"], "-w");
    await addDisk(store, image, { tag: "c" });
    await expect(treeOfTag(store, "c")).rejects.toThrow(/beyond the disk's end/);
  });

  it.each([
    [5, /entries in one directory/],
    [11, /entries in the directories along one path/],
  ])("is refused if more than %i things would have to be kept in memory", async (items, message) => {
    await expect(treeOf(await openImage(readFileSync(smallImage()), { items }))).rejects.toThrow(message);
  });

  it("gives what fits in a budget, and says that there is more", async () => {
    const [empty, full] = [readFileSync(makeImage(tempDir())), readFileSync(smallImage())];
    const diff = async (steps, maxListBytes) =>
      diffFiles(await openImage(empty), await openImage(full, { steps }), { ...DIFF, maxListBytes });
    const whole = await diff(1000, 1e6);
    expect(whole.truncated).toBe(false);
    for (const part of [await diff(50, 1e6), await diff(1000, 1000)]) {
      expect(part.truncated).toBe(true);
      expect(part.files.length).toBeGreaterThan(0);
      expect(part.files).toEqual(whole.files.slice(0, Math.min(part.files.length, whole.files.length - 1)));
    }
    expect((await findPackages(await openImage(full, { steps: 20 }))).truncated).toBe(true);
  });
});
