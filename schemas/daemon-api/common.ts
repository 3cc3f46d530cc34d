import { z } from "zod";
import { MAX_TIMEOUT_SECS } from "../daemon-defaults.js";

export const timeoutSecsSchema = z.number().min(0).max(MAX_TIMEOUT_SECS);

export const envSchema = z.record(z.string().regex(/^[^=\0]+$/), z.string().regex(/^[^\0]*$/));

export const errorBodySchema = z.object({
  error: z.string(),
  code: z.string(),
  hint: z.string().optional(),
  /** Such as `ENOENT`, if the guest refused. */
  errno: z.string().optional(),
});

/** One line of an answer to `Accept: application/x-ndjson`. The last is a `result` or an `error`. */
export const streamEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("notice"), message: z.string() }),
  z.object({ type: z.literal("progress"), label: z.string(), done: z.number(), total: z.number() }),
  z.object({ type: z.literal("start"), pid: z.int() }),
  z.object({ type: z.enum(["stdout", "stderr"]), data: z.string().describe("base64") }),
  z.object({ type: z.literal("keepalive") }),
  z.object({ type: z.literal("result"), value: z.unknown().describe("The route's JSON answer") }),
  errorBodySchema.extend({ type: z.literal("error"), status: z.int() }),
]);

export type ErrorBody = z.infer<typeof errorBodySchema>;
export type StreamEvent = z.infer<typeof streamEventSchema>;
