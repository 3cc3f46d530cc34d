// A request as the router sees it.
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context } from "hono";
import { allowSilence } from "../../server/messages.js";
import type { Lack } from "./errors.js";
import { type Forwarder, NODE_HEADER, type Node, PLACED_HEADER } from "./forwarder.js";

// biome-ignore lint/suspicious/noExplicitAny: each face has variables of its own, and all have `sandboxId`.
export type Call = Context<{ Bindings: HttpBindings; Variables: any }>;

export function isPlaced(c: Call): boolean {
  return c.req.header(PLACED_HEADER) !== undefined && c.req.header(NODE_HEADER) !== undefined;
}

/** Resolves to whether the node has answered. With `onLack` the request is placed there. */
export async function relay(
  c: Call,
  forwarder: Forwarder,
  node: Node,
  onLack?: (lack: Lack) => void,
): Promise<boolean> {
  allowSilence(c);
  if (!(await forwarder.relay(c.env, node, { body: c.get("wholeBody"), onLack }))) return false;
  replaceAnswer(c, RESPONSE_ALREADY_SENT);
  return true;
}

/** Hono would copy the headers of the earlier answer into the new one. */
export function replaceAnswer(c: Call, answer: Response): void {
  c.res = undefined;
  c.res = answer;
}
