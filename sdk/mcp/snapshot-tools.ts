import type { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Controller } from "../typescript/index.js";
import { ADDS, addTool, READS, sandboxId } from "./tool.js";

export type SearchHub = (query: string, limit: number, signal: AbortSignal) => Promise<unknown>;

export function addSnapshotTools(server: McpServer, controller: Controller, searchHub: SearchHub): void {
  addTool(server, "list_snapshots", {
    description: "Lists the snapshots that are here already. Any that is bootable can be spawned.",
    input: {},
    annotations: READS,
    run: (_, call) => controller.listSnapshots(call),
  });

  addTool(server, "search_hub", {
    description:
      "Finds snapshots on the hub. Give a result's name to spawn_sandboxes or pull_snapshot; add `:` and the name of its `latest` for that version.",
    input: {
      query: z
        .string()
        .default("")
        .describe("Words of a name, description or recipe, or a package, such as pandas"),
      limit: z.int().min(1).max(50).default(10),
    },
    annotations: READS,
    run: ({ query, limit }, { signal }) => searchHub(query, limit, signal),
  });

  addTool(server, "pull_snapshot", {
    description:
      "Fetches a snapshot from a hub, or its newest version, and makes it ready to spawn. Only missing parts are downloaded. spawn_sandboxes fetches a missing snapshot by itself.",
    input: {
      reference: z.string().describe("[host/]owner/name[:version]"),
      tag: z.string().nullish().describe("A local name for it"),
    },
    annotations: ADDS,
    run: ({ reference, tag }, call) => controller.pull(reference, { ...call, tag, restore: true }),
  });

  addTool(server, "create_snapshot", {
    description:
      "Boots a root file system on the daemon's host, and stores the machine as a snapshot. It is slow. To add packages or files to an existing snapshot, spawn it, change it and use branch_sandbox.",
    input: {
      tag: z.string(),
      rootfs: z.string().describe("The path of a folder, tar or ext4 file"),
      kernel: z.string().nullish().describe("Not needed: guests boot the daemon's own kernel"),
    },
    annotations: ADDS,
    run: (request, call) => controller.createSnapshot(request, call),
  });

  addTool(server, "branch_sandbox", {
    description:
      "Saves a running sandbox (memory, files, processes) as a named snapshot, while it keeps running. Branch to keep a state: after a slow set-up, or as a checkpoint to spawn from later, even after the sandbox is killed. For copies to use right now, fork_sandbox leaves no tag behind.",
    input: {
      sandbox_id: sandboxId,
      tag: z.string().nullish().describe("By default one is made up"),
      mode: z
        .enum(["full", "diff", "live"])
        .nullish()
        .describe("Not needed: every mode stores only what changed"),
      wait: z
        .boolean()
        .nullish()
        .describe("With false, and the mode live, answers before the snapshot is ready"),
    },
    annotations: ADDS,
    run: ({ sandbox_id, ...options }, call) => controller.branchSandbox(sandbox_id, { ...options, ...call }),
  });
}
