import { copyFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, it, vi } from "vitest";
import { readCpio, writeCpio } from "../../../runtime/kernel/cpio.js";
import { findKernel } from "../../../runtime/kernel/find-kernel.js";
import { parseKernelSource } from "../../../runtime/kernel/kernel-source.js";
import { describeWithPeers } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import {
  BUILT_IN,
  CONTENT,
  contentOf,
  kernelFiles,
  makeDeb,
  moduleFiles,
  PEERS,
  RELEASE,
  useEmptyCache,
  VERSION,
  vmlinuz,
  writeTree,
} from "./support.js";

useEmptyCache();

const find = async (typed, options = {}) => findKernel(parseKernelSource(typed), options);
const read = async (typed, options) => contentOf(await find(typed, options));
const refusal = (code, message) => ({ code, message: expect.stringMatching(message) });
const MODULES = `usr/lib/modules/${RELEASE}`;

/** The packages of Debian's kernels from 6.19 on. */
function splitKernel(image) {
  const folder = tempDir();
  const part = (name, files, fields) => makeDeb(files, { name: `linux-${name}-${RELEASE}`, folder, fields });
  const signed = `Source: linux-signed-amd64 (6.12.9+1)\nBuilt-Using: linux (= ${VERSION})\n`;
  return {
    image: part("image", {}),
    binary: part("binary", { [image]: vmlinuz() }, signed),
    modules: part("modules", moduleFiles(MODULES), "Source: linux\n"),
    base: part("base", { [`${MODULES}/modules.builtin`]: BUILT_IN }),
  };
}

describeWithPeers(PEERS, "a kernel's package", () => {
  it.each(["xz", "zstd", "gzip", "none"])(
    "compressed with %s is read with no program",
    async (compression) => {
      const deb = makeDeb(kernelFiles({ compression, modules: compression }), { compression });
      vi.stubEnv("PATH", "");
      expect(await read(deb)).toEqual(CONTENT);
    },
  );

  it("needs xz only for a vmlinuz with the x86 filter", async () => {
    const files = kernelFiles({ compression: "xz with the x86 filter" });
    const debs = [makeDeb(files), makeDeb(files)];
    expect(await read(debs[0])).toEqual(CONTENT);
    vi.stubEnv("PATH", "");
    await expect(find(debs[1])).rejects.toMatchObject(refusal("FORKD_HOST_UNFIT", /^xz is needed/));
  });

  it("is known by its content, and may be typed with spaces around it", async () => {
    const path = join(tempDir(), "my kernel, (1)");
    copyFileSync(makeDeb(), path);
    expect(await read(` ${path}\n`)).toEqual(CONTENT);
  });

  it("is read again when the file changes", async () => {
    const deb = makeDeb();
    await find(deb);
    copyFileSync(makeDeb(kernelFiles({ release: "6.13.0-amd64" })), deb);
    expect((await find(deb)).release).toBe("6.13.0-amd64");
  });

  it.each([`boot/vmlinuz-${RELEASE}`, `${MODULES}/vmlinuz`, `${MODULES}/vmlinuz.unsigned`])(
    "that is split, with %s, is found from any of its parts",
    async (image) => {
      const parts = splitKernel(image);
      makeDeb(kernelFiles({ release: "6.1.0-1-amd64" }), {
        name: "linux-image-6.1.0-1-amd64",
        folder: dirname(parts.base),
      });
      for (const path of Object.values(parts)) {
        const kernel = await find(path);
        expect(await contentOf(kernel)).toEqual(CONTENT);
        expect(kernel.packages.map((each) => [each.source, each.source_version])).toEqual(
          Array(2).fill(["linux", VERSION]),
        );
      }
    },
  );

  it("that is split can be listed, and says what a missing part costs", async () => {
    const parts = splitKernel(`${MODULES}/vmlinuz`);
    const [binary, modules] = ["binary", "modules"].map((name) => {
      const path = join(tempDir(), `${name}.deb`);
      renameSync(parts[name], path);
      return path;
    });
    const notices = [];
    expect(
      await read(`${binary}, ${modules}`, { onProgress: ({ message }) => notices.push(message) }),
    ).toEqual(CONTENT);
    expect(notices).toContainEqual(expect.stringMatching(/^ext4 is taken to be built in.*linux-base/));
    const hint = expect.stringContaining("linux-modules-*");
    await expect(find(binary)).rejects.toMatchObject({
      message: expect.stringMatching(/without the modules/),
      hint,
    });
    await expect(find(modules)).rejects.toMatchObject({ message: expect.stringMatching(/no vmlinuz/), hint });
  });

  it("that lacks a module is refused by that module's name", async () => {
    const files = {
      ...kernelFiles(),
      [`lib/modules/${RELEASE}/modules.builtin`]: BUILT_IN.replace("ext4", "xfs"),
    };
    await expect(find(makeDeb(files))).rejects.toMatchObject(
      refusal("FORKD_BAD_INPUT", /has no module ext4$/),
    );
  });

  it("that is damaged or cut short anywhere is refused, or gives the same kernel", async () => {
    const whole = readFileSync(makeDeb());
    const offset = fc.integer({ min: 0, max: whole.length - 1 });
    const property = fc.asyncProperty(offset, fc.boolean(), async (at, isCut) => {
      const bytes = Buffer.from(isCut ? whole.subarray(0, at) : whole);
      if (!isCut) bytes[at] ^= 0x10;
      const path = join(tempDir(), "kernel.deb");
      writeFileSync(path, bytes);
      const result = await read(path).catch((error) => error);
      if (result instanceof Error) expect(result).toMatchObject(refusal("FORKD_BAD_INPUT", /kernel\.deb/));
      else expect(result).toEqual(CONTENT);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
    expect(readdirSync(join(process.env.FORKD_CACHE, "kernels")).join()).not.toContain("partial");
  });

  it("that unpacks to too much is refused, and the next one is still read", async () => {
    const bomb = makeDeb({ "boot/zeros": Buffer.alloc(66 << 20), ...kernelFiles() });
    await expect(find(bomb)).rejects.toMatchObject(refusal("FORKD_LIMIT", /more than 64\.\d MiB/));
    expect(await read(makeDeb())).toEqual(CONTENT);
  });

  it("whose kernel expands to too much is refused", async () => {
    const deb = makeDeb(kernelFiles({ elf: Buffer.alloc(257 << 20) }));
    await expect(find(deb)).rejects.toMatchObject(refusal("FORKD_LIMIT", /vmlinuz.*more than 256/));
  });

  it("can be read beside others", async () => {
    const debs = [makeDeb(), makeDeb(), makeDeb()];
    expect(await Promise.all([...debs, debs[0]].map((deb) => read(deb)))).toEqual(Array(4).fill(CONTENT));
  });
});

describeWithPeers(PEERS, "an installed kernel", () => {
  it.each([
    ["boot/vmlinuz", `lib/modules/${RELEASE}`],
    ["boot/vmlinuz", MODULES],
    [`${MODULES}/vmlinuz`, MODULES],
  ])("at %s finds its modules in %s", async (image, folder) => {
    const root = writeTree({
      [image]: vmlinuz(),
      [`${folder}/modules.builtin`]: BUILT_IN,
      ...moduleFiles(folder),
    });
    expect(await read(join(root, image))).toEqual(CONTENT);
  });
});

it.each([
  ["page.deb", "<!doctype html>", /page\.deb is not a Debian package/],
  ["empty.deb", "", /empty\.deb is not a Debian package/],
  ["vmlinuz", "text", /not an x86 kernel image/],
])("says what is wrong with %s", async (name, data, message) => {
  const path = join(writeTree({ [name]: data }), name);
  await expect(find(path)).rejects.toMatchObject(refusal("FORKD_BAD_INPUT", message));
});

it("takes a missing path for a path, and other names for snapshots", () => {
  for (const typed of ["./kernel", "/boot/x", "linux.deb", "boot/vmlinuz-6.12", "vmlinux"])
    expect(() => parseKernelSource(typed)).toThrow(`there is no file ${typed}`);
  expect(() => parseKernelSource(tempDir())).toThrow(/is not a file$/);
  const pinned = `https://hub.example.com/demo/py@sha256:${"a".repeat(64)}`;
  for (const name of ["py-base", "demo/py:v1", "https://hub.example.com/r/demo/py", pinned])
    expect(parseKernelSource(name)).toEqual({ kind: "snapshot", name });
});

it("reads back an initramfs, and none that is cut short", () => {
  const file = fc.record({ path: fc.stringMatching(/^[a-z]{1,9}$/), data: fc.uint8Array().map(Buffer.from) });
  const property = fc.property(fc.array(file), fc.nat(), (files, cut) => {
    const archive = writeCpio(files);
    expect(readCpio(Buffer.concat([archive, archive]))).toEqual(files);
    expect(readCpio(archive.subarray(0, cut % archive.length))).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});
