import { z } from "zod";
import { MAX_TIMEOUT_SECS } from "../daemon-defaults.js";

export const timeoutSecsSchema = z.number().min(0).max(MAX_TIMEOUT_SECS);

export const envSchema = z.record(z.string().regex(/^[^=\0]+$/), z.string().regex(/^[^\0]*$/));

export const errorBodySchema = z.object({
  error: z.string().describe("What happened"),
  code: z.string(),
  hint: z.string().optional().describe("What to do next"),
  errno: z.string().optional().describe("Such as `ENOENT`, if the guest refused"),
});

export const streamEventSchema = z
  .discriminatedUnion("type", [
    z.object({ type: z.literal("notice"), message: z.string() }),
    z.object({ type: z.literal("progress"), label: z.string(), done: z.number(), total: z.number() }),
    z.object({ type: z.literal("start"), pid: z.int() }),
    z.object({ type: z.enum(["stdout", "stderr"]), data: z.string().describe("Output, in base64") }),
    z.object({ type: z.literal("keepalive") }),
    z.object({ type: z.literal("result"), value: z.unknown().describe("The route's JSON answer") }),
    errorBodySchema.extend({ type: z.literal("error"), status: z.int() }),
  ])
  .meta({
    id: "StreamEvent",
    description:
      "One line of a streamed answer. Its `type` decides which fields it has, and the last is a `result` or an `error`",
  });

export type ErrorBody = z.infer<typeof errorBodySchema>;
export type StreamEvent = z.infer<typeof streamEventSchema>;
