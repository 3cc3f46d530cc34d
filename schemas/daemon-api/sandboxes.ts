import { z } from "zod";
import { MAX_SPAWN } from "../daemon-defaults.js";
import { FETCH_MODES } from "../fetch-mode.js";
import { LIMIT_RANGES } from "../limit-ranges.js";
import { networkSchema, publishedPortSchema } from "../network.js";
import { volumeSchema, volumesSchema } from "../volume.js";
import { envSchema } from "./common.js";
import { previewSettingsSchema } from "./previews.js";
import { processInfoSchema } from "./processes.js";

const MAX_LABELS_LENGTH = 64 << 10;
const count = z.int().min(1).max(MAX_SPAWN).optional().describe("How many to start. By default one");
const ttl = z.number().positive();
const within = (kind: z.ZodNumber, [min, max]: readonly [number, number]) =>
  kind.min(min).max(max).optional();
const isSmall = (value: object): boolean => JSON.stringify(value).length <= MAX_LABELS_LENGTH;
const tooLarge = `more than ${MAX_LABELS_LENGTH} characters`;

/** What a sandbox keeps when it is paused, and hands on to its forks. */
export const sandboxSettingsSchema = z.object({
  memory_limit_mib: within(z.int(), LIMIT_RANGES.memoryMib).describe(
    "The most memory that it may take on the host",
  ),
  cpu_limit: within(z.number(), LIMIT_RANGES.cpus).describe("The most CPU time that it may take, in cores"),
  pids_limit: within(z.int(), LIMIT_RANGES.pids).describe("The most processes in its guest"),
  disk_limit_mib: within(z.int(), LIMIT_RANGES.diskMib).describe("The most that it may write to its disk"),
  network: networkSchema.optional(),
  previews: previewSettingsSchema.optional(),
  volumes: volumesSchema.optional().describe("Each has to lie in a --volume-root of the daemon"),
  env: envSchema.refine(isSmall, tooLarge).optional().describe("For every command, and the warm interpreter"),
  metadata: z
    .record(z.string(), z.string())
    .refine(isSmall, tooLarge)
    .optional()
    .describe("Labels of your own"),
  ttl_secs: ttl
    .optional()
    .describe("Its lifetime. Without one, it ends once it has been idle for the daemon's --idle-timeout"),
  on_timeout: z
    .enum(["kill", "pause"])
    .optional()
    .describe("What happens when its lifetime ends. By default it is killed"),
});

const rebootSchema = z.object({
  reboot: z.boolean().optional().describe("Boots the disk of a branch that cannot resume on this host"),
});

const sourceSchema = rebootSchema.extend({
  snapshot_tag: z.string().max(1024).describe("A tag or a hub reference"),
  pull: z
    .enum(["missing", "always", "never"])
    .optional()
    .describe("When the hub is asked for the snapshot. By default if it is missing"),
  fetch: z
    .enum(FETCH_MODES)
    .optional()
    .describe("How a missing snapshot is fetched. By default as `serve --fetch` says, or else `whole`"),
});

export const workspaceNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9_-]{1,64}$/, "use 1 to 64 letters, digits, - and _");

export const spawnRequestSchema = z.object({
  ...sourceSchema.shape,
  n: count,
  name: workspaceNameSchema
    .refine((name) => !name.startsWith("sb-"), "only an id starts with sb-")
    .optional()
    .describe("Serves in place of its id. No other sandbox or workspace may have it"),
  ...sandboxSettingsSchema.shape,
});
export const forkRequestSchema = z.object({ n: count, ttl_secs: ttl.optional() });
export const lifetimeRequestSchema = z.object({ ttl_secs: ttl.describe("From now") });
export const resumeRequestSchema = rebootSchema.extend({ ttl_secs: ttl.optional() });

const ownerSchema = z
  .string()
  .optional()
  .describe("The hub account that owns it. Absent if it was made with the daemon's own token");

export const sandboxInfoSchema = z.object({
  id: z.string(),
  name: z.string().nullable(),
  owner: ownerSchema,
  snapshot_tag: z.string().describe("What it was forked from"),
  status: z.enum(["running", "paused"]),
  node: z.string().optional().describe("In a fleet, the id of the node that runs it"),
  created_at_unix: z.int(),
  expires_at_unix: z.int(),
  pid: z
    .int()
    .nullable()
    .describe("The process id of its monitor; null while paused, and in the emulated host"),
  vcpus: z.int(),
  memory_mib: z.int(),
  disk_mib: z.int(),
  memory_limit_mib: z.int().nullable(),
  rebooted: z.boolean().describe("Whether its snapshot could not resume here, and was booted again"),
  has_branched: z.boolean(),
  branch_count: z.int(),
  ports: z.array(publishedPortSchema),
  volumes: z.array(volumeSchema),
  metadata: z.record(z.string(), z.string()),
  workspace: z.string().nullable(),
  netns: z.null().describe("Only for clients of forkd 0.5"),
  guest_addr: z.string().describe("Empty: the agent has no network address"),
  last_branch_memory_path: z.null().describe("Only for clients of forkd 0.5"),
});

const endingSchema = z.object({
  at_unix: z.int(),
  reason: z.string(),
  code: z.string().describe("FORKD_NO_SUCH_SANDBOX, unless its guest failed"),
  hint: z.string().optional().describe("After a crash, the end of its console"),
});

export const endedSandboxSchema = sandboxInfoSchema
  .pick({ id: true, name: true, owner: true, snapshot_tag: true, created_at_unix: true, metadata: true })
  .extend({ ending: endingSchema });

const eventSchema = z.object({ at_unix: z.int(), message: z.string() });

export const sandboxLogsSchema = sandboxInfoSchema.pick({ id: true, name: true }).extend({
  events: z.array(eventSchema).describe("The latest, oldest first"),
  ending: endingSchema.nullable(),
  processes: z.array(
    processInfoSchema
      .pick({ pid: true, args: true, label: true, exit_code: true })
      .extend({ output: z.string().describe("The end of stdout and stderr together") }),
  ),
  console: z.string().describe("What its kernel has printed since it last started or resumed"),
});

export const sandboxStatsSchema = sandboxInfoSchema
  .pick({ id: true, name: true, vcpus: true, memory_mib: true })
  .extend({
    cpu_secs: z.number().describe("Since it last started or resumed"),
    private_bytes: z.int().describe("Memory that it has written"),
    shared_bytes: z.int().describe("The snapshot's pages that it has mapped, which its siblings share"),
    processes: z.int().describe("Those that were started through the daemon, and run"),
  });

export const pongSchema = z.object({
  pong: z.literal(true),
  pid: z.int().describe("The agent's"),
  agent_lang: z.string(),
  warmup_ready: z.boolean(),
  latency_ms: z.number(),
});

export const workspaceRequestSchema = z.object({
  name: workspaceNameSchema,
  ...sourceSchema.shape,
  ...sandboxSettingsSchema.omit({ on_timeout: true }).shape,
});

export const workspaceInfoSchema = z.object({
  id: z.string(),
  name: z.string(),
  owner: ownerSchema,
  source_snapshot_tag: z.string(),
  status: z
    .enum(["running", "suspended", "stale"])
    .describe("A stale one lost its sandbox, and resumes from its last stored state"),
  created_at_unix: z.int(),
  last_active_unix: z.int(),
  current_state_tag: z.string().optional().describe("The snapshot that holds its last stored state"),
  live_sandbox_id: z.string().optional().describe("New at each resume"),
});

export type SandboxSettings = z.infer<typeof sandboxSettingsSchema>;
export type SpawnRequest = z.infer<typeof spawnRequestSchema>;
export type ForkRequest = z.infer<typeof forkRequestSchema>;
export type ResumeRequest = z.infer<typeof resumeRequestSchema>;
export type SandboxInfo = z.infer<typeof sandboxInfoSchema>;
export type EndedSandbox = z.infer<typeof endedSandboxSchema>;
export type SandboxEvent = z.infer<typeof eventSchema>;
export type SandboxLogs = z.infer<typeof sandboxLogsSchema>;
export type SandboxStats = z.infer<typeof sandboxStatsSchema>;
export type Pong = z.infer<typeof pongSchema>;
export type WorkspaceRequest = z.infer<typeof workspaceRequestSchema>;
export type WorkspaceInfo = z.infer<typeof workspaceInfoSchema>;
