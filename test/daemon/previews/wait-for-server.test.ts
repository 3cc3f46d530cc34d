import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { waitForServer } from "../../../daemon/previews/wait-for-server.js";
import { unixNow } from "../../../daemon/records/record.js";
import { deadHost } from "../../support/servers.js";

vi.mock("../../../runtime/network/guest-servers.js", () => import("./stand-in.js"));

async function waitWith(command) {
  const port = Number((await deadHost()).split(":")[1]);
  const guest = { processes: { list: () => [command] } };
  return { port, socket: waitForServer(guest, port, new AbortController().signal) };
}

const commandOfAge = (secs) => ({ isRunning: true, info: { started_at_unix: unixNow() - secs } });

it("waits for the port of a command that has just started", async () => {
  const { port, socket } = await waitWith(commandOfAge(0));
  await setTimeout(100);
  const server = createServer((peer) => peer.end()).listen(port, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  expect((await socket).remotePort).toBe(port);
  (await socket).destroy();
});

it("gives up when the command ends, or is old", async () => {
  const command = commandOfAge(-3600);
  const { socket } = await waitWith(command);
  command.isRunning = false;
  expect([await socket, await (await waitWith(commandOfAge(15))).socket]).toEqual([undefined, undefined]);
});
