import { type Access, isGeneratedSecret } from "../../schemas/hub-api.js";
import type { Flag } from "../db/tables.js";
import { hubError } from "../errors.js";
import type { Hub } from "../hub.js";
import { anonymous, type Caller } from "./access.js";
import { hashSecret, isPassword } from "./secrets.js";

export const ADMIN = "admin";
/** The id of the token that the hub is started with, which the database does not hold. */
export const ADMIN_TOKEN_ID = "admin-token";

const LAST_USED_STEP_MS = 60_000;

/** Nothing is cached, so that a revoked token or a lost role ends at once on every replica. */
const TOKEN_QUERY = `
  select t.id, t.name, t.account, t.scope, t.repositories, t.expires_at, t.last_used_at, a.is_admin,
    m.organisation, m.role
  from tokens t join accounts a on a.name = t.account left join members m on m.member = t.account
  where t.hash = ?`;

interface TokenRow {
  id: string;
  name: string;
  account: string;
  scope: Access;
  repositories: string | null;
  expires_at: number | null;
  last_used_at: number | null;
  is_admin: Flag;
  organisation: string | null;
  role: Access;
}

/** The caller whose token or session this is. Throws `UNAUTHORIZED` or `TOOMANYREQUESTS`. */
export async function authenticate(hub: Hub, secret: string, address: string | undefined): Promise<Caller> {
  const hash = hashSecret(secret);
  // A generated token cannot be guessed, so it works even from an address that is locked out.
  const isGenerated = isGeneratedSecret(secret);
  const forgive = isGenerated ? undefined : hub.logins.attempt(hash, { address });
  if (hash === hub.adminTokenHash) {
    forgive?.();
    return { ...anonymous(address), user: ADMIN, isAdmin: true, scope: "admin", token: ADMIN_TOKEN_ID };
  }
  const rows = isGenerated ? await hub.db.readPrepared<TokenRow>(TOKEN_QUERY, [hash]) : [];
  const [token] = rows;
  const now = Date.now();
  if (!token || (token.expires_at !== null && token.expires_at <= now)) {
    // A daemon passes on its clients' wrong tokens, which must not lock out its own.
    if (isGenerated) hub.logins.attempt(hash, { client: address });
    hub.audit.note(anonymous(address), "login.fail", undefined, { token: token?.id });
    throw hubError("UNAUTHORIZED", token ? "the token has expired" : "the token is wrong, or was revoked", {
      hint: "Run `forkd login` again, or check FORKD_HUB_TOKEN.",
    });
  }
  if (now - (token.last_used_at ?? 0) > LAST_USED_STEP_MS) noteUse(hub, token.id, now);

  const roles = new Map<string, Access>([[token.account, "admin"]]);
  for (const { organisation, role } of rows) if (organisation !== null) roles.set(organisation, role);
  return {
    user: token.account,
    isAdmin: token.is_admin === 1,
    roles,
    scope: token.scope,
    repositories: token.repositories === null ? null : JSON.parse(token.repositories),
    token: token.id,
    tokenName: token.name || undefined,
    expiresAt: token.expires_at,
    address,
  };
}

/** Whether `authenticate`, rather than `checkPassword`, is the judge of what was typed as a password. */
export function isToken(hub: Hub, secret: string): boolean {
  return isGeneratedSecret(secret) || hashSecret(secret) === hub.adminTokenHash;
}

export async function checkPassword(
  hub: Hub,
  user: string,
  password: string,
  address: string | undefined,
  signal?: AbortSignal,
): Promise<void> {
  const guess = hashSecret(`${user}:${password}`);
  const forgive = hub.logins.attempt(guess, { address, account: user });
  const account = await hub.db.read
    .selectFrom("accounts")
    .select("password_hash")
    .where("name", "=", user)
    .executeTakeFirst();
  const check = () => isPassword(password, account?.password_hash);
  if (await hub.logins.checks.run(guess, { address, signal }, check)) return forgive();
  // An unknown name may be a password typed into the wrong field.
  hub.audit.note(anonymous(address), "login.fail", undefined, { user: account && user });
  throw hubError("UNAUTHORIZED", "the user name or the password is wrong");
}

const beingNoted = new Set<string>();

/** No request waits for this, or fails with it. */
function noteUse(hub: Hub, id: string, now: number): void {
  if (beingNoted.has(id)) return;
  beingNoted.add(id);
  hub.db
    .write((tx) => tx.updateTable("tokens").set({ last_used_at: now }).where("id", "=", id).execute())
    .catch((error) => hub.log.warn({ err: error }, "cannot record a token's use"))
    .finally(() => beingNoted.delete(id));
}
