import { z } from "zod";
import { MAX_LINKS } from "../manifest.js";
import { platformSchema } from "../platform.js";
import { indexSummarySchema } from "../platform-index.js";
import { recipeSchema } from "../recipe.js";
import { apiCount, apiDigest, apiLine, apiTime } from "./common.js";

const pageCountsSchema = z.object({ inherit: apiCount, zero: apiCount, copy: apiCount, data: apiCount });

/** Where a link is held. Only repositories that the caller may read are ever named. */
const holderSchema = z
  .object({
    repository: z.string(),
    tag: z.string().nullable(),
    digest: apiDigest,
    platform: z
      .string()
      .optional()
      .describe("Where the tag names a platform index: which of its snapshots this is"),
  })
  .meta({ id: "Holder" });

const linkSummarySchema = z
  .object({
    id: apiDigest,
    parent: apiDigest.nullable(),
    depth: apiCount,
    recipe: recipeSchema,
    files: z.array(z.object({ name: z.string(), size: apiCount, pages: pageCountsSchema })),
    own_bytes: apiCount.describe("Stored for this link alone"),
    shared_bytes: apiCount.describe("Stored for its ancestors, and shared with all that derives from them"),
    tags: z.array(holderSchema).describe("Up to 20 tags whose snapshot ends at this link"),
    origin: holderSchema
      .extend({ moved: z.boolean().describe("Whether the tag has since moved, or was deleted") })
      .nullish()
      .describe("The tag that it is known by: one by the same owner, or else the first that it was given"),
  })
  .meta({ id: "Link" });

export const snapshotInfoSchema = z.object({
  repository: z.string(),
  digest: apiDigest,
  tags: z
    .array(z.string())
    .describe("Up to 100 tags of this repository that name it, or an index that lists it"),
  index: indexSummarySchema.optional().describe("The platform index that it was chosen from"),
  platform: platformSchema.nullable().describe("Null if it is not bootable"),
  bytes: apiCount.describe("What a pull into an empty store downloads"),
  start_bytes: apiCount
    .nullish()
    .describe("What a lazy fork fetches before its guests start. Null without a working set"),
  damaged: z.boolean().describe("Whether a blob is known to be lost; pushing again repairs it"),
  pushed_at: apiTime,
  pushed_by: z.string(),
  links: z
    .array(
      linkSummarySchema.extend({
        remaining_bytes: apiCount.describe("What a pull downloads into a store that holds this link"),
      }),
    )
    .describe("Root first"),
});

export const linkDetailSchema = z.object({
  link: linkSummarySchema,
  ancestors: z.array(linkSummarySchema).describe("Root first"),
  snapshots: z.array(holderSchema).describe("Up to 20 snapshots whose chain holds this link"),
});

export const pageMapQuerySchema = z.object({ cells: z.coerce.number().int().min(1).max(4096).default(512) });

export const snapshotQuerySchema = z.object({
  platform: z
    .string()
    .max(64)
    .optional()
    .meta({ description: "amd or intel. Chooses among the snapshots of a platform index" }),
});

export const packQuerySchema = snapshotQuerySchema.extend({
  since: apiDigest.optional().meta({ description: "A link id. That link and its ancestors are left out" }),
});

export const pageMapSchema = z.object({
  files: z.array(
    z.object({
      name: z.string(),
      size: apiCount,
      pages_per_cell: apiCount,
      cells: z.array(pageCountsSchema).describe("The file from start to end, in equal stretches"),
    }),
  ),
});

const lineageNodeSchema = linkSummarySchema
  .pick({ id: true, parent: true, own_bytes: true, tags: true, origin: true })
  .extend({ summary: z.string().describe("The recipe, cut to one line") })
  .meta({ id: "LineageNode" });

export const lineageQuerySchema = z.object({
  near: apiLine(255).optional().describe("The repository in view, whose owner's tags come first"),
});

export const lineageSchema = z.object({
  ancestors: z.array(lineageNodeSchema).describe("Root first"),
  link: lineageNodeSchema,
  descendants: z.array(lineageNodeSchema).describe("A tree, flattened: each comes after its parent"),
  truncated: z.boolean().describe("Whether more descendants exist; ask again from one further down"),
});

export const exposureQuerySchema = z.strictObject({ links: z.array(apiDigest).max(MAX_LINKS) });

export const exposureSchema = z.object({
  links: z.array(
    z.object({
      id: apiDigest,
      public: z.boolean().describe("Whether a public repository holds it already"),
      private_repositories: z.array(z.string()).describe("Up to 20 that hold it and the caller may read"),
    }),
  ),
});

export type PageCounts = z.infer<typeof pageCountsSchema>;
export type Holder = z.infer<typeof holderSchema>;
export type LinkSummary = z.infer<typeof linkSummarySchema>;
export type SnapshotInfo = z.infer<typeof snapshotInfoSchema>;
export type LinkDetail = z.infer<typeof linkDetailSchema>;
export type PageMapQuery = z.input<typeof pageMapQuerySchema>;
export type SnapshotQuery = z.input<typeof snapshotQuerySchema>;
export type PackQuery = z.input<typeof packQuerySchema>;
export type PageMap = z.infer<typeof pageMapSchema>;
export type LineageNode = z.infer<typeof lineageNodeSchema>;
export type LineageQuery = z.input<typeof lineageQuerySchema>;
export type Lineage = z.infer<typeof lineageSchema>;
export type ExposureQuery = z.input<typeof exposureQuerySchema>;
export type Exposure = z.infer<typeof exposureSchema>;
