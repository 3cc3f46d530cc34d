import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cachedDebianRoot } from "../debian-root.js";
import { fetchNode } from "../pack/other-nodes.js";
import { CACHE, ROOT, shellQuote } from "../run.js";

/** What the recipes' image, debian:13-slim, is made of. */
const DEBIAN = { suite: "trixie", python: "3.13" };
const PIP = join(ROOT, ".cache/venv/bin/pip");

/**
 * A tar that stands in for a recipe's image: Debian, with what the recipe's `apt-get install` and `pip install`
 * name installed already. The recipe then runs unchanged with no network, and those commands find nothing to do.
 * @param {string} recipe Its path.
 */
export async function standInFor(recipe) {
  const text = readFileSync(recipe, "utf8").replaceAll("\\\n", " ");
  const [, nodeMajor] = /^image = "node:(\d+)/m.exec(text) ?? [];
  const [debs, wheels] = ["apt-get", "pip"].map((program) =>
    [...text.matchAll(new RegExp(`^[^#\\n]*\\b${program} install ([\\w .+-]+)`, "gm"))]
      .flatMap(([, words]) => words.split(" "))
      .filter((word) => /^\w/.test(word)),
  );
  const options = [
    "--variant=apt",
    "--architectures=amd64",
    `--include=${[...debs, ...(nodeMajor ? ["passwd"] : [])]}`,
    ...["doc", "info", "locale", "man"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`),
    // update-alternatives needs the folders.
    "--dpkgopt=path-include=/usr/share/man/man[0-9]",
    ...[
      ...(nodeMajor ? nodeHooks(await fetchNode(Number(nodeMajor))) : []),
      ...(wheels.length > 0 ? wheelHooks(wheels.join(" ")) : []),
      // Nothing of this host stays in the image.
      'cd "$1" && rm -rf etc/resolv.conf etc/apt/sources.list tmp/wheels && echo forkd >etc/hostname',
    ].map((hook) => `--customize-hook=${hook}`),
  ];
  return cachedDebianRoot(join(CACHE, "recipes"), DEBIAN.suite, options, [...debs, ...wheels].join(", "));
}

/**
 * What the image `node` adds to Debian. conda-forge's build keeps its own libraries, so it gets a folder of its own.
 * @param {string} prefix
 */
function nodeHooks(prefix) {
  return [
    `mkdir "$1/usr/local/node" && cp -a ${shellQuote(prefix)}/bin ${shellQuote(prefix)}/lib "$1/usr/local/node"`,
    'cd "$1/usr/local" && ln -s ../node/bin/npm ../node/bin/npx bin && mkdir lib/node_modules',
    // Its OpenSSL would look for its settings where this host has them.
    `printf '%s\\n' '#!/bin/sh' 'OPENSSL_CONF=/dev/null exec /usr/local/node/bin/node "$@"' >"$1/usr/local/bin/node"`,
    'chmod 755 "$1/usr/local/bin/node"',
    'echo prefix=/usr/local >"$1/usr/local/node/lib/node_modules/npm/npmrc"',
    'chroot "$1" /usr/sbin/useradd --create-home --uid 1000 node',
  ];
}

/**
 * The host's pip downloads, since it has the host's index and certificates.
 * @param {string} names
 */
function wheelHooks(names) {
  return [
    `${shellQuote(PIP)} download --quiet --only-binary=:all: --python-version ${DEBIAN.python} --dest "$1/tmp/wheels" ${names}`,
    `chroot "$1" pip --isolated install --quiet --root-user-action=ignore --break-system-packages --no-cache-dir --no-index --find-links /tmp/wheels ${names}`,
  ];
}
