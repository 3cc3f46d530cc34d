import { z } from "zod";
import { envSchema, timeoutSecsSchema } from "./common.js";

export const DEFAULT_TIMEOUT_SECS = 30;
const MAX_OUTPUT_BYTES = 16 << 20;

const side = z.int().min(1).max(0xffff);
export const terminalSizeSchema = z.object({ columns: side, rows: side });

export const processRequestSchema = z.object({
  args: z.array(z.string()).describe("A program and its arguments. There is no shell"),
  env: envSchema.optional(),
  cwd: z.string().optional(),
  user: z.string().optional(),
  open_stdin: z.boolean().optional().describe("Input will be sent. Otherwise it reads /dev/null"),
  terminal: terminalSizeSchema.optional().describe("Runs it on a terminal of this size"),
  timeout_secs: timeoutSecsSchema
    .optional()
    .describe("Then it is killed with all that it started; 0 for never"),
  label: z.string().max(256).optional().describe("A name of your own, by which to find it again"),
});

const outputRequestSchema = z.object({
  encoding: z.enum(["utf8", "base64"]).optional().describe("Of stdin, stdout and stderr"),
  max_output_bytes: z
    .int()
    .min(0)
    .max(MAX_OUTPUT_BYTES)
    .optional()
    .describe("How much of stdout and of stderr a plain answer keeps"),
});

export const execRequestSchema = processRequestSchema.extend({
  stdin: z.string().optional(),
  ...outputRequestSchema.shape,
});

const outputSchema = z.object({
  stdout: z.string(),
  stderr: z.string(),
  exit_code: z.int().describe("Negative for a signal"),
  timed_out: z.boolean(),
  truncated: z.boolean().describe("Whether output beyond `max_output_bytes` was dropped"),
});

export const execResultSchema = outputSchema.extend({ error: z.string().optional() });

export const evalRequestSchema = outputRequestSchema.extend({
  code: z.string(),
  language: z.enum(["python", "node"]).optional(),
  timeout_secs: timeoutSecsSchema.optional(),
});

export const evalResultSchema = outputSchema.extend({
  result: z.string().nullable().describe("The value of the last expression, as text"),
  error: z.string().nullable(),
  traceback: z.string().nullable(),
});

export const processInfoSchema = z.object({
  pid: z.int(),
  ...processRequestSchema.pick({ args: true, env: true, cwd: true, user: true, label: true }).shape,
  has_terminal: z.boolean(),
  started_at_unix: z.int(),
  exit_code: z.int().nullable().describe("Null while it runs"),
  timed_out: z.boolean(),
});

/** Enough to find a process again in a snapshot of its guest. */
export const processRecordSchema = z.object({
  handle: z.int32().positive(),
  pid: z.int(),
  started_at_unix: z.int(),
  /** Its `timeout_secs` is what was left. */
  request: processRequestSchema,
});

export const signalRequestSchema = z.object({
  signal: z.string().describe("Such as SIGTERM"),
  group: z.boolean().optional().describe("Whether all that it started gets it too, as by default"),
});

export type ProcessRequest = z.infer<typeof processRequestSchema>;
export type ProcessRecord = z.infer<typeof processRecordSchema>;
export type ProcessInfo = z.infer<typeof processInfoSchema>;
export type ExecRequest = z.infer<typeof execRequestSchema>;
export type ExecAnswer = z.infer<typeof execResultSchema>;
export type EvalRequest = z.infer<typeof evalRequestSchema>;
export type EvalAnswer = z.infer<typeof evalResultSchema>;
