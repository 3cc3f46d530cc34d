import { GuestRefusal } from "../../runtime/agent/agent.js";
import type { ErrorBody } from "../../schemas/daemon-api.js";
import { asForkdError, type ErrorCode, ForkdError } from "../../schemas/errors.js";
import { HttpError } from "../../server/errors.js";

export type Statuses = Partial<Record<ErrorCode, number>>;

/** Any other code is 500. */
export const STATUSES: Statuses = {
  FORKD_USAGE: 400,
  FORKD_BAD_REFERENCE: 400,
  FORKD_BAD_INPUT: 400,
  FORKD_BAD_IMAGE: 400,
  FORKD_LIMIT: 400,
  FORKD_GUEST_REFUSED: 400,
  FORKD_UNTRUSTED: 403,
  FORKD_FORBIDDEN: 403,
  FORKD_VOLUME_REFUSED: 403,
  FORKD_CANNOT_DECRYPT: 403,
  FORKD_NO_SUCH_TAG: 404,
  FORKD_NO_SUCH_SANDBOX: 404,
  FORKD_NO_SUCH_PROCESS: 404,
  FORKD_NO_SUCH_WORKSPACE: 404,
  FORKD_TAG_EXISTS: 409,
  FORKD_WRONG_STATE: 409,
  FORKD_IN_USE: 409,
  FORKD_PORT_IN_USE: 409,
  FORKD_NOT_CONFIRMED: 409,
  FORKD_NOT_BOOTABLE: 409,
  FORKD_MISSING_BLOB: 409,
  FORKD_INCOMPATIBLE_PLATFORM: 409,
  FORKD_QUOTA: 429,
  // These are the hub's refusals. A 401 would blame the client's own token.
  FORKD_UNAUTHORIZED: 502,
  FORKD_HUB_UNREACHABLE: 502,
  FORKD_HUB_REFUSED: 502,
  FORKD_TRANSFER_FAILED: 502,
  // A status below 500 would say that nothing ran.
  FORKD_INTERRUPTED: 502,
  FORKD_BUSY: 503,
  FORKD_NO_SPACE: 507,
};

export const RETRY_SOON = { "retry-after": "2" };

/** A hub does not tell a stranger whether a repository is private or missing. */
export const WHEN_FETCHING: Statuses = { FORKD_UNAUTHORIZED: 404 };

const ERRNO_STATUSES: Record<string, number> = {
  EACCES: 403,
  EPERM: 403,
  ENOENT: 404,
  EEXIST: 409,
  ESRCH: 409,
  EPIPE: 409,
  ENOSPC: 507,
};

/** `own` has the statuses in which a route differs. */
export function explain(thrown: unknown, own: Statuses = {}): HttpError {
  if (thrown instanceof HttpError) return thrown;
  const error =
    asForkdError(thrown) ??
    new ForkdError("FORKD_INTERNAL", "the daemon hit a bug", { hint: "Its log has the details." });
  const { code, message, hint } = error;
  const errno = error instanceof GuestRefusal ? error.errno : undefined;
  const status = ERRNO_STATUSES[errno ?? ""] ?? own[code] ?? STATUSES[code] ?? 500;
  const headers = status === 503 ? RETRY_SOON : {};
  return new HttpError(status, message, { code, hint, errno, headers, cause: thrown });
}

export function errorBodyOf({ message, code, hint, errno }: HttpError): ErrorBody {
  return { error: message, code, hint, errno };
}
