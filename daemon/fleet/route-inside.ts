import type { HonoRequest, MiddlewareHandler } from "hono";
import pLimit from "p-limit";
import { proofOf } from "../e2b/access.js";
import { type SandboxRecord, WHOLE_ID } from "../records/record.js";
import { unavailable } from "./errors.js";
import type { Fleet } from "./fleet.js";

const MAX_SEARCHES = 64;
const NAMES_IT_IN_THE_PATH = /^\/(v\d|sandboxes|snapshots|templates|volumes)(\/|$)/;

/**
 * Middleware for what goes into a sandbox: E2B's commands and files. The credential of
 * such a request is the sandbox's own, which its node checks.
 */
export function routeInside({ router, parts: { sandboxes, records } }: Fleet): MiddlewareHandler {
  // Anyone can ask for this search, so it never takes more than one connection.
  const inTurn = pLimit(1);
  const search = (isProven: (record: SandboxRecord) => boolean): Promise<SandboxRecord | undefined> => {
    if (inTurn.pendingCount >= MAX_SEARCHES) throw unavailable("too many requests name no sandbox");
    return inTurn(async () => (await records.listEverywhere()).find(isProven));
  };
  return async (c, next) => {
    let id = idOf(c.req);
    if (id === undefined ? isProvenOnly(c.req) : !WHOLE_ID.test(id)) {
      // A name or the start of an id can be guessed, so it counts only with the sandbox's token.
      const isProven = proofOf(c, true);
      const found =
        id === undefined
          ? (sandboxes.list().find(isProven) ?? (await search(isProven)))
          : (await sandboxes.lookUp(id.slice(0, 200))).find(isProven);
      id = found?.id;
    }
    return id === undefined ? next() : router.intoSandbox(c, next, id);
  };
}

function idOf(req: HonoRequest): string | undefined {
  const [, id] = /^\d+-(sb-[0-9a-f]+)\./.exec(req.header("host")?.toLowerCase() ?? "") ?? [];
  const isInside = req.header("e2b-sandbox-port") !== undefined || !NAMES_IT_IN_THE_PATH.test(req.path);
  return id ?? (isInside ? req.header("e2b-sandbox-id") : undefined);
}

/** Older clients, and signed URLs, name no sandbox. */
function isProvenOnly(req: HonoRequest): boolean {
  const hasProof = req.header("x-access-token") !== undefined || req.query("signature") !== undefined;
  return hasProof && !NAMES_IT_IN_THE_PATH.test(req.path);
}
