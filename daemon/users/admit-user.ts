import type { Context } from "hono";
import { matchedRoutes } from "hono/route";
import { isGeneratedSecret } from "../../schemas/hub-api/accounts.js";
import { HttpError } from "../../server/errors.js";
import { ID_PREFIX } from "../records/record.js";
import { isSameSecret } from "../rest/guards.js";
import { ambiguous, noSuchSandbox } from "../sandboxes/errors.js";
import type { Services } from "../services.js";
import { forbidden } from "./powers.js";
import { ruleOf } from "./rules.js";
import { fullName, type User } from "./user.js";

/**
 * Resolves to false if `secret` is no user's token, which leaves the request to the face's check for the
 * operator's. Otherwise it holds the request to its route's rule.
 */
export async function admitUser(
  c: Context,
  services: Services,
  secret: string | undefined,
  operatorToken: string | undefined,
): Promise<boolean> {
  // Nothing else goes to the hub: it may be the operator's token with a slip in it.
  if (!services.accounts || secret === undefined || !isGeneratedSecret(secret)) return false;
  if (isSameSecret(secret, operatorToken ?? "")) return false;
  const caller = await services.accounts.identify(secret);
  c.set("caller", caller);

  const route = matchedRoutes(c).find(({ method }) => method !== "ALL");
  if (!route) throw new HttpError(404, "the daemon has no such route for users");
  const rule = ruleOf(route.method, route.path);
  if (rule === "user") return true;
  if (rule !== "owner") throw forbidden(`${c.req.method} ${c.req.path.slice(0, 200)}`, hintFor(route.path));

  const pattern = route.path.split("/");
  const at = pattern.findIndex((segment) => segment.startsWith(":"));
  const typed = c.req.path.split("/")[at] ?? "";
  if (pattern[at] === ":name") {
    c.set("ownParams", { name: fullName(caller, typed) });
    return true;
  }
  const id = ID_PREFIX.test(typed) ? await ownId(services, caller, typed) : fullName(caller, typed);
  // E2B's handlers read the path themselves, and its clients send only whole ids.
  if (pattern[1] !== "v1" && id !== typed) throw noSuchSandbox(typed);
  c.set("ownParams", { id });
  c.set("sandboxId", services.sandboxes.match(id)[0]?.id ?? id);
  return true;
}

/** The start of an id is looked for among the caller's own, so that it tells nothing of others. */
async function ownId(
  { sandboxes, records, fleet }: Services,
  { owner }: User,
  typed: string,
): Promise<string> {
  const [here] = sandboxes.match(typed);
  if (here?.id === typed && here.record.owner === owner) return typed;
  if (fleet?.router.ownerOf(typed) === owner) return typed;
  const found = await records.findOwned(owner, typed);
  if (found.length > 1) throw ambiguous(typed, found);
  if (found[0]) return found[0].id;
  throw noSuchSandbox(typed);
}

function hintFor(path: string): string | undefined {
  if (!/snapshots|store|templates/.test(path)) return undefined;
  return "A user's snapshots are on the hub: push, describe and delete them there, and spawn them by name.";
}
