import { sha256 } from "../../schemas/sha256.js";
import { PUBLISHED_KEYS } from "./published-keys.js";

/** Raise it with any change that could alter a result, so that cached ones are not used. */
export const RULES_VERSION = 1;
/** No rule reads further than this from its marker. */
export const WINDOW_BYTES = 512;
export const MAX_MARKER_BYTES = 16;

interface Rule {
  kind: string;
  /** What a secret of this kind starts with: 3 to `MAX_MARKER_BYTES` bytes. */
  markers: string[];
  /** Tried where a marker starts. */
  pattern: RegExp;
}

const rule = (kind: string, markers: string, pattern: RegExp): Rule => ({
  kind,
  markers: markers.split(","),
  pattern,
});

// In memory a string's neighbours are arbitrary bytes, so only rules with a weak marker ask for a word's edge.
export const RULES = [
  rule(
    "private-key",
    "-----BEGIN ",
    // Line ends may be escaped, as in JSON, and headers may come first. A parser's bare label has no body.
    /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){0,20}(?:[A-Z][\w-]{2,12}: [^\r\n\\]{1,60}(?:\s|\\[rn]){1,8}){0,2}(?<body>[A-Za-z0-9+/]{40}(?:[A-Za-z0-9+/=\s]|\\[rn/]){20,200})/y,
  ),
  rule("age-identity", "AGE-SECRET-KEY-", /AGE-SECRET-KEY-(?:PQ-)?1[02-9AC-HJ-NP-Z]{58}/y),
  rule("aws-access-key", "AKIA,ASIA", /(?<![A-Z])A[KS]IA[A-Z2-7]{16}(?![A-Z0-9])/y),
  rule(
    "aws-secret-key",
    "aws_secret_,AWS_SECRET_",
    /aws_secret_access_key["']?\s{0,8}[=:]\s{0,8}["']?(?<body>[A-Za-z0-9+/]{40})/iy,
  ),
  rule("google-api-key", "AIzaSy", /AIzaSy[\w-]{33}/y),
  rule("google-oauth-secret", "GOCSPX-", /GOCSPX-[\w-]{28}/y),
  rule("azure-storage-key", "AccountKey=", /AccountKey=(?<body>[A-Za-z0-9+/]{86}==)/y),
  rule("digitalocean-token", "dop_v1_,doo_v1_", /do[po]_v1_[0-9a-f]{64}/y),
  rule("github-token", "ghp_,gho_,ghu_,ghs_,ghr_", /gh[pousr]_[A-Za-z0-9]{36}/y),
  rule("github-token", "github_pat_", /github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}/y),
  rule("gitlab-token", "glpat-", /glpat-[\w-]{20}/y),
  rule("npm-token", "npm_", /npm_[A-Za-z0-9]{36}/y),
  rule("pypi-token", "pypi-AgE", /pypi-AgE[\w-]{100}/y),
  rule("docker-token", "dckr_pat_", /dckr_pat_[\w-]{27}/y),
  rule("anthropic-key", "sk-ant-", /sk-ant-[a-z]{2,8}\d\d-[\w-]{80}/y),
  rule("openrouter-key", "sk-or-v1-", /sk-or-v1-[0-9a-f]{64}/y),
  rule("openai-key", "sk-", /sk-(?:(?:proj|svcacct|admin)-[\w-]{48}|(?<![a-z]sk-)[A-Za-z0-9]{48})/y),
  rule("huggingface-token", "hf_", /hf_[A-Za-z0-9]{34}(?![A-Za-z0-9])/y),
  rule("groq-key", "gsk_", /gsk_[A-Za-z0-9]{52}/y),
  rule("xai-key", "xai-", /xai-[A-Za-z0-9]{80}/y),
  rule("e2b-key", "e2b_", /e2b_[0-9a-f]{40}/y),
  rule("slack-token", "xoxb-,xoxp-", /xox[bp]-(?:\d{8,14}-){2,3}[A-Za-z0-9]{24}/y),
  rule("stripe-key", "sk_live_,rk_live_", /[sr]k_live_[A-Za-z0-9]{24}/y),
  rule("forkd-token", "forkd_", /forkd_[0-9a-f]{64}/y),
];

export const MARKERS = RULES.flatMap(({ markers }) => markers);

export interface Secret {
  kind: string;
  fingerprint: string;
  masked: string;
}

/** The secret that starts at `at`, if any. Placeholders and keys that their makers publish are none. */
export function secretAt(text: string, at: number): Secret | undefined {
  for (const { kind, markers, pattern } of RULES) {
    const marker = markers.find((start) => text.startsWith(start, at));
    if (!marker) continue;
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (!match) continue;
    const [whole] = match;
    const body = match.groups?.body;
    // However a key's lines are ended or escaped, it has one fingerprint.
    const value = body?.replace(/\\[rn]|[\s\\]/g, "").slice(0, 160) ?? whole;
    const fingerprint = sha256(`${kind}:${value}`).toString("hex", 0, 8);
    if (isPlaceholder(body ? value : whole.slice(marker.length)) || PUBLISHED_KEYS.has(fingerprint)) continue;
    const shown = kind === "private-key" ? whole.slice(0, whole.indexOf("-----", 5) + 5) : marker;
    return { kind, fingerprint, masked: `${shown}********` };
  }
  return undefined;
}

/** Each secret that starts in `text` from `from` up to `to`. */
export function* secretsIn(text: string, from = 0, to = text.length): Generator<[at: number, Secret]> {
  const starts = new Set<number>();
  for (const marker of MARKERS) {
    for (let at = text.indexOf(marker, from); at >= 0 && at < to; at = text.indexOf(marker, at + 1))
      starts.add(at);
  }
  for (const at of starts) {
    const secret = secretAt(text, at);
    if (secret) yield [at, secret];
  }
}

function isPlaceholder(value: string): boolean {
  return value.includes("EXAMPLE") || new Set(value).size < 6;
}
