import { HttpError } from "../../server/errors.js";
import { RETRY_SOON } from "../rest/errors.js";

/** On a node's answer to a request that was placed there: what it lacks. Another node may be tried. */
export const LACKS_HEADER = "forkd-lacks";
export type Lack = "room" | "volumes";

/** Nothing of the request has run, and the same one may soon succeed. */
export function unavailable(message: string, hint = "Try again in a moment.", cause?: unknown): HttpError {
  return new HttpError(503, message, { code: "FORKD_BUSY", hint, headers: RETRY_SOON, cause });
}

export function noRoom(n: number): HttpError {
  const what = n === 1 ? "a sandbox" : `${n} sandboxes`;
  return new HttpError(503, `no node that can run this snapshot has room for ${what}`, {
    code: "FORKD_BUSY",
    hint: "Try again later, kill or pause some, or add a node. `forkd nodes` shows their room.",
    headers: { ...RETRY_SOON, [LACKS_HEADER]: "room" },
  });
}

export function noVolumes(): HttpError {
  return new HttpError(403, "no node that has room offers the volumes of this sandbox", {
    code: "FORKD_VOLUME_REFUSED",
    hint: "Each has to exist on the node, in a --volume-root. `forkd nodes` shows their room.",
    headers: { [LACKS_HEADER]: "volumes" },
  });
}

export function databaseUnavailable(cause?: unknown): HttpError {
  return unavailable(
    "the fleet's database is unavailable",
    "Running sandboxes go on. Try again soon.",
    cause,
  );
}
