// What the E2B clients send to build and tag templates.
import { z } from "zod";
import { MAX_DEPTH } from "./manifest.js";
import { MAX_TEXT_LENGTH } from "./recipe.js";

const name = z.string().min(1).max(256);
const tags = z.array(name).max(64);

export const assignTagsSchema = z.strictObject({ target: name, tags });
export const removeTagsSchema = z.strictObject({ name, tags });

const fixedSize = z.never("a sandbox keeps the size of its template").nullish();

export const requestBuildSchema = z.strictObject({
  name,
  tags: tags.default([]),
  cpuCount: z.int().optional(),
  memoryMB: z.int().optional(),
  minFreeDiskMb: z.int().min(0).optional(),
  maxCpuCount: fixedSize,
  maxMemoryMB: fixedSize,
});
export type BuildRequest = z.infer<typeof requestBuildSchema>;

export const filesHashSchema = z.string().regex(/^[0-9a-f]{64}$/, "expected a SHA-256 in hex");

const text = z
  .string()
  .max(MAX_TEXT_LENGTH / 2)
  .regex(/^[^\0]*$/, "a NUL is not allowed");
const word = text.min(1);
/** The clients send an empty text for what was not given. */
const mode = z.string().regex(/^([0-7]{1,4})?$/, "expected a mode in octal");
const isPairs = (words: string[]): boolean =>
  words.length % 2 === 0 && words.every((each, index) => index % 2 === 1 || /^[^=]+$/.test(each));

/** The last three only say how the client uploads. */
const common = {
  force: z.boolean().nullish(),
  forceUpload: z.boolean().nullish(),
  resolveSymlinks: z.boolean().nullish(),
  gzip: z.boolean().nullish(),
};
const instruction = <Type extends string, Args extends z.ZodType>(type: Type, args: Args) =>
  z.strictObject({ ...common, type: z.literal(type), args });

const instructionSchema = z.discriminatedUnion("type", [
  instruction("COPY", z.tuple([word, word, text.optional(), mode.optional()])).extend({
    filesHash: filesHashSchema,
  }),
  instruction("RUN", z.tuple([text, text.optional()])),
  instruction("ENV", z.array(text).refine(isPairs, "expected names with no =, each with a value")),
  instruction("USER", z.tuple([word])),
  instruction("WORKDIR", z.tuple([word])),
]);
export type TemplateInstruction = z.infer<typeof instructionSchema>;

export const templateSchema = z
  .strictObject({
    fromImage: word.max(512).optional(),
    fromTemplate: name.optional(),
    fromImageRegistry: z
      .discriminatedUnion(
        "type",
        [z.strictObject({ type: z.literal("registry"), username: word, password: word })],
        "forkd logs in with a user name and a password only. Give them to from_image",
      )
      .optional(),
    force: z.boolean().optional(),
    // Settings cost no link.
    steps: z
      .array(instructionSchema)
      .max(8 * MAX_DEPTH)
      .default([]),
    startCmd: text.optional(),
    readyCmd: text.optional(),
  })
  .refine(({ fromImage, fromTemplate }) => !fromImage !== !fromTemplate, "give fromImage or fromTemplate");
export type TemplateDefinition = z.infer<typeof templateSchema>;

export const buildStatusSchema = z.object({ logsOffset: z.coerce.number().int().min(0).default(0) });
