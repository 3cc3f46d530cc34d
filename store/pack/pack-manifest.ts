import { parse, TomlError } from "smol-toml";
import { z } from "zod";
import { decodeText } from "../../schemas/decode-text.js";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { digestSchema, MAX_DEPTH, MAX_LINKS } from "../../schemas/manifest.js";
import { PACK_MANIFEST, PACK_VERSION } from "../../schemas/pack.js";
import { isBareTag } from "../../schemas/reference.js";
import { isFileName, MAX_FILE_BYTES, MAX_FILES } from "../format/link-index.js";
import { MAX_SIGNATURE_BYTES, MAX_SIGNATURES } from "../format/signature.js";

export const MAX_PACK_MANIFEST_BYTES = 1 << 20;

export const sha256Schema = z
  .string()
  .regex(/^[0-9a-f]{64}$/i, "expected 64 hex digits")
  .toLowerCase();

const size = z
  .number()
  .max(MAX_FILE_BYTES, `the limit for a file is ${formatBytes(MAX_FILE_BYTES)}`)
  .pipe(z.int().min(0));
const fileName = z
  .string()
  .transform((path) => path.replace(/^\.\//, ""))
  .refine(isFileName, "expected a plain file name");
const files = z.array(z.object({ path: fileName, size, sha256: sha256Schema })).max(MAX_FILES);

const labels = { tag: z.string(), description: z.string().optional(), base_image: z.string().optional() };

const legacyLinkSchema = z.object({
  tag: z.string().refine(isBareTag, "expected a tag"),
  parent_tag: z.string().optional(),
  parent_content_hash: sha256Schema.optional(),
  files,
});

const legacySchema = z.object({
  forkd_pack_version: z.literal([1, 2]),
  ...labels,
  files: files.default([]),
  chain: z
    .array(legacyLinkSchema)
    .max(MAX_DEPTH + 1)
    .default([]),
  rootfs: z.object({ target_path: z.string(), sha256: sha256Schema, size }).optional(),
});

const currentSchema = z.object({
  forkd_pack_version: z.literal(PACK_VERSION),
  ...labels,
  /** Takes the place of `tag`, which has no version so that 1.0.0 can use it. */
  versioned_tag: z.string().optional(),
  manifest: digestSchema,
  needs: z.array(digestSchema).max(MAX_LINKS).default([]),
  signatures: z.array(z.string().max(MAX_SIGNATURE_BYTES)).max(MAX_SIGNATURES).default([]),
});

const manifestSchema = z.discriminatedUnion("forkd_pack_version", [legacySchema, currentSchema]);

export type LegacyLink = z.infer<typeof legacyLinkSchema>;
export type LegacyManifest = z.infer<typeof legacySchema>;
export type CurrentManifest = z.infer<typeof currentSchema>;
export type PackManifest = LegacyManifest | CurrentManifest;

/** Checks the untrusted `manifest.toml` of the pack called `label`. Unknown keys are left to later releases. */
export function parsePackManifest(bytes: Uint8Array, label: string): PackManifest {
  let toml: Record<string, unknown>;
  try {
    toml = parse(decodeText(bytes), { maxDepth: 16, integersAsBigInt: "asNeeded" });
  } catch (error) {
    const where = error instanceof TomlError ? `, at line ${error.line}` : "";
    throw invalidManifest(label, `${(error as Error).message.split("\n")[0]}${where}`);
  }
  const version = toml.forkd_pack_version;
  if (typeof version === "number" && version > PACK_VERSION) {
    throw new ForkdError(
      "FORKD_NEWER_FORMAT",
      `${label} has pack version ${version}, and this forkd reads up to version ${PACK_VERSION}`,
      { hint: "Upgrade forkd." },
    );
  }
  const result = manifestSchema.safeParse(toml);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const isLimit = issue?.code === "too_big" || issue?.message.includes("received bigint");
  const reason = issue?.path[0] === "forkd_pack_version" ? "expected 1, 2 or 3" : issue?.message;
  throw invalidManifest(label, `${issue?.path.join(".")}: ${reason}`, isLimit);
}

export function invalidManifest(label: string, reason: string, isLimit = false): ForkdError {
  return new ForkdError(
    isLimit ? "FORKD_LIMIT" : "FORKD_BAD_MANIFEST",
    `the ${PACK_MANIFEST} of ${label} is invalid: ${reason}`,
    { hint: "Make the pack again. docs/internals/formats.md describes the format." },
  );
}
