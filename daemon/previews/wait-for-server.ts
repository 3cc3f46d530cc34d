import type { Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import { connectToServer } from "../../runtime/network/guest-servers.js";
import { unixNow } from "../records/record.js";
import type { Launched } from "../sandboxes/launcher.js";

const START_SECS = 15;
/** Each try takes a process in the guest, and so time from the server. */
const POLL_MS = 250;

/** Programs start a server and ask for its page at once. So a closed port is tried again while a command is new. */
export async function waitForServer(
  { vm, processes }: Launched,
  port: number,
  signal: AbortSignal,
): Promise<Socket | undefined> {
  const earlier = processes.list();
  const mayOpen = (): boolean =>
    earlier.some(({ isRunning, info }) => isRunning && unixNow() - info.started_at_unix < START_SECS);
  for (;;) {
    const isLastTry = !mayOpen();
    const socket = await connectToServer(vm, port, signal);
    if (socket || isLastTry) return socket;
    await setTimeout(POLL_MS, undefined, { signal });
  }
}
