import { mkdirSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { formatImageName } from "../../../runtime/image/container/image-name.js";
import { locateSource } from "../../../runtime/image/locate-source.js";
import { tempDir } from "../../support/temp.js";

const DIGEST = `sha256:${"a".repeat(64)}`;
const started = process.cwd();

beforeAll(() => {
  process.chdir(tempDir());
  mkdirSync("python");
  writeFileSync("saved.tar", "");
});
afterAll(() => process.chdir(started));

it.each([
  ["python:3.12-slim", "docker.io/library/python:3.12-slim"],
  [" Debian\r\n", "docker.io/library/debian:latest"],
  ["docker://python", "docker.io/library/python:latest"],
  ["owner/app:V1", "docker.io/owner/app:V1"],
  ["index.docker.io/node:20", "docker.io/library/node:20"],
  ["https://hub.docker.com/_/node", "docker.io/library/node:latest"],
  ["https://hub.docker.com/r/owner/app", "docker.io/owner/app:latest"],
  ["ghcr.io/a/b/c__d:1", "ghcr.io/a/b/c__d:1"],
  ["localhost/app", "localhost/app:latest"],
  ["[::1]:5000/app", "[::1]:5000/app:latest"],
  [`127.0.0.1:5000/app@${DIGEST}`, `127.0.0.1:5000/app@${DIGEST}`],
  [`node:20@${DIGEST}`, `docker.io/library/node:20@${DIGEST}`],
])("reads %j as %s", (typed, name) => {
  expect(formatImageName(locateSource(typed).name)).toBe(name);
});

it.each(["", "a b", "a:", "a@sha256:12", "a/../b", "a//b", "host.example:99999/a", "a?b", "a:b:c"])(
  "refuses the name %j",
  (typed) => {
    expect(() => locateSource(typed)).toThrow(expect.objectContaining({ code: "FORKD_BAD_REFERENCE" }));
  },
);

it.each([
  ["python", { path: "python" }],
  ["saved.tar\n", { path: "saved.tar" }],
  ["saved.tar:python:3.12", { path: "saved.tar", select: "python:3.12" }],
  ["./python:v1", { path: "./python", select: "v1" }],
  ["docker-archive:saved.tar", { path: "saved.tar" }],
  ["oci:./python:v1", { path: "./python", select: "v1" }],
])("finds %j on this machine", (typed, source) => {
  expect(locateSource(typed)).toEqual(source);
});

it.each([
  "./absent",
  "../absent",
  "/absent/root",
  "~/absent",
  "absent/",
  "out/rootfs",
  "root.tar",
  "out/root.TAR.GZ",
  "rootfs.ext4",
  "absent.tar:owner/app:1",
  "python/absent",
  "oci:absent/layout",
  "C:\\images\\root",
  "https://files.example/root.tar.gz",
])("does not take the missing path %j for a name", (typed) => {
  expect(() => locateSource(typed)).toThrow(/no file or directory/);
});
