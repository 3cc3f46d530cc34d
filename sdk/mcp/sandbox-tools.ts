import type { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Controller } from "../typescript/index.js";
import { cutOutput } from "./answers.js";
import { ADDS, addTool, READS, sandboxId } from "./tool.js";

const count = z.int().min(1).default(1).describe("How many");
const timeout = z.number().min(0).default(30).describe("0 for none");

export function addSandboxTools(server: McpServer, controller: Controller): void {
  addTool(server, "spawn_sandboxes", {
    description:
      "Starts fresh, isolated Linux sandboxes from a snapshot, which is fetched if it is missing. Spawn for a clean start; to copy a sandbox that you have worked in, use fork_sandbox. Kill them when you are done.",
    input: {
      snapshot_tag: z.string().describe("A tag from list_snapshots, or a name from search_hub"),
      n: count,
      memory_limit_mib: z
        .int()
        .nullish()
        .describe("By default a sandbox may use all of its snapshot's memory"),
    },
    annotations: ADDS,
    run: ({ snapshot_tag, n, memory_limit_mib }, call) =>
      controller.spawnSandboxes({ ...call, snapshotTag: snapshot_tag, n, memoryLimitMib: memory_limit_mib }),
  });

  addTool(server, "fork_sandbox", {
    description:
      "Makes independent copies of a running sandbox as it is now: variables, files and processes. Fork to try several approaches at once, or to try a risky step on a copy; keep the copy that worked and kill the rest. Nothing is saved: to keep a state for later, use branch_sandbox.",
    input: { sandbox_id: sandboxId, n: count },
    annotations: ADDS,
    run: ({ sandbox_id, n }, call) => controller.forkSandbox(sandbox_id, n, call),
  });

  addTool(server, "list_sandboxes", {
    description: "Lists the sandboxes that are running or paused.",
    input: {},
    annotations: READS,
    run: (_, call) => controller.listSandboxes(call),
  });

  addTool(server, "get_sandbox", {
    description:
      "Describes one sandbox: its snapshot, size and time of expiry. If it has ended, the error says why.",
    input: { sandbox_id: sandboxId },
    annotations: READS,
    run: ({ sandbox_id }, call) => controller.getSandbox(sandbox_id, call),
  });

  addTool(server, "ping_sandbox", {
    description: "Checks that a sandbox answers. There is no need to ping a new one.",
    input: { sandbox_id: sandboxId },
    annotations: READS,
    run: ({ sandbox_id }, call) => controller.pingSandbox(sandbox_id, call),
  });

  addTool(server, "preview_port", {
    description:
      "Gives an address at which the user's browser opens a web server in a sandbox. Start the server first, in the background. Whoever has the address can reach that one port.",
    input: {
      sandbox_id: sandboxId,
      port: z.int().min(1).max(65_535),
      ttl_secs: z.int().min(1).nullish().describe("By default it lasts as long as the sandbox"),
    },
    annotations: ADDS,
    async run({ sandbox_id, port, ttl_secs }, { signal }) {
      const { url, expires_at_unix } = await controller.previewSandbox(sandbox_id, port, {
        ttlSecs: ttl_secs,
        signal,
      });
      return { url, expires_at_unix };
    },
  });

  addTool(server, "kill_sandbox", {
    description: "Ends a sandbox. Its memory and files are lost; its forks and branches are not affected.",
    input: { sandbox_id: sandboxId },
    async run({ sandbox_id }, call) {
      await controller.killSandbox(sandbox_id, call);
      return { id: sandbox_id, killed: true };
    },
  });

  addTool(server, "exec_command", {
    description:
      'Runs a program in a sandbox, and gives its output and exit code. There is no shell: for pipes, globs or variables use ["sh", "-c", "…"]. At the time limit it is killed with all that it started. Long output is cut in the middle.',
    input: {
      sandbox_id: sandboxId,
      args: z.array(z.string()).describe("The program and its arguments"),
      timeout_secs: timeout,
      cwd: z.string().nullish(),
      env: z.record(z.string(), z.string()).nullish(),
      stdin: z.string().nullish(),
    },
    run: async ({ sandbox_id, args, timeout_secs, ...options }, { signal }) =>
      cutOutput(
        await controller.execCommand(sandbox_id, args, { ...options, timeoutSecs: timeout_secs, signal }),
      ),
  });

  addTool(server, "eval_code", {
    description:
      "Runs code in a sandbox's warm interpreter, which is Python unless its snapshot chose Node.js. Imports and variables last between calls and pass to forks, so it is much quicker than starting python3. `result` is the repr of a final expression; an exception comes as `error` and `traceback`.",
    input: {
      sandbox_id: sandboxId,
      code: z.string(),
      timeout_secs: timeout,
      language: z.enum(["python", "node"]).nullish(),
    },
    run: async ({ sandbox_id, code, timeout_secs, language }, { signal }) =>
      cutOutput(await controller.evalCode(sandbox_id, code, { language, timeoutSecs: timeout_secs, signal })),
  });
}
