import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Command, Option } from "commander";
import type { SearchHub } from "../../sdk/mcp/snapshot-tools.js";
import { connect } from "../daemon/connect.js";
import { hubOption } from "../options/common.js";
import { stopSignal } from "../options/serving.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

/** Nobody presses Ctrl-C for a model. */
const TIMEOUT_MS = 60_000;

interface Flags {
  daemonUrl?: string;
  daemonToken?: string;
  hub?: string;
}

export function define(command: Command): void {
  command
    .description("serve sandboxes to an MCP client, over stdin and stdout")
    .addOption(
      new Option("--daemon-url <url>", "use this daemon (default: one of its own, which ends with it)").env(
        "FORKD_URL",
      ),
    )
    .addOption(new Option("--daemon-token <token>", "that daemon's token").env("FORKD_TOKEN"))
    .addOption(hubOption())
    .action((flags: Flags) => run(flags, command.parent?.version() ?? ""));
  addNotes(
    command,
    "Put this command in the client's configuration. With a daemon of its own, sandboxes end when the client leaves. With --daemon-url they last, and the model can use and kill every sandbox there.",
  );
  addVariables(command, "store", "hub", "pull", "guests");
  addExamples(command, "forkd mcp", "forkd mcp --daemon-url http://127.0.0.1:8889");
}

async function run({ daemonUrl, daemonToken, hub }: Flags, version: string): Promise<void> {
  const { serveMcp } = await import("../../sdk/mcp/server.js");
  const searchHub: SearchHub = async (q, limit, signal) => {
    const { search } = await import("../../store/transfer/search.js");
    const { repositories, hasMore } = await search({ q, limit, sort: "pulls" }, { hub, signal });
    return { repositories, has_more: hasMore };
  };
  const serve = async (daemonUrl: string, daemonToken: string | undefined): Promise<void> => {
    const controller = await connect({ daemonUrl, daemonToken }, TIMEOUT_MS);
    await serveMcp({ controller, searchHub, version, stopped: stopSignal() });
  };
  await (daemonUrl ? serve(daemonUrl, daemonToken) : withOwnDaemon(hub, serve));
}

/** It shares the store with any other daemon, but not the state, and only this process knows its token. */
async function withOwnDaemon(
  hub: string | undefined,
  work: (url: string, token: string) => Promise<void>,
): Promise<void> {
  const { startDaemon } = await import("../../daemon/start-daemon.js");
  const folder = await mkdtemp(join(tmpdir(), "forkd-mcp-"));
  const bearerToken = randomBytes(32).toString("hex");
  const files = { state: join(folder, "state.json"), auditLog: join(folder, "audit.log") };
  try {
    const daemon = await startDaemon({ ...files, bind: "127.0.0.1:0", bearerToken, hub, logLevel: "warn" });
    await work(daemon.url, bearerToken).finally(() => daemon.stop({ drainMs: 0 }));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
