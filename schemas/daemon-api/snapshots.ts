import { z } from "zod";
import { PACK_FORMATS } from "../pack.js";
import { MAX_MEMORY_MIB, MAX_VCPUS } from "../platform.js";
import { indexSummarySchema } from "../platform-index.js";

const name = z.string().max(1024);
/** A presigned URL is long. */
const reference = z.string().max(8192);
const platform = z
  .string()
  .max(64)
  .optional()
  .describe("amd or intel. By default the snapshot for this host");
const flag = z.boolean().optional();

export const branchRequestSchema = z.object({
  tag: name.optional().describe("The new snapshot's name. By default one is made up"),
  mode: z
    .enum(["full", "diff", "live"])
    .optional()
    .describe("Every mode stores a link while the source runs"),
  wait: flag.describe("With false, and the mode live, the answer is 202 as soon as the source runs again"),
  replace: flag.describe("Lets the tag move from another snapshot"),
  parent_tag: name.optional(),
  diff: flag.describe("Only for clients of forkd 0.5"),
  live: flag.describe("Only for clients of forkd 0.5"),
  measure_diff: flag.describe("Only for clients of forkd 0.5"),
});

export const branchFactsSchema = z
  .object({
    branched_from: z.string(),
    parent_tag: z.string(),
    pause_ms: z.int().describe("Rounded up"),
    pause_us: z.int(),
    diff_ms: z.int().describe("From the pause until the tag was durable"),
    diff_physical_bytes: z.int().describe("The new link, as stored"),
    diff_logical_bytes: z.int().describe("The pages that had changed"),
  })
  .partial();

export const snapshotInfoSchema = z.object({
  tag: z.string(),
  dir: z.string().describe("The store's folder"),
  digest: z.string().optional(),
  created_at_unix: z.int(),
  status: z.enum(["writing", "ready", "failed"]),
  bootable: z.boolean().describe("Whether it can be forked. Imported files cannot"),
  warning: z.string().optional().describe("What went wrong, such as a file that is missing"),
  ...branchFactsSchema.shape,
});

/** All that `forkd snapshot-info --json` prints. */
export const snapshotDetailSchema = z.object({
  ...snapshotInfoSchema.pick({ tag: true, dir: true, digest: true, created_at_unix: true }).shape,
  memory_logical_bytes: z.int().describe("The size of memory.bin"),
  memory_physical_bytes: z.int().describe("The last link's memory, compressed"),
  vmstate_bytes: z.int(),
  parent_tag: z.string().optional().describe("The nearest tagged ancestor"),
  parent_content_hash: z.string().optional().describe("That ancestor's link id"),
  chain_depth: z.int(),
  dependents: z.array(z.string()).describe("The tags whose nearest tagged ancestor this is"),
  ancestors: z.array(z.string()).describe("Tagged ancestors, root first"),
});

export const bootRequestSchema = z.object({
  tag: name,
  rootfs: z.string().max(4096).describe("A folder, tar or ext4 file on the daemon's host"),
  kernel: z.string().max(4096).optional().describe("Has to exist. Guests boot the daemon's own kernel"),
  boot_wait_secs: z.number().min(0).max(60).optional(),
  memory_mib: z.int().min(1).max(MAX_MEMORY_MIB).optional(),
  vcpus: z.int().min(1).max(MAX_VCPUS).optional(),
});

export const describeQuerySchema = z.object({
  ask_hub: z.enum(["missing", "always"]).optional().describe("When a reference's hub describes it"),
  platform,
});

/** What a hub tells of a snapshot. */
export const remoteDetailSchema = z.object({
  ...snapshotDetailSchema.pick({ tag: true, digest: true, chain_depth: true }).shape,
  remote: z.literal(true),
  download_bytes: z.int().describe("What a pull would download"),
});

export const compactRequestSchema = z.object({
  to: name.describe("The result's tag"),
  onto: name.optional().describe("An ancestor that stays shared"),
  replace: flag.describe("Lets the tag move from another snapshot"),
});

export const pullRequestSchema = z.object({
  reference: reference.describe("`[host/]owner/name[:version]`, or a pack's URL"),
  tag: name.optional().describe("A local name for it"),
  replace: flag.describe("Lets the tag move from another snapshot"),
  restore: flag.describe("Also makes it ready to fork"),
  platform,
  without_sidecar: flag.describe("Takes a forkd 0.5 pack without the disk that belongs beside it"),
});

export const pushRequestSchema = z.object({
  reference: reference.describe("Or a URL that takes a PUT of a pack"),
  tag: name.optional().describe("By default the reference's last name, or what was pulled as it"),
  add_platform: flag.describe("Keeps the reference's snapshots for other kinds of CPU"),
  public: flag.describe("Lets anyone pull the repository"),
  description: z.string().optional().describe("One line about the repository"),
  confirm_exposure: flag.describe("Lets a public push publish links of private repositories"),
  allow_secrets: z.array(name).optional().describe("Fingerprints of the secret scan's findings to accept"),
  recipients: z.array(z.string()).optional().describe("Encrypts it to these age recipients"),
  format: z.enum(PACK_FORMATS).optional().describe("Of a pack"),
  base_image: z.string().optional().describe("For a pack: the image that it was made from"),
});

export const transferResultSchema = z.object({
  tag: z.string(),
  reference: z.string(),
  digest: z.string(),
  index: indexSummarySchema.optional().describe("Where the reference names a platform index"),
  platform: z.string().optional().describe("Of what was pulled: AMD or Intel"),
  signed_by: z.string().optional().describe("The trusted key that signed what was pulled"),
  visibility: z.enum(["public", "private"]).optional().describe("Of the hub's repository, after a push"),
  pack: flag.describe("It was pushed to a URL, as a pack"),
  transferred_bytes: z.int(),
  reused_bytes: z.int().describe("What the receiver had already"),
});

export type BranchRequest = z.infer<typeof branchRequestSchema>;
export type BranchFacts = z.infer<typeof branchFactsSchema>;
export type SnapshotInfo = z.infer<typeof snapshotInfoSchema>;
export type BootRequest = z.infer<typeof bootRequestSchema>;
export type DescribeQuery = z.infer<typeof describeQuerySchema>;
export type SnapshotDescription = z.infer<typeof snapshotDetailSchema | typeof remoteDetailSchema>;
export type CompactRequest = z.infer<typeof compactRequestSchema>;
export type PullRequest = z.infer<typeof pullRequestSchema>;
export type PushRequest = z.infer<typeof pushRequestSchema>;
export type TransferResult = z.infer<typeof transferResultSchema>;
