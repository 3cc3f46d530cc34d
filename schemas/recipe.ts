import { z } from "zod";

export const MAX_STEPS = 10_000;
export const MAX_TEXT_LENGTH = 1 << 20;

const text = z.string().max(MAX_TEXT_LENGTH);

const words = z.array(text);

export const languageSchema = z.enum(["python", "node"]);

/** How programs start. `env` has `NAME=value` entries, which add to those before. */
const settings = { env: words.optional(), workdir: text.optional(), user: text.optional() };
const settingsSchema = z.object(settings);

/** What any step of a bake does first. */
const preparation = {
  /** Made if they are missing. */
  folders: z.array(z.object({ path: text, owner: text.optional() })).optional(),
  /** They hold from this step on, also in every fork. */
  defaults: settingsSchema.optional(),
};

/** A Dockerfile's instructions that a `FROM` inherits, beyond the settings. */
const launchSchema = z.object({
  entrypoint: words.optional(),
  cmd: words.optional(),
  shell: words.optional(),
  healthcheck: z.object({ args: words, timeout_ms: z.number() }).optional(),
  /** Exposed TCP ports. */
  ports: z.array(z.number()).optional(),
  onbuild: words.optional(),
});

/** A command that passes, or ports of which one is open, once a service is ready. */
const readySchema = z.object({
  args: words.optional(),
  ports: z.array(z.number()).optional(),
  timeout_ms: z.number().optional(),
});

/** One thing that was done to make a link. No step holds a path of the host that made it. */
export const stepSchema = z.discriminatedUnion("kind", [
  /** The untouched disk and kernel. The link over it, the booted machine, has depth 0. */
  z.object({
    kind: z.literal("image"),
    /** A registry reference. Absent for a local folder or archive, whose name says nothing elsewhere. */
    source: text.optional(),
    kernel: text,
    ...settings,
  }),
  /** `instead_of` is the digest of a snapshot that could not resume here, and whose disk this booted. */
  z.object({ kind: z.literal("boot"), cpu: z.literal("host").optional(), instead_of: text.optional() }),
  z.object({ kind: z.literal("import") }),
  // These change the disk, and are never replayed.
  z.object({
    kind: z.literal("copy"),
    source: text,
    destination: text,
    digest: text.optional(),
    owner: text.optional(),
    ...preparation,
  }),
  /** With an empty `command`, the step is only its preparation. */
  z.object({
    kind: z.literal("exec"),
    command: text,
    /** In place of `/bin/sh -c command`. */
    args: words.optional(),
    /** Whether all that it started ended with it, and then whether it had a network. */
    contained: z.enum(["online", "offline"]).optional(),
    /** What only this command saw, in words. */
    mounts: words.optional(),
    launch: launchSchema.optional(),
    ...settings,
    ...preparation,
  }),
  // These warm the memory, and are replayed in order when a snapshot has to be booted again.
  // An `eval` with no language is in that of the one before it, and the first is in Python.
  z.object({ kind: z.literal("eval"), code: text, language: languageSchema.optional(), ...preparation }),
  z.object({
    kind: z.literal("start"),
    command: text,
    args: words.optional(),
    ready: readySchema.optional(),
    /** A Dockerfile's `CMD`. Another Dockerfile builds on the link beneath. */
    is_cmd: z.boolean().optional(),
    ...settings,
    ...preparation,
  }),
  /** A running sandbox was captured: it holds state that no recipe can make again. */
  z.object({ kind: z.literal("branch") }),
]);

export const recipeSchema = z.array(stepSchema).max(MAX_STEPS);

export type Language = z.infer<typeof languageSchema>;
export type Settings = z.infer<typeof settingsSchema>;
export type Launch = z.infer<typeof launchSchema>;
export type Step = z.infer<typeof stepSchema>;
export type Recipe = z.infer<typeof recipeSchema>;
export type Preparation = Pick<Extract<Step, { kind: "exec" }>, keyof typeof preparation>;
