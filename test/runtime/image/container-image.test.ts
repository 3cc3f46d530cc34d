import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import {
  build,
  file,
  folder,
  hardlink,
  header,
  layout,
  layoutOf,
  OCI,
  refusal,
  saved,
  sha256,
  symlink,
  tar,
} from "./support.js";

const LAYERS = [
  [folder("etc"), file("etc/a"), file("etc/b")],
  [file("etc/.wh.a", ""), file("etc/c")],
];

describeWithPeers(["e2fsck", "debugfs", "skopeo", "crane"], "a container image in files", () => {
  const skopeo = (...args) => execFileSync(findPeer("skopeo"), ["--insecure-policy", "copy", "-q", ...args]);

  it("applies whiteouts to lower layers only, in whatever order they stand", async () => {
    const lower = ["gone/x", "file", "opaque/old", "opaque/sub/old", "again/old", "kept/old"].map((name) =>
      file(name),
    );
    const upper = [
      file(".wh.gone", ""),
      file(".wh.file", ""),
      file(".wh.never", ""),
      file("opaque/sub/new"),
      file("opaque/.wh..wh..opq", ""),
      file("opaque/later"),
      file("again/new"),
      file(".wh.again", ""),
      folder("kept", { mode: 0o700 }),
      file("kept/.wh...", ""),
    ];
    const disk = await build(layoutOf([lower, upper]));
    expect(disk.list("/")).toEqual([
      "again",
      "dev",
      "kept",
      "lost+found",
      "opaque",
      "proc",
      "run",
      "sys",
      "tmp",
    ]);
    expect(disk.list("opaque")).toEqual(["later", "sub"]);
    expect(disk.list("opaque/sub")).toEqual(["new"]);
    expect(disk.list("again")).toEqual(["new"]);
    expect(disk.list("kept")).toEqual(["old"]);
    expect(disk.stat("kept")).toContain("Mode: 0700");
  });

  it("follows links across layers, and replaces a name without touching its other links", async () => {
    const disk = await build(
      layoutOf([
        [file("usr/bin/a", "old", { pax: { uid: 7 } }), symlink("bin", "/usr/bin"), file("swap/x")],
        [hardlink("b", "bin/a"), hardlink("c", "b"), file("swap", "now a file")],
        // No end mark, as some builders write it.
        tar([file("bin/a", "new")]).subarray(0, -1024),
      ]),
    );
    expect([disk.text("usr/bin/a"), disk.text("b"), disk.text("swap")]).toEqual(["new", "old", "now a file"]);
    expect(disk.stat("c")).toMatch(/User: 7.*Links: 2/s);
  });

  it("reports ENV, WORKDIR and USER, and no path of this machine", async () => {
    const config = { Env: ["PATH=/opt/bin", "A=b=c"], WorkingDir: "srv/café", User: "app:staff" };
    const disk = await build(layoutOf(LAYERS, { config }));
    expect(disk.settings).toEqual({ env: config.Env, workdir: "/srv/café", user: "app:staff" });
    expect(disk.stat("srv/café")).toContain("directory");
    expect((await build(layoutOf([], { config: { Env: null, User: "" } }))).settings).toEqual({});
  });

  it("gives one disk from every form that skopeo writes", async () => {
    const source = layoutOf(LAYERS, { config: { User: "1" } });
    const { digest } = await build(source);
    const out = tempDir();
    skopeo(`oci:${source}`, `docker-archive:${out}/saved:app:1`);
    skopeo(`oci:${source}`, `oci-archive:${out}/archive`);
    skopeo("--dest-compress-format=zstd", `docker-archive:${out}/saved`, `oci:${out}/zstd`);
    execFileSync("sh", ["-c", "gzip -k saved && mkdir unpacked && tar -xf saved -C unpacked"], { cwd: out });
    for (const name of ["saved", "saved.gz", "saved:app:1", "unpacked", "archive", "zstd"]) {
      expect(await build(join(out, name)), name).toMatchObject({ digest, settings: { user: "1" } });
    }
  });

  it("reads what crane builds on an empty base", async () => {
    const out = join(tempDir(), "image");
    const layer = saved(tar([file("a")]));
    const args = ["append", "--oci-empty-base", "-f", layer, "-t", "localhost/a", "-o", out];
    execFileSync(findPeer("crane"), args, { stdio: "pipe" });
    expect((await build(out)).text("a")).toBe("a");
  });

  it("reads an index that an editor has saved", async () => {
    const source = layoutOf(LAYERS);
    const index = join(source, "index.json");
    const text = `\ufeff${JSON.stringify(JSON.parse(readFileSync(index)), null, 2).replaceAll("\n", "\r\n")}`;
    for (const encoding of ["utf8", "utf16le"]) {
      writeFileSync(index, text, encoding);
      expect((await build(source)).list("etc")).toEqual(["b", "c"]);
    }
  });

  it("takes the plainest linux/amd64 from an index", async () => {
    const images = layout();
    const of = (text, options) => images.image([[file("which", text)]], options);
    const arm = of("arm", { architecture: "arm64" });
    const index = (...manifests) => images.document("index", { manifests });
    images.finish({ all: index(arm, of("v3", { variant: "v3" }), of("plain")), arm: index(arm) });
    expect((await build(`${images.path}:all`)).text("which")).toBe("plain");
    expect(await refusal(`${images.path}:arm`)).toMatchObject({
      code: "FORKD_INCOMPATIBLE_PLATFORM",
      message: "the image is for linux/arm64, and guests are linux/amd64",
    });
    expect((await refusal(images.path)).message).toBe("the source holds several images. It has: all, arm");
    expect((await refusal(`${images.path}:other`)).message).toContain('no image named "other"');
    images.finish({ bare: { ...arm, platform: undefined } });
    expect((await refusal(images.path)).code).toBe("FORKD_INCOMPATIBLE_PLATFORM");
  });

  it("does not take a root with a manifest.json for an image", async () => {
    expect((await build(tar([folder("usr"), file("manifest.json", "{}")]))).text("manifest.json")).toBe("{}");
  });

  const editing = (edit) => () => layoutOf(LAYERS, { edit });
  it.each([
    [
      "FORKD_BAD_IMAGE",
      "digest in the image's",
      () => layoutOf(LAYERS, { diffIds: [sha256("a"), sha256("b")] }),
    ],
    ["FORKD_BAD_IMAGE", "configuration lists 2", editing(({ layers }) => layers.pop())],
    [
      "FORKD_BAD_IMAGE",
      "SHA-256",
      editing(({ layers }) => Object.assign(layers[0], { digest: "sha256:../../x" })),
    ],
    [
      "FORKD_BAD_IMAGE",
      "encrypted",
      editing(({ layers }) => Object.assign(layers[0], { mediaType: `${OCI}.layer.v1.tar+encrypted` })),
    ],
    [
      "FORKD_BAD_IMAGE",
      "forkd snapshot",
      editing((it) => Object.assign(it, { artifactType: "application/vnd.forkd.snapshot.v1" })),
    ],
    ["FORKD_BAD_IMAGE", "leads out", () => layoutOf([[file("../.wh.x", "")]])],
    ["FORKD_BAD_IMAGE", "lacks its file", () => tar([file("manifest.json", '[{"Config":"../x"}]')])],
    ["FORKD_LIMIT", "1 TiB", editing(({ layers }) => Object.assign(layers[0], { size: 2 ** 50 }))],
    ["FORKD_LIMIT", "4 MiB", editing(({ config }) => Object.assign(config, { size: 2 ** 30 }))],
    [
      "FORKD_LIMIT",
      "300 layers",
      editing((it) => Object.assign(it, { layers: Array(300).fill(it.layers[0]) })),
    ],
    ["FORKD_LIMIT", "50000 values", editing((it) => Object.assign(it, { layers: Array(10 ** 6).fill(0) }))],
    ["FORKD_LIMIT", "200 times", () => layoutOf([header({ name: "bomb", size: 2 ** 32 })])],
  ])("is refused with %s: %s", async (code, reason, source) => {
    expect(await refusal(source())).toMatchObject({ code, message: expect.stringContaining(reason) });
  });

  it("is refused when a blob is altered or missing", async () => {
    const images = layout();
    let layer;
    images.finish({ a: images.image(LAYERS, { edit: ({ layers }) => ([layer] = layers) }) });
    appendFileSync(images.blobPath(layer), "\0");
    expect((await refusal(images.path)).message).toContain(`${layer.digest} does not match`);
    rmSync(images.blobPath(layer));
    expect((await refusal(images.path)).message).toContain("lacks its file");
  });
});
