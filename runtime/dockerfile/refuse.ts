import { ForkdError } from "../../schemas/errors.js";

/** A mistake in a Dockerfile. Whoever reads the instruction adds its line. */
export function refuse(
  reason: string,
  hint = "docs/guides/dockerfiles.md says what is supported.",
): ForkdError {
  return new ForkdError("FORKD_BAD_INPUT", reason, { hint });
}
