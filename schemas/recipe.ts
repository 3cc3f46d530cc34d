import { z } from "zod";

const text = z.string().max(1 << 20);

export const languageSchema = z.enum(["python", "node"]);

/** One thing that was done to make a link. No step holds a path of the host that made it. */
export const stepSchema = z.discriminatedUnion("kind", [
  /** The untouched disk and kernel. The link over it, the booted machine, has depth 0. */
  z.object({
    kind: z.literal("image"),
    /** A registry reference. Absent for a local folder or archive, whose name says nothing elsewhere. */
    source: text.optional(),
    kernel: text,
    env: z.array(text).optional(),
    workdir: text.optional(),
    user: text.optional(),
  }),
  /** `instead_of` is the digest of a snapshot that could not resume here, and whose disk this booted. */
  z.object({ kind: z.literal("boot"), cpu: z.literal("host").optional(), instead_of: text.optional() }),
  z.object({ kind: z.literal("import") }),
  // These change the disk, and are never replayed.
  z.object({ kind: z.literal("copy"), source: text, destination: text, digest: text.optional() }),
  z.object({ kind: z.literal("exec"), command: text }),
  // These warm the memory, and are replayed in order when a snapshot has to be booted again.
  // An `eval` with no language is in that of the one before it, and the first is in Python.
  z.object({ kind: z.literal("eval"), code: text, language: languageSchema.optional() }),
  z.object({ kind: z.literal("start"), command: text }),
  /** A running sandbox was captured: it holds state that no recipe can make again. */
  z.object({ kind: z.literal("branch") }),
]);

export const recipeSchema = z.array(stepSchema).max(10_000);

export type Language = z.infer<typeof languageSchema>;
export type Step = z.infer<typeof stepSchema>;
export type Recipe = z.infer<typeof recipeSchema>;
