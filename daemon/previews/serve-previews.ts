import type { Socket } from "node:net";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Next } from "hono";
import { type RelayOptions, relayHttp } from "../../runtime/network/http/relay.js";
import { MAX_PORT } from "../../schemas/network-rule.js";
import { HttpError, renderErrors } from "../../server/errors.js";
import { allowSilence, clientGone } from "../../server/messages.js";
import { hasCode, notRunning } from "../e2b/errors.js";
import type { DaemonContext } from "../rest/endpoint.js";
import { explain } from "../rest/errors.js";
import { refuseWebPages } from "../rest/guards.js";
import type { Launched } from "../sandboxes/launcher.js";
import type { Services } from "../services.js";
import { previewBaseOf } from "./addresses.js";
import { admit, splitTarget } from "./admit.js";
import { cookiesFor } from "./cookies.js";
import { confineAnswer, headersForGuest } from "./headers.js";
import { type PreviewTarget, previewTargetOf } from "./target.js";
import { waitForServer } from "./wait-for-server.js";

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Answers every request for a server in a guest, so that no route of the API lies on a preview's origin. */
export function servePreviews(services: Services, daemonToken: string | undefined) {
  const onError = renderErrors<DaemonContext>(services.log, { explain: (thrown) => explain(thrown), render });
  return async (c: DaemonContext, next: Next): Promise<Response | undefined> => {
    c.set("previewUrl", services.previews.url);
    const target = previewTargetOf(c.env?.incoming.headers ?? {});
    if (!target) return void (await next());
    c.set("sandboxId", target.id);
    const here = async (): Promise<void> => {
      c.res = await serve(c, services, target, daemonToken);
    };
    try {
      await services.sandboxes.resuming;
      // Only the sandbox's own node checks the token.
      await (services.fleet ? services.fleet.router.intoSandbox(c, here, target.id) : here());
      return undefined;
    } catch (error) {
      const isGone = hasCode(error, "FORKD_WRONG_STATE", "FORKD_NO_SUCH_SANDBOX");
      return onError(isGone ? notRunning(target.id) : error, c);
    }
  };
}

async function serve(
  c: DaemonContext,
  { sandboxes, previews }: Services,
  target: PreviewTarget,
  daemonToken: string | undefined,
): Promise<Response> {
  const { incoming, outgoing } = c.env;
  const { id, port } = target;
  if (!target.hasOwnOrigin) refuseWebPages(c.req, daemonToken !== undefined);
  if (!(Number.isInteger(port) && port >= 1 && port <= MAX_PORT))
    throw new HttpError(400, `a port is 1 to ${MAX_PORT}`);
  const sandbox = sandboxes.match(id).find((each) => each.id === id);
  if (!sandbox) throw notRunning(id);
  const settings = sandbox.record.settings.previews;
  const admission = admit(
    incoming,
    sandbox.record,
    target,
    target.hasOwnOrigin && (settings?.public ?? previews.arePublic),
  );
  const { path } = splitTarget(incoming.url ?? "/");
  const scheme = previewBaseOf(c).protocol.slice(0, -1);
  if (admission.from === "address" && wantsPage(c)) {
    // The token moves to a cookie, where the page cannot read it.
    for (const cookie of cookiesFor(admission.token, admission.expiresAtMs, scheme === "https"))
      c.header("set-cookie", cookie, { append: true });
    return c.redirect(
      `${scheme}://${incoming.headers.host}${new URL(c.req.url).pathname}${path.replace(/^[^?]*/, "")}`,
      303,
    );
  }
  allowSilence(c);
  const left = admission.expiresAtMs - Date.now();
  const expiry = left < MAX_TIMER_MS ? setTimeout(() => incoming.socket.destroy(), left) : undefined;
  outgoing.once("close", () => clearTimeout(expiry));
  const visit = { port, scheme, host: settings?.host, sandboxToken: sandbox.token, daemonToken };
  // A WebSocket is a use only until it is open, so that a forgotten tab keeps no sandbox alive.
  await sandbox.use((guest) =>
    relay(c, guest, port, {
      path,
      headers: headersForGuest(incoming, visit),
      editAnswer(headers) {
        for (const name of outgoing.getHeaderNames()) outgoing.removeHeader(name);
        confineAnswer(headers, admission);
      },
    }),
  );
  return RESPONSE_ALREADY_SENT;
}

async function relay(c: DaemonContext, guest: Launched, port: number, options: RelayOptions): Promise<void> {
  const notOpen = (why: string, hint?: string): HttpError =>
    new HttpError(502, `the sandbox runs, but its port is not open for HTTP at ${port}: ${why}`, { hint });
  let socket: Socket | undefined;
  try {
    socket = await waitForServer(guest, port, clientGone(c));
    if (socket) await relayHttp(c.env.incoming, c.env.outgoing, socket, options);
  } catch (error) {
    const { message, hint } = error as HttpError;
    throw hasCode(error, "FORKD_BUSY") ? error : notOpen(message, hint);
  }
  if (!socket) throw notOpen("nothing listens there", "Start the server, and try again.");
}

function wantsPage(c: DaemonContext): boolean {
  return c.req.method === "GET" && Boolean(c.req.header("accept")?.includes("text/html"));
}

/** Programs get the form of E2B's errors. */
function render({ status, message, hint }: HttpError, c: DaemonContext): Response {
  const text = hint ? `${message}. ${hint}` : message;
  return wantsPage(c) ? c.text(`forkd: ${text}\n`, status) : c.json({ code: status, message: text }, status);
}
