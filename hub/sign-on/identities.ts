import type { IssuedToken } from "../../schemas/hub-api.js";
import { anonymous, type Caller, requireAccountAdmin, requireUser } from "../accounts/access.js";
import { isNameFree } from "../accounts/accounts.js";
import { ADMIN } from "../accounts/authenticate.js";
import { expiryBehind, issueToken } from "../accounts/tokens.js";
import type { Change } from "../audit-log.js";
import type { Queries } from "../db/database.js";
import { hubError } from "../errors.js";
import type { Hub } from "../hub.js";
import { type Claims, valuesOf } from "./claims.js";
import { applyGroups } from "./groups.js";
import type { Provider } from "./provider.js";
import type { SignOnSettings } from "./settings.js";

/** Groups are read at each sign-on, so this bounds how long the site goes by old ones. */
export const SIGN_ON_SECONDS = 12 * 3600;
/** Leaves room for a number. */
const MAX_NAME_LENGTH = 56;

type Person = Claims & { sub: string };

export function providerOf({ provider }: Hub): Provider {
  if (provider) return provider;
  throw hubError("NOT_FOUND", "this hub has no single sign-on", {
    hint: "Its operator can start it with --oidc-issuer.",
  });
}

/**
 * Begins a session for whom the provider vouches for, and makes their account the first time. An account is found
 * by the subject alone, since users can often choose their name and address. If a user who does not sign on has the
 * name, that is a `CONFLICT`, unless they are known to be `someoneElse`.
 */
export async function signOn(
  hub: Hub,
  person: Person,
  { address, someoneElse }: { address: string | undefined; someoneElse: boolean },
): Promise<IssuedToken> {
  const { settings } = providerOf(hub);
  checkRequired(settings, person);
  const account =
    (await findIdentity(hub.db.read, settings, person))?.account ??
    (await hub.audit.change({ ...anonymous(address), user: "(sign-on)" }, (change) =>
      createUser(hub, change, person, someoneElse),
    ));
  return hub.audit.change({ ...anonymous(address), user: account }, async (change) => {
    const identity = await findIdentity(change.tx, settings, person);
    if (identity?.account !== account || identity.is_locked) {
      throw hubError("DENIED", `the account ${account} is locked`, {
        hint: "An admin of the hub can unlock it.",
      });
    }
    await applyGroups(change, settings, identity, person);
    const expires_at = Date.now() + SIGN_ON_SECONDS * 1000;
    const session = { name: "single sign-on", is_session: 1, parent: null, repositories: null } as const;
    return issueToken(change, { ...session, account, scope: "admin", expires_at });
  });
}

/** From now on this person signs on to the caller's account, in place of an identity at an earlier provider. */
export async function connectIdentity(hub: Hub, caller: Caller, person: Person): Promise<void> {
  const { settings } = providerOf(hub);
  const account = requireUser(caller);
  requireAccountAdmin(caller, account);
  checkRequired(settings, person);
  await hub.audit.change(caller, async (change) => {
    const known = await findIdentity(change.tx, settings, person);
    if (Number.isFinite(await expiryBehind(change.tx, caller.token))) {
      throw hubError("DENIED", "a token that expires cannot add a sign-on, which would not expire", {
        hint: "Sign in with the account's password, or with a token that never expires.",
      });
    }
    const own = await change.tx
      .selectFrom("identities")
      .select("issuer")
      .where("account", "=", account)
      .executeTakeFirst();
    if (!known && own?.issuer === settings.issuer)
      throw hubError("CONFLICT", `someone else signs on to the account ${account}`);
    if (known && known.account !== account) {
      throw hubError("CONFLICT", `you sign on to the account ${known.account} already`, {
        hint: "An admin of the hub can remove that account.",
      });
    }
    await applyGroups(
      change,
      settings,
      known ?? (await storeIdentity(change, settings, person, account)),
      person,
    );
  });
}

function checkRequired({ required }: SignOnSettings, person: Person): void {
  for (const [claim, allowed] of required) {
    if (valuesOf(person, claim).some((value) => allowed.includes(value))) continue;
    throw hubError("DENIED", `this hub does not admit you, because of the claim ${claim} of your identity`, {
      hint: "Ask the hub's operator for access.",
    });
  }
}

function findIdentity(db: Queries, { issuer }: SignOnSettings, { sub: subject }: Person) {
  return db
    .selectFrom("identities")
    .selectAll()
    .where((eb) => eb.and({ issuer, subject }))
    .executeTakeFirst();
}

function storeIdentity(
  { tx, record }: Change,
  { issuer }: SignOnSettings,
  { sub: subject }: Person,
  account: string,
) {
  record("account.connect", undefined, { name: account, issuer, subject });
  return tx
    .insertInto("identities")
    .values({ issuer, subject, account, is_locked: 0, is_admin_by_group: 0 })
    .onConflict((conflict) => conflict.column("account").doUpdateSet({ issuer, subject }))
    .returningAll()
    .executeTakeFirstOrThrow();
}

async function createUser(hub: Hub, change: Change, person: Person, someoneElse: boolean): Promise<string> {
  const { settings } = providerOf(hub);
  const { tx, record } = change;
  // Two tabs may sign on at once.
  const known = await findIdentity(tx, settings, person);
  if (known) return known.account;
  const wanted = nameOf(settings, person);
  if (!someoneElse && wanted !== ADMIN && (await isUnconnectedUser(tx, settings, wanted))) {
    throw hubError("CONFLICT", `there is already a user named ${wanted}, who has never used single sign-on`);
  }
  // Even if an admin has removed one of these, a user of its name would keep the hub from starting again.
  const configured = [...hub.mirrors.keys(), ...settings.groups.map(({ organisation }) => organisation)];
  let name = wanted;
  for (let count = 2; configured.includes(name) || !(await isNameFree(tx, name)); count++)
    name = `${wanted}-${count}`;
  await tx
    .insertInto("accounts")
    .values({ name, kind: "user", is_admin: 0, created_at: Date.now() })
    .execute();
  record("account.create", undefined, { name, kind: "user", admin: false });
  await storeIdentity(change, settings, person, name);
  return name;
}

async function isUnconnectedUser(tx: Queries, { issuer }: SignOnSettings, name: string): Promise<boolean> {
  const user = await tx
    .selectFrom("accounts")
    .leftJoin("identities", "account", "name")
    .select("issuer")
    .where("name", "=", name)
    .where("kind", "=", "user")
    .executeTakeFirst();
  return user !== undefined && user.issuer !== issuer;
}

/** `Zoë.Smith@example.com` becomes `zoe-smith`. */
function nameOf({ nameClaim }: SignOnSettings, person: Person): string {
  const names = [nameClaim, "email"]
    .flatMap((claim) => valuesOf(person, claim))
    .map((text) =>
      text
        .replace(/@.*/s, "")
        .normalize("NFKD")
        .replace(/\p{M}/gu, "")
        .toLowerCase()
        .slice(0, MAX_NAME_LENGTH)
        .replace(/[^a-z0-9]+/g, (gap) => (gap === "_" ? gap : "-"))
        .replace(/^[_-]|[_-]$/g, ""),
    );
  return names.find(Boolean) ?? "user";
}
