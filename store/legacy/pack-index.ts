import { z } from "zod";
import { decodeText } from "../../schemas/decode-text.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { quoted } from "../pack/errors.js";
import { sha256Schema } from "../pack/pack-manifest.js";
import type { Input } from "../pack/source.js";

const MAX_INDEX_BYTES = 4 << 20;
const MAX_NAMES_SHOWN = 10;

// Only the entry that is asked for is checked, so that one publisher's slip breaks no other's package.
const indexSchema = z.object({ packages: z.record(z.string(), z.unknown()) });
const packageSchema = z.object({ versions: z.record(z.string(), z.unknown()) });
const versionSchema = z.object({ url: z.string().trim().min(1), sha256: sha256Schema.nullish() });

/** Looks a pack up in a `registry.json`. */
export async function findInIndex(
  index: Input,
  name: string,
  version: string,
): Promise<z.infer<typeof versionSchema>> {
  const { label } = index;
  const check = <T>(schema: z.ZodType<T>, value: unknown, where: string): T => {
    const result = schema.safeParse(value);
    if (result.success) return result.data;
    const [issue] = result.error.issues;
    throw invalid(label, `${[where, issue?.path.join("."), issue?.message].filter(Boolean).join(": ")}`);
  };
  const pick = (entries: Record<string, unknown>, key: string, what: string): unknown => {
    const keys = Object.keys(entries);
    const alike = keys.includes(key)
      ? [key]
      : keys.filter((other) => other.toLowerCase() === key.toLowerCase());
    if (alike.length === 1) return entries[alike[0] as string];
    const choices = alike.length > 0 ? alike : keys;
    const shown = choices.slice(0, MAX_NAMES_SHOWN).map(quoted).join(", ") || "none";
    throw new ForkdError("FORKD_NO_SUCH_TAG", `${label} lists no ${what}`, {
      hint: `It has ${shown}${choices.length > MAX_NAMES_SHOWN ? ` and ${choices.length - MAX_NAMES_SHOWN} more` : ""}.`,
    });
  };
  const { packages } = check(indexSchema, await readJson(index), "");
  const { versions } = check(packageSchema, pick(packages, name, `package ${quoted(name)}`), name);
  return check(
    versionSchema,
    pick(versions, version, `version ${quoted(version)} of ${name}`),
    `${name}@${version}`,
  );
}

async function readJson({ label, chunks }: Input): Promise<unknown> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > MAX_INDEX_BYTES) {
      throw new ForkdError("FORKD_LIMIT", `${label} is larger than ${formatBytes(MAX_INDEX_BYTES)}`, {
        hint: "Check that --hub or FORKD_HUB_URL is the address of a registry.json.",
      });
    }
    parts.push(chunk);
  }
  const text = decodeText(Buffer.concat(parts));
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(
      label,
      /^\s*</.test(text) ? "it is a web page" : `it is not JSON: ${(error as Error).message}`,
    );
  }
}

function invalid(label: string, reason: string): ForkdError {
  return new ForkdError("FORKD_BAD_INPUT", `${label} is not a valid forkd 0.5 index: ${reason}`, {
    hint: "Set --hub or FORKD_HUB_URL to the address of the raw registry.json, or ask its publisher to fix it.",
  });
}
