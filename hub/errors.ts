import type { z } from "zod";
import { type ErrorCode, hasErrno } from "../schemas/errors.js";
import type { ErrorBody } from "../schemas/hub-api.js";
import { plainIssue } from "../schemas/plain-issues.js";
import { HttpError, type HttpErrorOptions } from "../server/errors.js";
import { Outage } from "../server/outage.js";

/** The OCI Distribution Specification's codes, then ours for what it does not cover: status and meaning. */
export const REASONS = {
  BLOB_UNKNOWN: [404, "The repository has no such blob"],
  BLOB_UPLOAD_INVALID: [400, "The upload cannot continue with this chunk"],
  BLOB_UPLOAD_UNKNOWN: [404, "There is no such upload"],
  DENIED: [403, "You lack the role or scope for this, or it would exceed a quota"],
  DIGEST_INVALID: [400, "The digest is not well formed, or does not match the content"],
  MANIFEST_BLOB_UNKNOWN: [400, "The manifest names a blob that the repository lacks: `detail.digest`"],
  MANIFEST_INVALID: [400, "The manifest or its tag is not valid"],
  MANIFEST_UNKNOWN: [404, "The repository has no such tag or digest"],
  NAME_INVALID: [400, "The repository's name is not valid"],
  NAME_UNKNOWN: [404, "There is no such repository, or you may not read it"],
  SIZE_INVALID: [413, "The blob, manifest or body is too large"],
  TOOMANYREQUESTS: [429, "Too many requests or wrong passwords. Wait as `Retry-After` says"],
  UNAUTHORIZED: [401, "A token or password is missing or wrong"],
  UNSUPPORTED: [405, "The hub does not allow this here"],

  BAD_REQUEST: [400, "A field is wrong. The message names it"],
  CONFLICT: [409, "The name is taken, or something must be unlocked or removed first"],
  INTERNAL: [500, "A fault of the hub, whose log has the cause"],
  NO_SPACE: [507, "The hub's disk or bucket is full"],
  NOT_FOUND: [404, "There is no such route, link, account or token"],
  RANGE_INVALID: [416, "The blob has no such bytes"],
  UNAVAILABLE: [503, "The database, the storage or a mirror's upstream is unavailable. Try again"],
} as const;

type Reason = keyof typeof REASONS;

const CODE_OF: Record<number, ErrorCode> = {
  400: "FORKD_BAD_INPUT",
  401: "FORKD_UNAUTHORIZED",
  413: "FORKD_LIMIT",
  503: "FORKD_IO",
  507: "FORKD_NO_SPACE",
};

/** A refusal that a service throws, and that HTTP, a web page and the command line can each show. */
export function hubError(
  reason: Reason,
  message: string,
  options: HttpErrorOptions & { status?: number } = {},
): HttpError {
  const status = options.status ?? REASONS[reason][0];
  return new HttpError(status, message, { ...options, reason, code: CODE_OF[status] ?? "FORKD_HUB_REFUSED" });
}

/** Lists one error for each detail. */
export function errorBodyOf({
  reason = "BAD_REQUEST",
  message,
  hint,
  details = [undefined],
}: HttpError): ErrorBody {
  return { errors: details.map((detail) => ({ code: reason, message, hint, detail })) };
}

export function tryLater(reason: Reason, message: string, seconds: number, cause?: unknown): HttpError {
  return hubError(reason, message, {
    hint: `Try again in ${seconds} s.`,
    headers: { "retry-after": String(seconds) },
    cause,
  });
}

/** What a client may be told about any failure. */
export function toHubError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (hasErrno(error, "ENOSPC", "EDQUOT", "FORKD_NO_SPACE")) {
    return hubError("NO_SPACE", "the hub has run out of space", {
      hint: "Delete what is no longer needed, and ask its operator to run `forkd hub gc`.",
      cause: error,
    });
  }
  if (error instanceof Outage || (error instanceof Error && "syscall" in error)) {
    return tryLater("UNAVAILABLE", "the hub cannot reach its database or storage", 1, error);
  }
  return hubError("INTERNAL", "the hub had an internal error", {
    hint: "Its log has the cause.",
    cause: error,
  });
}

/** Services check their own input, so that every face of the hub applies the same rules. */
export function checked<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  reason: Reason = "BAD_REQUEST",
): z.output<Schema> {
  const result = schema.safeParse(input, { error: plainIssue });
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const where = issue?.path.join(".");
  throw hubError(reason, `${where ? `${where}: ` : ""}${issue?.message}`.slice(0, 500));
}

/** A client's text, fit to repeat in a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text);
}
