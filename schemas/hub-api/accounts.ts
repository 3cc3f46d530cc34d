import { z } from "zod";
import { isRepositoryName } from "../reference.js";
import { apiCount, apiLine, apiTime, nextCursor, pageQuerySchema } from "./common.js";

/** Whether a secret has the form of the tokens that a hub makes, and so is too long to guess. */
export function isGeneratedSecret(secret: string): boolean {
  return /^forkd_[0-9a-f]{64}$/.test(secret);
}

/** Both a member's role and a token's scope. Each includes those before it. */
export const accessSchema = z.enum(["read", "write", "admin"]);

export const accountNameSchema = z
  .string()
  .trim()
  .toLowerCase()
  .max(64)
  .regex(/^[a-z0-9]+([_-][a-z0-9]+)*$/, "must be letters and digits, joined by single dashes or underscores");

const passwordSchema = z.string().min(8, "must have at least 8 characters").max(1024);

export const repositoryPatternSchema = z
  .string()
  .trim()
  .toLowerCase()
  .refine(
    (text) => isRepositoryName(text.replace(/\/\*$/, "")),
    "must be a name such as team/app, or team/*",
  );

export const accountSchema = z
  .object({
    name: z.string(),
    kind: z.enum(["user", "organisation"]),
    admin: z.boolean().describe("Whether the user administers the whole hub"),
    quota_bytes: apiCount.nullable().describe("Null for no quota"),
    created_at: apiTime,
  })
  .meta({ id: "Account" });

export const accountDetailSchema = accountSchema.extend({
  used_bytes: apiCount.describe("Each blob counts once, with manifests and unfinished uploads"),
  members: z.array(
    z.object({
      user: z.string(),
      role: accessSchema,
      by_group: z.literal(true).optional().describe("The role follows the user's groups at each sign-on"),
    }),
  ),
  organisations: z.array(z.object({ name: z.string(), role: accessSchema })),
  has_password: z.boolean(),
  sign_on: z
    .object({ issuer: z.string(), subject: z.string(), locked: z.boolean() })
    .nullable()
    .describe("Who the user is at the OpenID provider"),
});

export const accountQuerySchema = pageQuerySchema.extend({
  kind: accountSchema.shape.kind.optional(),
  q: apiLine(64).optional().describe("A part of the name"),
});

export const accountPageSchema = z.object({ accounts: z.array(accountSchema), next_cursor: nextCursor });

export const newAccountSchema = z.strictObject({
  name: accountNameSchema,
  kind: accountSchema.shape.kind.default("user"),
  admin: z.boolean().default(false),
  password: passwordSchema.optional(),
  quota_bytes: apiCount.nullable().default(null),
  adopt: z.boolean().default(false).describe("Take over the repositories that admins made under this name"),
});

export const accountChangeSchema = z.strictObject({
  admin: z.boolean().optional(),
  password: passwordSchema.optional(),
  current_password: z.string().max(1024).optional().describe("Needed to replace your own password"),
  quota_bytes: apiCount.nullable().optional(),
  locked: z.literal(false).optional().describe("Lets a user who was locked sign on again"),
});

export const memberChangeSchema = z.strictObject({ role: accessSchema });

const tokenSchema = z
  .object({
    id: z.string(),
    user: z.string(),
    name: z.string(),
    scope: accessSchema,
    repositories: z.array(z.string()).nullable().describe("Null for all that the user may reach"),
    created_at: apiTime,
    expires_at: apiTime.nullable(),
    last_used_at: apiTime.nullable(),
  })
  .meta({ id: "Token" });

export const tokenQuerySchema = z.object({ user: accountNameSchema.optional() });
export const tokenListSchema = z.object({ tokens: z.array(tokenSchema) });

export const newTokenSchema = z.strictObject({
  user: accountNameSchema.optional().describe("Admins may name another user"),
  name: apiLine(100).default("").describe("What it is for"),
  scope: accessSchema.default("write"),
  repositories: z
    .array(repositoryPatternSchema)
    .min(1)
    .max(100)
    .nullable()
    .default(null)
    .describe("Confines it to these names, or patterns such as `team/*`"),
  expires_in_seconds: z
    .int()
    .min(1, "must be a second or more; leave it out for a token that never expires")
    .max(100 * 365 * 86_400, "must be at most 100 years")
    .nullable()
    .default(null),
});

export const issuedTokenSchema = z.object({
  secret: z.string().describe("Shown only this once"),
  token: tokenSchema,
});

export const loginSchema = z.strictObject({
  username: apiLine(64).toLowerCase(),
  password: z.string().max(1024),
  name: apiLine(100).default("forkd login").describe("A name for the new token"),
});

export const whoamiSchema = z.object({
  user: z.string(),
  admin: z.boolean().describe("Whether this token administers the whole hub"),
  scope: accessSchema,
  repositories: tokenSchema.shape.repositories,
  organisations: z.array(z.object({ name: z.string(), role: accessSchema })),
});

export type Access = z.infer<typeof accessSchema>;
export type Account = z.infer<typeof accountSchema>;
export type AccountDetail = z.infer<typeof accountDetailSchema>;
export type AccountQuery = z.input<typeof accountQuerySchema>;
export type AccountPage = z.infer<typeof accountPageSchema>;
export type NewAccount = z.input<typeof newAccountSchema>;
export type AccountChange = z.input<typeof accountChangeSchema>;
export type MemberChange = z.input<typeof memberChangeSchema>;
export type Token = z.infer<typeof tokenSchema>;
export type TokenQuery = z.input<typeof tokenQuerySchema>;
export type TokenList = z.infer<typeof tokenListSchema>;
export type NewToken = z.input<typeof newTokenSchema>;
export type IssuedToken = z.infer<typeof issuedTokenSchema>;
export type Login = z.input<typeof loginSchema>;
export type Whoami = z.infer<typeof whoamiSchema>;
