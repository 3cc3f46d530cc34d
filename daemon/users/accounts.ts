import { LRUCache } from "lru-cache";
import { callHub } from "../../registry/call-hub.js";
import { hasStatus } from "../../registry/registry-error.js";
import { withRegistry } from "../../registry/with-registry.js";
import { whoamiSchema } from "../../schemas/hub-api/accounts.js";
import { digestOf } from "../../schemas/sha256.js";
import { HttpError } from "../../server/errors.js";
import type { User } from "./user.js";

/** So a revoked token works for this much longer. */
const REMEMBER_MS = 5000;
const REMEMBERED_TOKENS = 10_000;
const HUB_TIMEOUT_MS = 10_000;

/** Asks the hub whose a token is. The daemon stores no account and no user's token. */
export class Accounts {
  readonly #hub: string | undefined;
  readonly #owners = new LRUCache<string, Promise<string>>({ max: REMEMBERED_TOKENS, ttl: REMEMBER_MS });

  constructor(hub: string | undefined) {
    this.#hub = hub;
  }

  async identify(hubToken: string): Promise<User> {
    const key = digestOf(hubToken);
    let owner = this.#owners.get(key);
    if (!owner) {
      owner = this.#ask(hubToken);
      this.#owners.set(key, owner);
      owner.catch(() => this.#owners.delete(key));
    }
    return { owner: await owner, hubToken };
  }

  async #ask(token: string): Promise<string> {
    // The client is the one to try again.
    const env = { ...process.env, FORKD_RETRIES: "0" };
    const options = { hub: this.#hub, token, env, signal: AbortSignal.timeout(HUB_TIMEOUT_MS) };
    const { user, scope, repositories } = await withRegistry(undefined, options, (registry) =>
      callHub(registry, { method: "GET", path: "whoami", answer: whoamiSchema }),
    ).catch((cause) => Promise.reject(explain(cause)));
    // Such a token was made to do less than its account can, and a sandbox holds whatever its owner put there.
    if (scope !== "read" && repositories === null) return user;
    throw new HttpError(403, "this token is read-only, or is confined to repositories", {
      code: "FORKD_FORBIDDEN",
      hint: "Sandboxes need one from `forkd hub token create --scope write`, with no --repository.",
    });
  }
}

function explain(cause: unknown): HttpError {
  // The hub stops naming wrong tokens after ten, and still takes every right one.
  const isLockedOut = hasStatus(cause, 429) && /failed logins/.test((cause as Error).message);
  if (hasStatus(cause, 401) || isLockedOut) {
    return new HttpError(401, "the hub says that the token is wrong, has expired or was revoked", {
      hint: "Make another on the hub's page of tokens, and set FORKD_TOKEN to it.",
      headers: { "www-authenticate": "Bearer" },
    });
  }
  return new HttpError(503, "the hub, which has to confirm the token, is unavailable", {
    code: "FORKD_HUB_UNREACHABLE",
    hint: "Try again. Sandboxes run on meanwhile.",
    headers: { "retry-after": "5" },
    cause,
  });
}
