import { z } from "zod";

const size = z.int();

export const inventorySchema = z.object({
  tags: z
    .array(
      z.object({
        tag: z.string(),
        digest: z.string().optional().describe("Absent if the tag's own file is damaged"),
        created_at_unix: z.int(),
        status: z.enum(["ready", "failed"]),
        warning: z.string().optional(),
        bootable: z.boolean(),
        chain_depth: z.int(),
        links: z.array(z.string()).describe("Their ids, root first"),
        blobs: z.array(z.object({ digest: z.string(), size })),
        files: z.array(z.object({ name: z.string(), size })),
        cached_bytes: size.describe("Of its links' restored files"),
        rebuilt_bases: z
          .array(z.string())
          .optional()
          .describe("The tags that it was made from, and that now name other snapshots"),
      }),
    )
    .describe("Newest first"),
  cached_bytes: size.describe("Of all restored files"),
  partial_bytes: size.describe("Of unfinished downloads"),
});

export const removeRequestSchema = z.object({
  tags: z.array(z.string().max(1024)).max(100_000).describe("Tags, references, or patterns with * and ?"),
  cascade: z.boolean().optional().describe("Also removes the tags of all snapshots made from these"),
  force: z.boolean().optional().describe("Also removes the state of another daemon's sandbox"),
});

export const removeResultSchema = z.object({
  removed: z.array(z.string()),
  failed: z.array(
    z.object({ tag: z.string(), code: z.string(), message: z.string(), hint: z.string().optional() }),
  ),
  freed_bytes: size,
  warning: z.string().optional(),
});

export type Inventory = z.infer<typeof inventorySchema>;
export type RemoveRequest = z.infer<typeof removeRequestSchema>;
export type RemoveResult = z.infer<typeof removeResultSchema>;
