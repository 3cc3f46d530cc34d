import { readFile } from "node:fs/promises";
import type { z } from "zod";
import { decodeText } from "../../schemas/decode-text.js";
import { ForkdError, hasErrno } from "../../schemas/errors.js";

/** Reads a JSON file that holds secrets, so no error quotes it. An absent or empty one is undefined. */
export async function readConfigFile<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return parseConfig(decodeText(await readFile(path)), path, schema);
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

export function parseConfig<T>(text: string, source: string, schema: z.ZodType<T>): T | undefined {
  const refuse = (reason: string): ForkdError =>
    new ForkdError("FORKD_BAD_INPUT", `cannot read credentials from ${source}: ${reason}`, {
      hint: "Fix or remove it, and log in again.",
    });
  if (text.trim() === "") return undefined;
  let json: unknown;
  try {
    json = JSON.parse(text.trim());
  } catch {
    throw refuse("it is not valid JSON");
  }
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw refuse(`${issue?.path.join(".") || "its top level"}: ${issue?.message}`);
}
