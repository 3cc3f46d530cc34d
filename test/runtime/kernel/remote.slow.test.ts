import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { storeImage } from "../../../runtime/bake/from-image.js";
import { writeCpio } from "../../../runtime/kernel/cpio.js";
import { withScratchEngine } from "../../../runtime/open-runtime.js";
import { push } from "../../../store/index.js";
import { openEngine } from "../../support/guests.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers } from "../../support/peers.js";
import { serve } from "../../support/servers.js";
import { addSnapshot } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import {
  CONTENT,
  contentOf,
  ELF,
  kernelFiles,
  makeDeb,
  PEERS,
  sha256,
  useEmptyCache,
  writeTree,
} from "./support.js";

useEmptyCache();

const kernelOf = async (kernel) => (await openEngine(tempDir(), { kernel })).hosts.kernel({});
const cached = () => readdirSync(join(process.env.FORKD_CACHE, "kernels"));

/** Serves a package. Each answer stops halfway, until `finish` is called. */
async function slowServer() {
  const deb = makeDeb();
  const bytes = readFileSync(deb);
  const answers = [];
  const server = await serve((_, res) => {
    res.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, 500));
    answers.push(res);
  });
  return {
    answers,
    kernel: `${server.url}/linux.deb#sha256=${sha256(deb)}`,
    asked: (count) => vi.waitUntil(() => answers.length === count, { timeout: 60_000 }),
    finish: () => answers.at(-1).end(bytes.subarray(500)),
  };
}

/** Stands in for QEMU: it notes the kernel that it was to boot, and fails. */
function fakeQemu() {
  const folder = tempDir();
  const script = `#!/bin/sh\nwhile [ "$1" != -kernel ]; do shift; done\n/bin/cp "$2" ${folder}/booted\nexit 1\n`;
  writeFileSync(join(folder, "qemu-system-x86_64"), script, { mode: 0o755 });
  vi.stubEnv("PATH", folder);
  return () => readFileSync(join(folder, "booted"));
}

describeWithPeers(PEERS, "a kernel's URL", () => {
  it("is downloaded once, however its digest is written", async () => {
    const deb = makeDeb();
    const { url, requests } = await serve((_, res) => res.end(readFileSync(deb)));
    const digest = sha256(deb);
    for (const pin of [
      `#sha256=${digest}`,
      `#sha256:${digest}`,
      `@sha256:${digest}`,
      `#SHA256=${digest.toUpperCase()}\n`,
    ])
      expect(await contentOf(await kernelOf(`${url}/a+b.deb?x=1,2${pin}`))).toEqual(CONTENT);
    expect(requests.map((request) => request.url)).toEqual(["/a+b.deb?x=1,2"]);
  });

  it("can be one of several", async () => {
    const [image, ...rest] = Object.entries(kernelFiles());
    const debs = [[image], rest].map((files) => makeDeb(Object.fromEntries(files), { compression: "zstd" }));
    const { url } = await serve((req, res) => res.end(readFileSync(debs[req.url[1]])));
    const typed = debs.map((deb, index) => `${url}/${index}.deb#sha256=${sha256(deb)}`).join(", ");
    expect(await contentOf(await kernelOf(typed))).toEqual(CONTENT);
  });

  it("is not asked without a whole digest", async () => {
    const { url, requests } = await serve((_, res) => res.end());
    for (const pin of ["", "?key=secret", "#sha256=abc", "#md5=abc"]) {
      await expect(kernelOf(`${url}/linux.deb${pin}`)).rejects.toMatchObject({
        message: `${url}/linux.deb needs its SHA-256 digest, of 64 hex digits`,
      });
    }
    expect(requests).toEqual([]);
  });

  it("leaves nothing if the digest differs, or the file is too large", async () => {
    const deb = makeDeb();
    const { url } = await serve((req, res) => {
      if (req.url === "/huge.deb") res.writeHead(200, { "content-length": 2 ** 30 }).write("!<arch>\n");
      else res.end(readFileSync(deb));
    });
    const pin = `#sha256=${"0".repeat(64)}`;
    const message = expect.stringContaining(sha256(deb));
    await expect(kernelOf(`${url}/linux.deb${pin}`)).rejects.toMatchObject({
      code: "FORKD_CORRUPT",
      message,
    });
    await expect(kernelOf(`${url}/huge.deb${pin}`)).rejects.toMatchObject({ code: "FORKD_LIMIT" });
    expect(cached()).toEqual([]);
  });
});

describeWithPeers(PEERS, "a download that bakes share", () => {
  it("goes on for the second when the first aborts", async () => {
    const { kernel, answers, asked, finish } = await slowServer();
    const { hosts } = await openEngine(tempDir(), { kernel });
    const [first, events] = [new AbortController(), []];
    const aborted = hosts.kernel({ signal: first.signal });
    const second = hosts.kernel({ onProgress: (event) => events.push(event) });
    await asked(1);
    first.abort(new Error("the first gave up"));
    await expect(aborted).rejects.toThrow("the first gave up");
    finish();
    expect(await contentOf(await second)).toEqual(CONTENT);
    expect(events.at(-1).done).toBe(events.at(-1).total);
    expect(answers).toHaveLength(1);
  });

  it("stops when all have aborted, and starts again for the next", async () => {
    const { kernel, answers, asked, finish } = await slowServer();
    const { hosts } = await openEngine(tempDir(), { kernel });
    const only = new AbortController();
    const aborted = hosts.kernel({ signal: only.signal });
    await asked(1);
    only.abort();
    const next = hosts.kernel({});
    await expect(aborted).rejects.toMatchObject({ name: "AbortError" });
    await asked(2);
    await vi.waitUntil(() => answers[0].destroyed, { timeout: 60_000 });
    finish();
    expect(await contentOf(await next)).toEqual(CONTENT);
  });

  it("goes on for the emulated host when the caller that started it aborts", async () => {
    const { kernel, asked, finish } = await slowServer();
    const booted = fakeQemu();
    const { hosts } = await openEngine(tempDir(), { kernel, route: "emulated" });
    const first = new AbortController();
    const aborted = hosts.supervisorFor("linux", { signal: first.signal });
    const second = hosts.supervisorFor("linux", {});
    await asked(1);
    first.abort();
    await expect(aborted).rejects.toMatchObject({ name: "AbortError" });
    finish();
    await expect(second).rejects.toMatchObject({ code: "FORKD_MONITOR_FAILED" });
    expect(booted()).toEqual(ELF);
  });

  it("ends with the runtime, and leaves nothing", async () => {
    const { kernel, asked } = await slowServer();
    const engine = await openEngine(tempDir(), { kernel });
    const waiting = engine.hosts.kernel({}).catch((error) => error);
    await asked(1);
    await engine.close();
    expect(await waiting).toMatchObject({ message: "the runtime has been closed" });
    expect(cached()).toEqual([]);
  });
});

describeWithPeers(PEERS, "a snapshot's kernel", () => {
  const rootLink = (engine, image, tag) =>
    engine.withLease(async (lease) => {
      const { root } = await storeImage(engine, lease, image, { diskMib: 64 });
      if (tag) await engine.store.setTag(tag, root);
      return root;
    });

  it("gives the same root link from a tag and from a hub", async () => {
    const image = writeTree({ "bin/sh": "", "etc/hostname": "a" });
    const maker = await openEngine(tempDir(), { kernel: makeDeb() });
    const root = await rootLink(maker, image, "base");
    const hub = await startTestHub();
    const settings = { hub: hub.url, token: hub.token };
    await push(maker.store, root, "demo/base", settings);
    for (const [home, kernel] of [
      [maker.store.home, "base"],
      [tempDir(), "demo/base"],
    ]) {
      vi.stubEnv("FORKD_CACHE", tempDir());
      expect((await rootLink(await openEngine(home, { ...settings, kernel }), image)).digest).toBe(
        root.digest,
      );
    }
  });

  it("is found in the user's store by the trial of `doctor --full`", async () => {
    const maker = await openEngine(tempDir(), { kernel: makeDeb() });
    await rootLink(maker, writeTree({ "bin/sh": "" }), "base");
    vi.stubEnv("FORKD_KERNEL", "base");
    const { vmlinux } = await withScratchEngine(maker.store, ({ hosts }) => hosts.kernel({}));
    expect(readFileSync(vmlinux)).toEqual(ELF);
  });

  async function strangersSnapshot(files = {}) {
    const engine = await openEngine(tempDir(), { kernel: "theirs", route: "emulated" });
    const initrd = writeCpio(
      ["modules/00-a.ko", "init"].map((path) => ({ path, data: Buffer.from(`their ${path}`) })),
    );
    await addSnapshot(engine.store, {
      tag: "theirs",
      files: { vmlinux: Buffer.from("\x7fELF theirs"), initrd, ...files },
      recipe: [{ kind: "image", kernel: "6.6.6" }],
    });
    return engine;
  }

  it("boots guests with our agent, and never the emulated host", async () => {
    const { hosts } = await strangersSnapshot();
    const guest = await hosts.kernel({});
    expect(readFileSync(guest.vmlinux, "latin1")).toBe("\x7fELF theirs");
    const initramfs = await guest.initramfs("guest");
    expect([initramfs.includes("their modules/00-a.ko"), initramfs.includes("their init")]).toEqual([
      true,
      false,
    ]);

    const ours = makeDeb();
    const booted = fakeQemu();
    vi.stubEnv("FORKD_KERNEL", "theirs");
    await expect(hosts.supervisorFor("linux", {})).rejects.toMatchObject({ code: "FORKD_HOST_UNFIT" });
    expect(booted).toThrow(/ENOENT/);
    vi.stubEnv("FORKD_KERNEL", ours);
    await expect(hosts.supervisorFor("linux", {})).rejects.toMatchObject({ code: "FORKD_MONITOR_FAILED" });
    expect(booted()).toEqual(ELF);
  });

  it.each(["vmlinux", "initrd"])("is refused if its %s is something else", async (name) => {
    const { hosts } = await strangersSnapshot({ [name]: Buffer.from("text") });
    await expect(hosts.kernel({})).rejects.toThrow("theirs holds no Linux kernel that forkd baked");
  });
});
