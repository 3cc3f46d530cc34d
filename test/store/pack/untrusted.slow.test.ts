import { readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { compress, decompress } from "zstd-napi";
import { formatReference, parseReference } from "../../../schemas/reference.js";
import { ForkdError, unpack } from "../../../store/index.js";
import { file, hardlink, header, symlink, tar } from "../../runtime/image/support.js";
import { addSnapshot, fingerprints, makeChain, restoredFiles, tempStore } from "../../support/snapshots.js";
import { forgeIndex } from "../forge.js";
import {
  expectFiles,
  legacyChain,
  legacyManifest,
  legacyPack,
  packed,
  readText,
  refusal,
  saved,
} from "./support.js";

const RUNS = Number(process.env.FORKD_FUZZ_RUNS ?? 100);
const [base] = legacyChain();
const members = Object.entries(base.files).map(([name, data]) => file(name, data));
const manifest = (more) => file("manifest.toml", legacyManifest([base], more));
const listing = (path, size) => manifest({ files: [{ path, size, sha256: "0".repeat(64) }] });
const withoutEnd = (entries) => tar(entries).subarray(0, -1024);

/** A zstd stream that repeats `filler` for ever after `start`. `taken` counts the bytes that it expanded to. */
function endless(start, filler = Buffer.alloc(1 << 20)) {
  const frame = compress(filler);
  const stream = {
    taken: 0,
    async *[Symbol.asyncIterator]() {
      yield compress(start);
      // A skippable frame of 8 MiB, which uses up what unpack reads ahead.
      const skipped = Buffer.concat([Buffer.from("502a4d1800008000", "hex")], 8 + (8 << 20));
      for (yield skipped; ; stream.taken += filler.length) yield frame;
    },
  };
  return stream;
}

describe("a hostile pack", () => {
  it("writes nothing outside the store, by path, link or name", async () => {
    const precious = saved("precious");
    const up = "../".repeat(12) + precious.slice(1);
    const store = await tempStore();
    for (const [message, entries] of [
      [/points outside/, [manifest(), file(up)]],
      [/points outside/, [file(precious), manifest()]],
      [/points outside/, [manifest(), hardlink("vmstate", precious)]],
      [/links to no file/, [manifest(), hardlink("vmstate", "absent")]],
      [/symbolic link/, [symlink("out", dirname(precious)), file("out/pack"), manifest()]],
      [/device/, [manifest(), { name: "vmstate", type: "3" }]],
      [/unknown type/, [manifest(), ...members, { name: "odd", type: "Z" }]],
      [/twice/, [manifest(), ...members, file("./vmstate", "again")]],
      [/plain file name/, [listing(up, 1)]],
      [/not a valid tag/, [manifest({ tag: up }), ...members]],
      [/expected a tag/, [manifest({ chain: [{ tag: "..", files: [] }] })]],
    ]) {
      expect(await refusal(store, tar(entries))).toMatch(message);
    }
    expect([readText(precious), readdirSync(dirname(precious))]).toEqual(["precious", ["pack"]]);
  });

  const holes = (size) =>
    file("memory.bin", "", { pax: { "GNU.sparse.size": size, "GNU.sparse.map": "0,0" } });
  const followed = (first, name, size) => Buffer.concat([withoutEnd([first]), header({ name, size })]);
  it.each([
    ["an endless manifest", header({ name: "manifest.toml", size: 2 ** 32 })],
    ["a file larger than listed", followed(manifest(), "memory.bin", 2 ** 32)],
    ["an unlisted bomb", followed(manifest(), "bomb", 2 ** 32)],
    ["an absurd listed size", withoutEnd([listing("memory.bin", 2 ** 50)])],
    ["a size beyond any number", withoutEnd([listing("memory.bin", 2n ** 62n)])],
    ["a terabyte of holes", withoutEnd([holes(2 ** 40)])],
    ["zeros after its end", tar([manifest(), ...members])],
    ["endless folders", Buffer.alloc(0), Buffer.concat(Array(2048).fill(header({ name: "a", type: "5" })))],
    [
      "endless headers",
      Buffer.alloc(0),
      withoutEnd([{ name: "a", type: "5", pax: { comment: "x".repeat(1e6) } }]),
    ],
  ])("is refused within 32 MiB of an endless stream: %s", async (_, start, filler) => {
    const stream = endless(start, filler);
    expect(await refusal(await tempStore(), stream)).toMatch(/^FORKD_(LIMIT|CORRUPT)/);
    expect(stream.taken).toBeLessThan(32 << 20);
  });

  it("is refused at once if a file this small cannot honestly hold so much", async () => {
    const store = await tempStore();
    const unlisted = withoutEnd([file("memory.bin", "", { pax: { size: 2 ** 36 } })]);
    for (const start of [withoutEnd([listing("memory.bin", 2 ** 36)]), unlisted])
      for (const from of [gzipSync(start), Readable.from([start])])
        expect(await refusal(store, from)).toMatch(/^FORKD_LIMIT.*unpacks to too much/);
  });

  it("leaves the old tag working if its blobs match their digests and lie about their pages", async () => {
    const [source, store] = [await tempStore(), await tempStore()];
    const [{ snapshot }] = await makeChain(source, { tags: ["a"] });
    const forged = forgeIndex(source, snapshot, (index) => {
      index.content.memory = index.content.disk;
    });
    await addSnapshot(store, { files: base.files, tag: "pandas" });
    await expect(unpack(store, await packed(source, forged), { force: true })).rejects.toThrow(
      /do not match its id/,
    );
    await expectFiles(store, "pandas", base.files);
  });
});

describe("a mutated", () => {
  /** Most of a tar is content, so edits favour the places where headers and manifests lie. */
  function mutations(bytes) {
    const places = [...bytes.toString("latin1").matchAll(/ustar|sha256|size|tag|GNU\./g)].map(
      ({ index }) => index,
    );
    const near = fc.tuple(fc.constantFrom(0, ...places), fc.integer({ min: -260, max: 260 }));
    const place = fc.oneof(
      fc.nat(bytes.length - 1),
      near.map(([at, by]) => Math.max(0, at + by)),
    );
    const edit = fc.tuple(fc.constantFrom("set", "set", "set", "drop", "repeat", "cut"), place, fc.nat(255));
    return fc.array(edit, { minLength: 1, maxLength: 2 }).map((edits) =>
      edits.reduce((now, [kind, at, value]) => {
        const skip = { set: 1, drop: value * 4, repeat: -512, cut: now.length }[kind];
        const result = Buffer.concat([
          now.subarray(0, at),
          Buffer.from(kind === "set" ? [value] : []),
          now.subarray(at + skip),
        ]);
        return mendChecksum(result, at - (at % 512));
      }, bytes),
    );
  }

  /** Lets a changed header reach the code behind its checksum. */
  function mendChecksum(bytes, at) {
    const block = bytes.subarray(at, at + 512);
    if (block.length < 512 || block.toString("latin1", 257, 262) !== "ustar") return bytes;
    block.write(
      `${block
        .fill(" ", 148, 156)
        .reduce((sum, byte) => sum + byte)
        .toString(8)}\0`,
      148,
    );
    return bytes;
  }

  async function original(kind) {
    if (kind.startsWith("--")) {
      const links = legacyChain({ tags: ["a", "b"] });
      const bytes = decompress(readFileSync(legacyPack(links, { tarFlags: `${kind} --mtime=@0` })));
      return { bytes: Buffer.from(bytes), files: links[1].files };
    }
    const source = await tempStore();
    const { snapshot, files } = (await makeChain(source, { pages: 1 })).at(-1);
    const bytes = readFileSync(await packed(source, snapshot));
    return { bytes: kind === "tar" ? Buffer.from(decompress(bytes)) : bytes, files };
  }

  it.each(["zstd", "tar", "--sparse --format=gnu", "--sparse --posix"])(
    "pack gives the right bytes or one of our errors: %s",
    async (kind) => {
      const { bytes, files } = await original(kind);
      const store = await tempStore();
      const outcomes = new Set();
      const check = async (mutated) => {
        const result = await unpack(store, Readable.from([mutated]), { tag: "a" }).catch((error) => error);
        outcomes.add(result.code);
        if (result instanceof Error) {
          expect(result).toBeInstanceOf(ForkdError);
          expect(await store.listTags()).toEqual([]);
          return;
        }
        expect(fingerprints(await restoredFiles(store, result.snapshot))).toEqual(fingerprints(files));
        await store.removeTag("a");
        await store.prune();
      };
      await check(bytes);
      await fc.assert(fc.asyncProperty(mutations(bytes), check), { seed: 5, numRuns: RUNS });
      expect([...outcomes]).toEqual(expect.arrayContaining([undefined, "FORKD_CORRUPT"]));
    },
  );

  it("reference is refused, or names one thing that its own spelling names again", () => {
    const parts = [
      "https://",
      "oci://",
      "hub.test",
      ":8890",
      "/",
      "/r/",
      "/-/",
      "snapshots/",
      "v2/",
      "Demo",
      "py",
      "@",
      ":",
      "v1",
      `sha256:${"a".repeat(64)}`,
      " ",
      "?q=",
      "#",
      "%",
      "..",
      "[::1]",
    ];
    const piece = fc.oneof(
      { weight: 9, arbitrary: fc.constantFrom(...parts) },
      fc.string({ unit: "binary", maxLength: 2 }),
    );
    const seeds = fc.constantFrom(
      "demo/py:v1",
      "hub.test:1/a/b",
      "https://hub.test/r/demo/py/-/snapshots/v1",
    );
    const texts = fc.tuple(seeds, fc.nat(45), fc.nat(6), fc.array(piece, { maxLength: 4 }));
    let accepted = 0;
    const check = ([seed, at, cut, pieces]) => {
      let reference;
      try {
        reference = parseReference(seed.slice(0, at) + pieces.join("") + seed.slice(at + cut));
      } catch (error) {
        return void expect(error.code).toBe("FORKD_BAD_REFERENCE");
      }
      accepted++;
      expect(parseReference(formatReference(reference))).toEqual(reference);
      expect(`${reference.repository}/${reference.version}`).not.toMatch(/(^|\/)\.|[\s?#%]/);
    };
    fc.assert(fc.property(texts, check), { seed: 5, numRuns: RUNS * 30 });
    expect(accepted).toBeGreaterThan(RUNS);
  });
});
