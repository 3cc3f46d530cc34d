import type { IncomingMessage } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import { type BodyRefusals, chunksOfBody, readWholeBody } from "../../server/messages.js";
import type { Caller } from "../accounts/access.js";
import { HubError } from "../errors.js";

export interface HubEnv {
  Bindings: HttpBindings;
  Variables: {
    /** From the Authorization header. */
    caller: Caller;
  };
}

export type HubApp = Hono<HubEnv>;
export type HubContext = Context<HubEnv>;

export interface HttpSettings {
  publicUrl: string | undefined;
  proxies: number;
  redirectDownloads: boolean;
  rateLimit: number;
  anonymousRateLimit: number;
  /** See `LocalHubRecord`. */
  proofKey: string;
  isStopping(): boolean;
}

export function bodyOf(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  return chunksOfBody(incoming, refusals);
}

/** `what` names the body in the refusal of one that is too large. */
export function readBody(c: HubContext, limit: number, what: string): Promise<Buffer> {
  return readWholeBody(c.env.incoming, limit, what, refusals);
}

export const refusals: BodyRefusals = {
  malformed: (message, cause) => new HubError("BAD_REQUEST", message, { cause }),
  tooLarge: (message) => new HubError("SIZE_INVALID", message),
};
