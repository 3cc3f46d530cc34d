import { DAEMON_DEFAULTS } from "../../schemas/daemon-defaults.js";
import { ForkdError } from "../../schemas/errors.js";
import { withScheme } from "../../schemas/loopback.js";
import type { Controller, ProgressEvent } from "../../sdk/typescript/index.js";
import { showProgress } from "../terminal/progress.js";
import type { DaemonFlags } from "./options.js";

/** The SDK's client of the daemon that the flags name. A command waits for as long as its user does. */
export async function connect({ daemonUrl, daemonToken }: DaemonFlags, timeoutMs = 0): Promise<Controller> {
  const baseUrl = withScheme(daemonUrl.trim() || DAEMON_DEFAULTS.bind);
  const token = daemonToken?.trim() ?? "";
  if (!/^https?:/i.test(baseUrl) || !URL.canParse(baseUrl))
    throw new ForkdError("FORKD_USAGE", "the daemon's address is not an HTTP URL", {
      hint: "Check FORKD_URL.",
    });
  if (/[^!-~]/.test(token))
    throw new ForkdError("FORKD_USAGE", "the daemon's token is not one word of ASCII", {
      hint: "Check FORKD_TOKEN.",
    });
  const { Controller } = await import("../../sdk/typescript/controller.js");
  const { daemonFetch } = await import("./fetch.js");
  return new Controller({ baseUrl, token, timeoutMs, fetch: await daemonFetch(baseUrl) });
}

/** Whether it could be a sandbox's or a workspace's id or name. The operator writes a user's as ACCOUNT.NAME. */
export function isSandboxName(typed: string): boolean {
  return /^[\w-]+(\.[\w-]+)?$/.test(typed);
}

export function sandboxId(typed: string): string {
  if (isSandboxName(typed.trim())) return typed.trim();
  throw new ForkdError("FORKD_USAGE", `${JSON.stringify(typed)} is not a sandbox's id or name`, {
    hint: "`forkd ls` lists them. For a snapshot, use `forkd spawn`, `forkd fork` or `forkd rmi`.",
  });
}

/** Shows the progress that the daemon reports. */
export function showEvents(): (event: ProgressEvent) => void {
  const show = showProgress();
  return (event) =>
    show(event.type === "notice" ? { kind: "notice", ...event } : { kind: "bytes", ...event });
}
