import { z } from "zod";

// What is said about the files on a snapshot's disk, by the command line and by a hub. See docs/guides/store.md.

const count = z.int().nonnegative();
const NAME = "A byte that is not printable UTF-8 is written \\xNN, and a backslash is doubled";

export const fileFactsSchema = z
  .object({
    type: z.enum(["file", "directory", "symlink", "character", "block", "fifo", "socket", "unknown"]),
    mode: count.describe("The permission bits, with setuid, setgid and sticky"),
    uid: count,
    gid: count,
    size: count,
    mtime: z.int().describe("Seconds since 1970"),
    target: z.string().optional().describe("Of a symbolic link"),
    device: z.string().optional().describe("MAJOR:MINOR"),
  })
  .meta({ id: "FileFacts" });

export const diskEntrySchema = fileFactsSchema
  .extend({ path: z.string().describe(NAME) })
  .meta({ id: "DiskEntry" });

export const fileChangeSchema = z
  .object({
    path: z.string().describe(NAME),
    change: z.enum(["added", "removed", "modified"]),
    before: fileFactsSchema.nullable(),
    after: fileFactsSchema.nullable(),
    contents: z
      .object({ entries: count, bytes: count })
      .optional()
      .describe("What an added or removed directory holds, where that is not listed"),
  })
  .meta({ id: "FileChange" });

export const packageSchema = z
  .object({ manager: z.enum(["debian", "python", "npm"]), name: z.string(), version: z.string() })
  .meta({ id: "Package" });

export const packageChangeSchema = packageSchema
  .omit({ version: true })
  .extend({
    before: z.array(z.string()).describe("Its versions. Empty if it was added"),
    after: z.array(z.string()).describe("Empty if it was removed"),
  })
  .meta({ id: "PackageChange" });

export const packageListSchema = z.object({
  packages: z.array(packageSchema),
  truncated: z.boolean().describe("Whether a limit ended the search early"),
});

export const fileDiffSchema = z.object({
  files: z.array(fileChangeSchema),
  counts: z.object({ added: count, removed: count, modified: count }),
  truncated: z.boolean().describe("Whether a limit left changes out"),
});

export type FileFacts = z.infer<typeof fileFactsSchema>;
export type FileType = FileFacts["type"];
export type DiskEntry = z.infer<typeof diskEntrySchema>;
export type FileChange = z.infer<typeof fileChangeSchema>;
export type FileDiff = z.infer<typeof fileDiffSchema>;
export type Package = z.infer<typeof packageSchema>;
export type PackageChange = z.infer<typeof packageChangeSchema>;
export type PackageList = z.infer<typeof packageListSchema>;
