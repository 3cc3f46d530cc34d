import { z } from "zod";
import { packageSchema } from "../disk.js";
import { KEEP_ALL } from "../hub-defaults.js";
import { platformSummarySchema } from "../platform-index.js";
import { accessSchema } from "./accounts.js";
import { apiCount, apiDigest, apiLine, apiTime, nextCursor, pageQuerySchema } from "./common.js";

export const MAX_DESCRIPTION_LENGTH = 500;
export const MAX_README_LENGTH = 100_000;

/** Sent as `public` with a manifest, it makes the repository public in the write that stores the manifest. */
export const VISIBILITY_HEADER = "forkd-visibility";

const visibilitySchema = z.enum(["private", "public"]);

const manifestKindSchema = z.enum(["snapshot", "encrypted", "image", "index", "artifact"]);

export const tagSchema = z
  .object({
    name: z.string(),
    digest: apiDigest,
    kind: manifestKindSchema,
    bytes: apiCount.describe("What a pull into an empty store downloads"),
    link: apiDigest.nullable().describe("A snapshot's last link"),
    arch: z.string().nullable(),
    guest: z.string().nullable(),
    platforms: z
      .array(platformSummarySchema)
      .optional()
      .describe(
        "Only for a platform index. Then link, arch and guest are its first snapshot's, and bytes its largest's",
      ),
    immutable: z.boolean(),
    updated_at: apiTime,
  })
  .meta({ id: "Tag" });

const repositorySummarySchema = z
  .object({
    name: z.string(),
    owner: z.string(),
    visibility: visibilitySchema,
    description: z.string(),
    pulls: apiCount.describe(
      "Downloads of a manifest or a pack. Signatures, platform indexes and web pages do not count",
    ),
    updated_at: apiTime,
    latest: tagSchema.nullable().describe("The tag `latest`, or else the newest"),
  })
  .meta({ id: "RepositorySummary" });

export const repositorySchema = repositorySummarySchema.extend({
  readme: z.string().describe("Markdown, as its author wrote it"),
  immutable_tags: z.boolean(),
  keep_last: z
    .int()
    .nullable()
    .describe(
      "`forkd hub gc` removes all but this many of the newest tags. Null leaves that to its own flags",
    ),
  unscanned_snapshots: z.int().describe("Snapshots that no publisher said had passed the secret scan"),
  created_at: apiTime,
  access: accessSchema.describe("What the caller may do here"),
});

export const repositoryChangeSchema = z.strictObject({
  visibility: visibilitySchema.optional(),
  description: apiLine(MAX_DESCRIPTION_LENGTH).optional(),
  readme: z
    .string()
    .max(MAX_README_LENGTH)
    .refine((text) => !text.includes("\0"), "must be text, without NUL characters")
    .optional(),
  immutable_tags: z
    .boolean()
    .optional()
    .describe("Lets no tag move or be deleted, except those of signatures"),
  keep_last: z
    .int()
    .min(1)
    .max(KEEP_ALL)
    .nullable()
    .optional()
    .describe("`forkd hub gc` removes all but this many of the newest tags"),
});

export const searchQuerySchema = pageQuerySchema.extend({
  q: apiLine(200)
    .default("")
    .describe("Each word must be in the name, description or a recipe, or name a package"),
  package: apiLine(200)
    .optional()
    .describe("A Debian, Python or npm package on the disk: NAME, or NAME=VERSION"),
  owner: apiLine(255).toLowerCase().optional(),
  arch: apiLine(32).optional().describe("Of the repository's latest tag"),
  guest: apiLine(32).optional().describe("Of the repository's latest tag"),
  sort: z.enum(["pulls", "updated", "name"]).default("pulls"),
});

export const searchPageSchema = z.object({
  repositories: z.array(
    repositorySummarySchema.extend({
      packages: z
        .array(packageSchema.extend({ tag: z.string() }))
        .optional()
        .describe("Up to 5 that matched, each with a tag that has it"),
    }),
  ),
  next_cursor: nextCursor,
});

export const tagQuerySchema = pageQuerySchema.extend({
  sort: z.enum(["updated", "name"]).default("updated"),
});
export const tagPageSchema = z.object({ tags: z.array(tagSchema), next_cursor: nextCursor });
export const tagChangeSchema = z.strictObject({ immutable: z.boolean() });

export const tagHistorySchema = z.object({
  history: z.array(
    z.object({
      digest: apiDigest.nullable().describe("Null where the tag was deleted"),
      available: z.boolean().describe("Whether that manifest can still be pulled by its digest"),
      actor: z.string(),
      time: apiTime,
    }),
  ),
  next_cursor: nextCursor,
});

export type Visibility = z.infer<typeof visibilitySchema>;
export type ManifestKind = z.infer<typeof manifestKindSchema>;
export type Tag = z.infer<typeof tagSchema>;
export type RepositorySummary = z.infer<typeof repositorySummarySchema>;
export type Repository = z.infer<typeof repositorySchema>;
export type RepositoryChange = z.input<typeof repositoryChangeSchema>;
export type SearchQuery = z.input<typeof searchQuerySchema>;
export type SearchPage = z.infer<typeof searchPageSchema>;
export type TagQuery = z.input<typeof tagQuerySchema>;
export type TagPage = z.infer<typeof tagPageSchema>;
export type TagChange = z.input<typeof tagChangeSchema>;
export type TagHistory = z.infer<typeof tagHistorySchema>;
