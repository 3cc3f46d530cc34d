import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { importBuilt } from "../run.js";
import { apiBlocks } from "./api.js";
import { cliBlocks } from "./cli.js";
import { errorBlocks } from "./errors.js";
import { limitBlocks } from "./limits.js";
import { table } from "./markdown.js";

/** Each generated page's file name, and its text. */
export async function referencePages() {
  const { hub, daemon } = await openApiDocuments();
  return [
    page("cli", "Commands", "the command line's own `--help`", await cliBlocks()),
    page("daemon-api", "The daemon's API", "the daemon's OpenAPI document", await apiBlocks(daemon)),
    page("hub-api", "The hub's API", "the hub's OpenAPI document", await apiBlocks(hub)),
    page("errors", "Error codes", "the tables that the code itself uses", await errorBlocks()),
    page("limits", "Limits", "the constants that the code enforces", await limitBlocks()),
    page("secret-scan", "What the secret scan finds", "the scan's own rules", await scanBlocks()),
  ];
}

/** @param {string} name @param {string} title @param {string} source @param {string[]} blocks Empty ones are left out. */
function page(name, title, source, blocks) {
  const all = [`# ${title}`, `_This page is generated from ${source}, by \`npm run docs\`._`, ...blocks];
  return [`${name}.md`, `${all.filter(Boolean).join("\n\n")}\n`];
}

/** From real servers, so that the pages show what those answer. */
async function openApiDocuments() {
  const { startHub } = await importBuilt("hub/index.js");
  const { startDaemon } = await importBuilt("daemon/start-daemon.js");
  const home = mkdtempSync(join(tmpdir(), "forkd-docs-"));
  const settings = { bind: "127.0.0.1:0", logLevel: "silent" };
  /** @param {{ url: string, stop(): Promise<unknown> }} server @param {string} path */
  const ask = (server, path) =>
    fetch(server.url + path)
      .then((answer) => answer.json())
      .finally(() => server.stop());
  try {
    const hubSettings = { ...settings, data: join(home, "hub"), adminToken: crypto.randomUUID() };
    return {
      hub: await ask(await startHub(hubSettings), "/api/v1/openapi.json"),
      daemon: await ask(await startDaemon({ ...settings, home }), "/v1/openapi.json"),
    };
  } finally {
    rmSync(home, { recursive: true, force: true });
  }
}

async function scanBlocks() {
  /** @type {{ RULES: { kind: string, markers: string[] }[] }} */
  const { RULES } = await importBuilt("store/scan/rules.js");
  const rows = RULES.map(({ kind, markers }) => [
    kind,
    markers.map((start) => `\`${start.trim()}\``).join(", "),
  ]);
  return [
    "[`forkd scan`](../guides/secrets.md) reports these kinds of secret. It skips placeholders, such as values that contain `EXAMPLE`, and the test keys that GnuTLS publishes.",
    table(["Kind", "Starts with"], rows),
  ];
}
