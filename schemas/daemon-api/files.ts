import { z } from "zod";

const path = z
  .string()
  .min(1)
  .max(4096)
  .regex(/^[^\0]*$/, "a path cannot hold a NUL byte");
const mode = z.int().min(0).max(0o7777);

export const pathRequestSchema = z.object({
  path: path.describe("A relative one starts at the user's home"),
  user: z.string().max(256).optional(),
});

export const writeQuerySchema = pathRequestSchema.extend({
  mode: z.coerce.number().pipe(mode).optional().describe("In decimal"),
  mtime_ms: z.coerce.number().min(-1e15).max(1e15).optional(),
});

export const directoryRequestSchema = pathRequestSchema.extend({ mode: mode.optional() });
export const symlinkRequestSchema = pathRequestSchema.extend({ target: path });
export const moveRequestSchema = pathRequestSchema.extend({ to: path });

export const fileInfoSchema = z.object({
  name: z.string(),
  type: z.enum(["file", "directory", "symlink", "other"]),
  mode: mode,
  uid: z.int(),
  gid: z.int(),
  size: z.number(),
  mtime_ms: z.number(),
  target: z.string().optional(),
});

export type FileInfo = z.infer<typeof fileInfoSchema>;
