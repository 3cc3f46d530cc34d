import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, it, onTestFinished } from "vitest";
import { CLI, startForkd } from "../support/cli.js";
import { probeHome } from "../support/guests.js";

const REVISION = "2026-07-28";
const envelope = (revision) => ({
  "io.modelcontextprotocol/protocolVersion": revision,
  "io.modelcontextprotocol/clientCapabilities": {},
});

async function connect(env) {
  const client = new Client(
    { name: "test", version: "1" },
    { versionNegotiation: { mode: { pin: REVISION } } },
  );
  onTestFinished(() => client.close());
  const { PATH, FORKD_CACHE } = process.env;
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [CLI, "mcp"],
    env: { PATH, ...(FORKD_CACHE && { FORKD_CACHE }), ...env },
  });
  await client.connect(transport, { timeout: 170_000 });
  return client;
}

/** `forkd mcp` with no client library. Listing tools needs no daemon. */
function rawClient() {
  const child = startForkd(["mcp"], { FORKD_URL: "http://127.0.0.1:1" });
  onTestFinished(() => child.stdin.end());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  let id = 0;
  return async (method, params) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
    return JSON.parse((await lines.next()).value);
  };
}

it(`serves the official client of ${REVISION}`, async () => {
  const client = await connect({ FORKD_HOME: await probeHome() });
  const call = async (name, args) =>
    JSON.parse((await client.callTool({ name, arguments: args }, { timeout: 170_000 })).content[0].text);
  const [{ id }] = await call("spawn_sandboxes", { snapshot_tag: "probe" });
  expect(await call("ping_sandbox", { sandbox_id: id })).toMatchObject({ pong: true });
  expect(await call("get_sandbox", { sandbox_id: "absent" })).toMatchObject({
    code: "FORKD_NO_SUCH_SANDBOX",
  });
});

it("sends progress, and passes a cancellation on to the daemon", async () => {
  const daemon = createServer((_, response) => {
    response.writeHead(200, { "content-type": "application/x-ndjson" });
    response.write('{"type":"notice","message":"Pulling"}\n');
  }).listen(0, "127.0.0.1");
  onTestFinished(() => daemon.close());
  await once(daemon, "listening");
  const left = once(daemon, "request").then(([, response]) => once(response, "close"));
  const client = await connect({ FORKD_URL: `http://127.0.0.1:${daemon.address().port}` });
  const aborter = new AbortController();
  const options = { signal: aborter.signal, onprogress: ({ message }) => aborter.abort(message) };
  const pull = client.callTool({ name: "pull_snapshot", arguments: { reference: "a/b" } }, options);
  await expect(pull).rejects.toThrow("Pulling");
  await left;
});

it(`answers with no handshake, in the forms of ${REVISION}`, async () => {
  const ask = rawClient();
  expect((await ask("server/discover", { _meta: envelope("2099-01-01") })).error).toMatchObject({
    code: -32022,
    data: { supported: [REVISION] },
  });
  const cacheable = { resultType: "complete", ttlMs: expect.any(Number), cacheScope: expect.any(String) };
  expect((await ask("server/discover", { _meta: envelope(REVISION) })).result).toMatchObject({
    ...cacheable,
    supportedVersions: [REVISION],
    capabilities: { tools: {} },
    instructions: expect.stringContaining("microVM"),
    _meta: { "io.modelcontextprotocol/serverInfo": { name: "forkd" } },
  });
  expect((await ask("tools/list", { _meta: envelope(REVISION) })).result).toMatchObject(cacheable);
});

it.each(["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])("speaks %s", async (protocolVersion) => {
  const ask = rawClient();
  const clientInfo = { name: "test", version: "1" };
  const { result } = await ask("initialize", { protocolVersion, capabilities: {}, clientInfo });
  expect(result.protocolVersion).toBe(protocolVersion);
  expect((await ask("tools/list", {})).result.tools.map(({ name }) => name)).toContain("eval_code");
});
