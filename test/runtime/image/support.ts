import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { closeSync, mkdirSync, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { buildDisk } from "../../../runtime/image/build-disk.js";
import { findPeer } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";

export const sha256 = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

export function saved(bytes, name = "input") {
  const path = join(tempDir(), name);
  writeFileSync(path, bytes);
  return path;
}

/** A tar header. Text is Latin-1, and `size` may lie. */
export function header({
  name = "",
  type = "0",
  mode = 0o644,
  size = 0,
  mtime = 1e9,
  link = "",
  major = 0,
  minor = 0,
}) {
  const block = Buffer.alloc(512);
  const octal = (value, at, length) => block.write(value.toString(8).padStart(length - 1, "0"), at);
  block.write(name, 0, 100, "latin1");
  octal(mode, 100, 8);
  octal(size, 124, 12);
  octal(mtime, 136, 12);
  block.write(`        ${type}${link.slice(0, 100)}`, 148, "latin1");
  block.write("ustar\x0000", 257);
  octal(major, 329, 8);
  octal(minor, 337, 8);
  octal(
    block.reduce((sum, byte) => sum + byte),
    148,
    8,
  );
  return block;
}

function member(fields, data) {
  return [header({ size: data.length, ...fields }), data, Buffer.alloc(-data.length & 511)];
}

/** A PAX archive of entries that no honest tool would have to accept. */
export function tar(entries) {
  const blocks = entries.flatMap(({ data = "", pax = {}, ...fields }) => {
    const records = Object.entries({ path: fields.name, linkpath: fields.link ?? "", ...pax }).map(
      ([key, value]) => {
        const rest = ` ${key}=${value}\n`;
        return String(rest.length + String(rest.length + String(rest.length).length).length) + rest;
      },
    );
    return [
      ...member({ type: "x" }, Buffer.from(records.join(""), "latin1")),
      ...member(fields, Buffer.from(data)),
    ];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

export const file = (name, data = name, more = {}) => ({ name, data, ...more });
export const folder = (name, more = {}) => ({ name, type: "5", mode: 0o755, ...more });
export const symlink = (name, link) => ({ name, type: "2", link });
export const hardlink = (name, link) => ({ name, type: "1", link });

/** Builds a disk, has e2fsck check it, and reads it back through debugfs. */
export async function build(source, options = {}) {
  const scratch = tempDir();
  const out = join(scratch, "disk.ext4");
  const path = Buffer.isBuffer(source) ? saved(source) : source;
  const settings = await buildDisk(path, { out, scratch, sizeMib: 16, ...options });
  const check = spawnSync(findPeer("e2fsck"), ["-fn", out], { encoding: "utf8" });
  // With -n, some faults are reported without failing the run.
  expect(check.stdout.split("\n").filter((line) => !/^Pass \d| files \(|^$/.test(line))).toEqual([]);
  expect(check.status).toBe(0);
  const debugfs = (request) =>
    execFileSync(findPeer("debugfs"), ["-R", request, out], {
      stdio: "pipe",
      maxBuffer: 2 ** 28,
      env: { TZ: "GMT0" },
    });
  return {
    out,
    settings,
    debugfs,
    read: (name) => debugfs(`cat "${name}"`),
    text: (name) => debugfs(`cat "${name}"`).toString(),
    stat: (name) => debugfs(`stat "${name}"`).toString().replace(/ +/g, " "),
    list: (name) =>
      [
        ...debugfs(`ls -p "${name}"`)
          .toString("latin1")
          .matchAll(/^\/\d+\/\d+\/\d+\/\d+\/([^/]+)\//gm),
      ]
        .map((match) => match[1])
        .slice(2),
    get digest() {
      return sha256(readFileSync(out));
    },
  };
}

/** The error that building from `source` ends with. */
export function refusal(source, options) {
  return build(source, options).then(
    () => expect.unreachable("the build succeeded"),
    (error) => error,
  );
}

export function readAt(path, offset, length) {
  const fd = openSync(path, "r");
  const bytes = Buffer.alloc(length);
  readSync(fd, bytes, 0, length, offset);
  closeSync(fd);
  return bytes;
}

export const OCI = "application/vnd.oci.image";

/** An OCI layout in a new folder. */
export function layout() {
  const path = join(tempDir(), randomUUID());
  const write = (name, bytes) => {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), bytes);
  };
  const blobPath = ({ digest }) => join(path, "blobs/sha256", digest.slice(7));
  const blob = (mediaType, value) => {
    const bytes = Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value));
    write(`blobs/sha256/${sha256(bytes).slice(7)}`, bytes);
    return { mediaType, digest: sha256(bytes), size: bytes.length };
  };
  const document = (kind, fields) => {
    const mediaType = `${OCI}.${kind}.v1+json`;
    return blob(mediaType, { schemaVersion: 2, mediaType, ...fields });
  };
  write("oci-layout", '{"imageLayoutVersion":"1.0.0"}');
  return {
    path,
    blob,
    blobPath,
    document,
    /** `edit` may change the manifest before it is stored. */
    image(layers, { config = {}, architecture = "amd64", variant, diffIds, edit = () => {} } = {}) {
      const tars = layers.map((layer) => (Buffer.isBuffer(layer) ? layer : tar(layer)));
      const platform = { os: "linux", architecture, variant };
      const rootfs = { type: "layers", diff_ids: diffIds ?? tars.map(sha256) };
      const manifest = {
        config: blob(`${OCI}.config.v1+json`, { ...platform, config, rootfs }),
        layers: tars.map((bytes) => blob(`${OCI}.layer.v1.tar+gzip`, gzipSync(bytes))),
      };
      edit(manifest);
      return { ...document("manifest", manifest), platform };
    },
    /** Writes index.json, and returns the layout's path. */
    finish(named) {
      const manifests = Object.entries(named).map(([name, descriptor]) => ({
        ...descriptor,
        annotations: { "org.opencontainers.image.ref.name": name },
      }));
      write("index.json", JSON.stringify({ schemaVersion: 2, manifests }));
      return path;
    },
  };
}

/** A layout that holds one image. */
export function layoutOf(layers, options) {
  const images = layout();
  return images.finish({ latest: images.image(layers, options) });
}
