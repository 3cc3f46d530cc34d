import { randomBytes } from "node:crypto";
import { type CiRule, type CiRuleList, type NewCiRule, newCiRuleSchema } from "../../schemas/hub-api.js";
import { type Caller, requireAccess } from "../accounts/access.js";
import { ensureRepository, refreshRepository } from "../catalogue/repository-rows.js";
import type { Queries } from "../db/database.js";
import { isoTime, type Tables } from "../db/tables.js";
import { checked, hubError, quoted } from "../errors.js";
import type { Hub } from "../hub.js";
import { valuesOf } from "../sign-on/claims.js";
import { plainIssuer } from "../sign-on/settings.js";
import type { Job } from "./issuers.js";

type RuleRow = Tables["ci_rules"];

export const MAX_RULES = 50;
/** What says whose job it is: the standard's subject, then GitHub's and GitLab's own claims. */
const OWNER_CLAIMS = [
  "sub",
  ...["repository", "repository_id", "repository_owner", "repository_owner_id", "workflow_ref"],
  ...["project_path", "project_id", "namespace_path", "namespace_id"],
];
/** A prefix that holds an owner's whole name, as in `repo:acme/*` and `system:serviceaccount:builds:*`. */
const OWNER_PREFIX = /[^:/]\/.*\*$|^([^:]+:){3}.*\*$/;

export async function listCiRules(hub: Hub, caller: Caller, repository: string): Promise<CiRuleList> {
  requireAccess(caller, repository, "admin");
  return { rules: (await rulesOf(hub.db.read, repository)).map(describeRule) };
}

/** Makes the repository if it is missing, so that a job can be the first to push. */
export async function addCiRule(
  hub: Hub,
  caller: Caller,
  repository: string,
  input: NewCiRule,
): Promise<CiRule> {
  requireAccess(caller, repository, "admin");
  const { claims, access, ...rest } = checked(newCiRuleSchema, input);
  const issuer = plainIssuer(rest.issuer);
  if (!hub.ciIssuers?.names.includes(issuer)) {
    throw hubError("BAD_REQUEST", `this hub does not trust the issuer ${quoted(issuer)}`, {
      hint: "Its operator can add it with --ci-issuer.",
    });
  }
  checkClaims(claims);
  return hub.audit.change(caller, async ({ tx, actor, record }) => {
    if ((await rulesOf(tx, repository)).length >= MAX_RULES) {
      throw hubError("CONFLICT", `${repository} has ${MAX_RULES} rules, which is the limit`, {
        hint: "Remove one, or let a value that ends with * match several.",
      });
    }
    await ensureRepository(tx, repository);
    // Collection would take a repository that is not listed for the remains of a push.
    await refreshRepository(tx, repository, { is_listed: 1 });
    const id = randomBytes(8).toString("hex");
    const row = {
      id,
      repository,
      issuer,
      claims: JSON.stringify(claims),
      access,
      created_by: actor,
      created_at: Date.now(),
    };
    await tx.insertInto("ci_rules").values(row).execute();
    record("ci.allow", repository, { id, issuer, claims, access });
    return describeRule(row);
  });
}

/** Jobs that are under way lose its access at their next request. */
export async function removeCiRule(hub: Hub, caller: Caller, repository: string, id: string): Promise<void> {
  requireAccess(caller, repository, "admin");
  await hub.audit.change(caller, async ({ tx, record }) => {
    const isThere = (await rulesOf(tx, repository)).some((rule) => rule.id === id);
    if (!isThere) throw hubError("NOT_FOUND", `${repository} has no rule with the id ${quoted(id)}`);
    await tx.deleteFrom("ci_rules").where("id", "=", id).execute();
    record("ci.remove", repository, { id });
  });
}

export async function rulesMatching(db: Queries, { issuer, claims }: Job): Promise<RuleRow[]> {
  const fits = (wanted: string) => (value: string) =>
    wanted.endsWith("*") ? value.startsWith(wanted.slice(0, -1)) : value === wanted;
  const rules = await db.selectFrom("ci_rules").selectAll().where("issuer", "=", issuer).execute();
  return rules.filter((rule) =>
    Object.entries<string>(JSON.parse(rule.claims)).every(([name, wanted]) =>
      valuesOf(claims, name).some(fits(wanted)),
    ),
  );
}

/** A public service signs for all of its users, so `ref=refs/heads/main` alone would let in the world. */
function checkClaims(claims: Record<string, string>): void {
  const entries = Object.entries(claims);
  const [starred] = entries.find(([, value]) => value.slice(0, -1).includes("*")) ?? [];
  if (starred) throw hubError("BAD_REQUEST", `the value of ${quoted(starred)} may have a * only at its end`);
  const namesOwner = ([name, value]: [string, string]) =>
    OWNER_CLAIMS.includes(name) && (!value.endsWith("*") || OWNER_PREFIX.test(value));
  if (entries.some(namesOwner)) return;
  throw hubError("BAD_REQUEST", "these claims do not say whose jobs they are, so anyone's job could match", {
    hint: "Add `repository` (GitHub), `project_path` (GitLab) or `sub`, with the owner's whole name before any *.",
  });
}

function rulesOf(db: Queries, repository: string): Promise<RuleRow[]> {
  return db
    .selectFrom("ci_rules")
    .selectAll()
    .where("repository", "=", repository)
    .orderBy("created_at")
    .execute();
}

function describeRule({ id, issuer, claims, access, created_by, created_at }: RuleRow): CiRule {
  return { id, issuer, claims: JSON.parse(claims), access, created_by, created_at: isoTime(created_at) };
}
