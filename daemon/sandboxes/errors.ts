import { ForkdError } from "../../schemas/errors.js";
import type { SandboxRecord } from "../records/record.js";

/** This node cannot take more sandboxes now. Nothing of the request has run. */
export class NoRoom extends ForkdError {
  constructor(message: string, hint?: string) {
    super("FORKD_BUSY", message, { hint });
  }
}

/** This node lacks a sandbox's volume, which another may have. Nothing of the request has run. */
export class NoVolume extends ForkdError {
  constructor({ code, message, hint }: ForkdError) {
    super(code, message, { hint });
  }
}

/** Why a sandbox ends, when that is no fault of its guest. */
export function endedBecause(reason: string, hint?: string): ForkdError {
  return new ForkdError("FORKD_NO_SUCH_SANDBOX", reason, { hint });
}

export function suspended(name: string | null): ForkdError {
  return endedBecause(`its workspace ${name} was suspended`, `Run \`forkd workspace resume ${name}\`.`);
}

/** The answer to a request that a sandbox's state does not allow. Nothing of the request has run. */
export function wrongState({ id, state, ending }: SandboxRecord): ForkdError {
  if (ending) {
    const hint = ending.hint ?? "`forkd ls` lists the sandboxes.";
    return new ForkdError("FORKD_NO_SUCH_SANDBOX", `the sandbox ${id} has ended: ${ending.reason}`, { hint });
  }
  const hint = state === "paused" ? `Run \`forkd resume ${id}\` first.` : undefined;
  return new ForkdError("FORKD_WRONG_STATE", `the sandbox ${id} is ${state}`, { hint });
}

/** No refusal: what the request began is in the snapshot. */
export function interrupted(id: string): ForkdError {
  return new ForkdError("FORKD_INTERRUPTED", `the sandbox ${id} was paused in the middle of this request`, {
    hint: "A command or code goes on when the sandbox resumes, so sending it again may run it twice.",
  });
}

export function noSuchSandbox(typed: string): ForkdError {
  return new ForkdError("FORKD_NO_SUCH_SANDBOX", `there is no sandbox ${typed}`, {
    hint: "`forkd ls` lists the sandboxes, and `forkd ls --ended` those that have ended.",
  });
}

export function workLost(names: string[]): ForkdError {
  return new ForkdError("FORKD_IO", `could not pause, and so lost the work in: ${names.join(", ")}`, {
    hint: "The log says why. A workspace resumes from its last pause.",
  });
}

export function nameInUse({ name, workspace }: SandboxRecord): ForkdError {
  const message = `there is a ${workspace ? "workspace" : "sandbox"} ${name} already`;
  return new ForkdError("FORKD_IN_USE", message, { hint: "Use that one, or choose another name." });
}

export function ambiguous(prefix: string, [first, second]: { id: string }[]): ForkdError {
  const message = `${prefix} is ambiguous: it starts ${first?.id} and ${second?.id}`;
  return new ForkdError("FORKD_BAD_INPUT", message, { hint: "Give more of the id." });
}
