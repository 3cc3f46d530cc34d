import type { KeyObject } from "node:crypto";
import { lstatSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { z } from "zod";
import type { Environment } from "../../registry/settings.js";
import { configPath } from "../../schemas/config-path.js";
import { type Digest, shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { isLoopbackHost } from "../../schemas/loopback.js";
import { parseReference, type Reference } from "../../schemas/reference.js";
import { keyFingerprint, readClaim } from "../format/signature.js";
import { temporaryPath, writeDurably } from "../local/durable.js";
import { readKeyFile } from "./key-files.js";
import { parsePublicKey, publicPem } from "./keys.js";

/** The namespace that holds everything else. */
const ANYWHERE = "*";
/** The namespace of packs, which come from no repository. */
const PACKS = "@packs";

// Strict, because a misspelt field must not pass for no rule.
const policySchema = z.strictObject({
  rules: z.array(
    z.strictObject({
      namespace: z.string(),
      keys: z.array(z.string()).default([]),
      allow_unsigned: z.boolean().default(false),
    }),
  ),
});

export interface TrustRule {
  /** `*`, `@packs`, or a host with any leading part of a repository's name. */
  namespace: string;
  /** A signature by any one will do. With none, and without `allowUnsigned`, nothing is accepted. */
  keys: KeyObject[];
  allowUnsigned: boolean;
}

export function policyPath(env: Environment): string {
  return env.FORKD_TRUST_POLICY?.trim() || configPath("trust.json", env);
}

/** No rules if there is no file. One that is named but absent, or unreadable, is an error: nothing may slip by. */
export async function readPolicy(env: Environment, { mayBeAbsent = false } = {}): Promise<TrustRule[]> {
  const path = policyPath(env);
  const refuse = (reason: string): ForkdError =>
    new ForkdError("FORKD_BAD_INPUT", `the trust policy ${path} cannot be used: ${reason}`, {
      hint: "Fix it, or make it again with `forkd trust add`. Nothing is fetched or unpacked until then.",
    });
  if (!lstatSync(path, { throwIfNoEntry: false })) {
    if (env.FORKD_TRUST_POLICY?.trim() && !mayBeAbsent) throw refuse("it does not exist");
    return [];
  }
  try {
    const result = policySchema.safeParse(JSON.parse(await readKeyFile(path)));
    const issue = result.error?.issues[0];
    if (!result.success) throw new Error(`${issue?.path.join(".") || "its top level"}: ${issue?.message}`);
    const rules = result.data.rules.map(({ namespace, keys, allow_unsigned }) => ({
      namespace: parseNamespace(namespace),
      keys: keys.map((pem) => parsePublicKey(pem, `the rule for ${namespace}`)),
      allowUnsigned: allow_unsigned,
    }));
    if (new Set(rules.map(({ namespace }) => namespace)).size === rules.length) return rules;
    throw new Error("it has two rules for one namespace");
  } catch (error) {
    throw refuse(error instanceof SyntaxError ? "it is not valid JSON" : (error as Error).message);
  }
}

export async function writePolicy(env: Environment, rules: TrustRule[]): Promise<void> {
  const path = policyPath(env);
  const policy: z.infer<typeof policySchema> = {
    rules: rules.map(({ namespace, keys, allowUnsigned }) => ({
      namespace,
      keys: keys.map(publicPem),
      allow_unsigned: allowUnsigned,
    })),
  };
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await writeDurably(path, `${JSON.stringify(policy, null, 2)}\n`, temporaryPath(dirname(path)));
}

/** Gives one spelling to each namespace, so that no other spelling of a host gets round its rule. */
export function parseNamespace(typed: string, defaultHost?: string): string {
  const text = typed
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\/|(?<=.)\/\*?$/g, "");
  if (text === ANYWHERE || text === PACKS) return text;
  let inside: Reference;
  try {
    // Any name inside the namespace tells its host from its path.
    inside = parseReference(`${text}/x`);
  } catch (cause) {
    throw new ForkdError("FORKD_BAD_REFERENCE", `${JSON.stringify(typed.slice(0, 300))} is not a namespace`, {
      hint: "Write [host/]owner[/name] with no version, a host, @packs or *. A rule covers every name below its own.",
      cause,
    });
  }
  const { host = defaultHost, repository } = inside;
  if (!host) throw new ForkdError("FORKD_BAD_REFERENCE", `the namespace ${text} names no host`);
  return `${canonicalHost(host)}/${repository}`.slice(0, -"/x".length);
}

/** A name without a dot keeps a port, so that it still reads as a host. */
function canonicalHost(host: string): string {
  const { hostname, port } = new URL(`https://${host}`);
  const name = isLoopbackHost(host)
    ? "localhost"
    : hostname.replace(/^(index|registry-1)\.(?=docker\.io$)|\.$/g, "");
  if (port && port !== "80") return `${name}:${port}`;
  return /[.:]|^localhost$/.test(name) ? name : `${name}:443`;
}

/** The rule with the longest namespace around a repository, unless that asks for nothing. */
export function ruleForRepository(
  rules: TrustRule[],
  host: string,
  repository: string,
): TrustRule | undefined {
  if (rules.length === 0) return undefined;
  const name = `${canonicalHost(host)}/${repository}/`;
  const [rule] = rules
    .filter(({ namespace }) => namespace === ANYWHERE || name.startsWith(`${namespace}/`))
    .sort((a, b) => b.namespace.length - a.namespace.length);
  return rule?.allowUnsigned ? undefined : rule;
}

/** A pack could hold anything from anywhere. So unless packs have a rule, any rule at all makes them need a key of the policy. */
export function ruleForPacks(rules: TrustRule[]): TrustRule | undefined {
  const own = rules.find(({ namespace }) => namespace === PACKS);
  if (own) return own.allowUnsigned ? undefined : own;
  const strict = rules.filter(({ allowUnsigned }) => !allowUnsigned);
  if (strict.length === 0) return undefined;
  return { namespace: PACKS, keys: strict.flatMap(({ keys }) => keys), allowUnsigned: false };
}

/** The fingerprint of a key of the rule that signed this digest, if one did. */
export function signerOf(
  rule: TrustRule,
  digest: Digest | undefined,
  signatures: string[],
): Digest | undefined {
  const claims = signatures.flatMap((text) => readClaim(text) ?? []);
  const [key] = claims
    .filter(({ subject }) => subject === digest)
    .flatMap(({ isBy }) => rule.keys.filter(isBy));
  return key && keyFingerprint(key);
}

/** Throws `FORKD_UNTRUSTED` unless a key of the rule signed this digest. Returns that key's fingerprint. */
export function enforce(
  rule: TrustRule,
  what: string,
  digest: Digest | undefined,
  signatures: string[],
): Digest {
  const signer = signerOf(rule, digest, signatures);
  if (signer) return signer;
  const claims = signatures.flatMap((text) => readClaim(text) ?? []);
  const fault =
    (claims.some(({ isBy }) => rule.keys.some(isBy)) &&
      "carries a signature that was made for another snapshot") ||
    (claims.length > 0 && "has no valid signature by a trusted key") ||
    "is not signed";
  const keys =
    rule.keys.map((key) => shortDigest(keyFingerprint(key))).join(" or ") || "a key that it does not name";
  throw new ForkdError(
    "FORKD_UNTRUSTED",
    `${what} ${fault}, and the trust policy for ${rule.namespace} wants a signature by ${keys}`,
    {
      hint: "Ask its publisher to run `forkd sign`. `forkd trust list` shows the policy, and `forkd trust add` changes it.",
    },
  );
}
