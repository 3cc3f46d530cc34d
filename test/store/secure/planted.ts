import { generateKeyPairSync } from "node:crypto";
import { noise } from "../../support/snapshots.js";

// Made-up secrets are put together here, so that no file of the project looks like it holds a key.

const ALPHANUMERIC = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const HEX = "0123456789abcdef";

export function letters(seed, length, alphabet = ALPHANUMERIC) {
  return [...noise(seed, length)].map((byte) => alphabet[byte % alphabet.length]).join("");
}

export function githubToken(seed) {
  return ["ghp", letters(seed, 36)].join("_");
}

export function privateKey() {
  return generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
    type: "pkcs8",
    format: "pem",
  });
}

/** One value of each kind that the scan knows. */
export function everyKind() {
  const made = (prefix, length, alphabet) => prefix + letters(prefix, length, alphabet);
  return {
    "private-key": privateKey(),
    "age-identity": made("AGE-SECRET-KEY-1", 58, "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"),
    "aws-access-key": made("AKIA", 16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
    "aws-secret-key": made("aws_secret_access_key = ", 40),
    "google-api-key": made("AIzaSy", 33),
    "google-oauth-secret": made("GOCSPX-", 28),
    "azure-storage-key": `${made("AccountKey=", 86)}==`,
    "digitalocean-token": made("dop_v1_", 64, HEX),
    "github-token": made(`${made("github_pat_", 22)}_`, 59),
    "gitlab-token": made("glpat-", 20),
    "npm-token": made("npm_", 36),
    "pypi-token": made("pypi-AgE", 150),
    "docker-token": made("dckr_pat_", 27),
    "anthropic-key": made("sk-ant-api03-", 95),
    "openrouter-key": made("sk-or-v1-", 64, HEX),
    "openai-key": made("sk-proj-", 156),
    "huggingface-token": made("hf_", 34),
    "groq-key": made("gsk_", 52),
    "xai-key": made("xai-", 80),
    "e2b-key": made("e2b_", 40, HEX),
    "slack-token": made(["xoxb", "1".repeat(12), "2".repeat(13), ""].join("-"), 24),
    "stripe-key": made("sk_live_", 24),
    "forkd-token": made("forkd_", 64, HEX),
  };
}

/** Pages of noise with each text at its offset, between NULs. */
export function pagesWith(seed, pages, texts = {}) {
  const bytes = noise(seed, pages * 4096);
  for (const [at, text] of Object.entries(texts)) bytes.write(`\0${text}\0`, at - 1, "latin1");
  return bytes;
}
