/**
 * Who may call a route. The operator's token passes all but `sandbox token` and `own token`.
 *
 * - `anyone`: it needs no credentials.
 * - `sandbox token`: it needs the token of the sandbox that it names, and takes no other.
 * - `own token`: it needs a token for this volume or upload alone, which only the operator is given.
 * - `user`: any account. Its handler has to heed `caller`.
 * - `owner`: the account that owns the sandbox or workspace in its path. To others there is no such thing.
 * - `operator`: no account.
 */
export type Rule = "anyone" | "sandbox token" | "own token" | "user" | "owner" | "operator";

/** The owner's, unless `RULES` says otherwise. */
const OWNED = /^(?:\/v[12])?\/sandboxes\/:id(?:\/|$)|^\/v1\/workspaces\/:name(?:\/|$)/;
/** E2B's templates and volumes lie in the daemon's store, and are built with its logins. */
const STORED = /^(?:\/v[23])?\/(?:templates|volumes)(?:\/|$)/;
/** E2B's services inside a sandbox. */
const INSIDE = /^\/(?:process\.Process|filesystem\.Filesystem)\//;

export const RULES: Record<string, Rule> = {
  "GET /healthz": "anyone",
  "GET /readyz": "anyone",
  "GET /v1/nodes": "operator",
  "POST /v1/drain": "operator",
  "GET /version": "user",
  "GET /metrics": "operator",
  "GET /v1/openapi.json": "user",

  "GET /v1/sandboxes": "user",
  "POST /v1/sandboxes": "user",
  "GET /v1/ended-sandboxes": "user",
  "GET /v1/stats": "user",
  "GET /v1/workspaces": "user",
  "POST /v1/workspaces": "user",

  // The daemon's store is the operator's. A user's snapshots are on the hub.
  "GET /v1/snapshots": "user",
  "POST /v1/snapshots": "operator",
  "POST /v1/snapshots/pull": "operator",
  "POST /v1/snapshots/push": "operator",
  "POST /v1/snapshots/remove": "operator",
  "GET /v1/snapshots/:tag": "operator",
  "DELETE /v1/snapshots/:tag": "operator",
  "GET /v1/snapshots/:tag/info": "operator",
  "POST /v1/snapshots/:tag/compact": "operator",
  "POST /v1/snapshots/:tag/push": "operator",
  "GET /v1/store": "operator",

  // E2B's control API
  "POST /sandboxes": "user",
  "POST /v2/sandboxes": "user",
  "GET /v2/sandboxes": "user",
  "GET /snapshots": "operator",
  // The clients take a 403 for a yes.
  "GET /templates/aliases/:name": "user",

  // E2B's servers inside a sandbox
  "GET /health": "sandbox token",
  "GET /files": "sandbox token",
  "POST /files": "sandbox token",
  "POST /execute": "sandbox token",
  "GET /contexts": "sandbox token",
  "POST /contexts": "sandbox token",
  "POST /contexts/:id/restart": "sandbox token",
  "DELETE /contexts/:id": "sandbox token",
};

/** `path` is as the app has it. A route with no rule is refused to users. */
export function ruleOf(method: string, path: string): Rule | undefined {
  if (INSIDE.test(path)) return "sandbox token";
  if (/^\/(?:volumecontent\/|template-files$)/.test(path)) return "own token";
  const usual = STORED.test(path) ? "operator" : OWNED.test(path) ? "owner" : undefined;
  return RULES[`${method} ${path}`] ?? usual;
}
