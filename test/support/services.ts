import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll } from "vitest";

const running = new Set();

afterAll(() => Promise.all([...running].map((stop) => stop())));

/** Makes sure that a child ends with the test file. Returns what ends it sooner, and gives its exit code. */
export function own(child, defaultSignal = "SIGKILL") {
  const exited = once(child, "close");
  const stop = async (signal = defaultSignal) => {
    running.delete(stop);
    child.kill(signal);
    return (await exited)[0];
  };
  running.add(stop);
  return stop;
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a server that cannot be given port 0. If another process takes the port first, tries another. */
export async function startOnFreePort({ program, args, options, signal, isReady, port: wanted }) {
  const output = [];
  for (let attempt = 0; attempt < 3; attempt++) {
    const port = wanted ?? (await freePort());
    const child = spawn(program, await args(port), options);
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => output.push(text));
    const stop = own(child, signal);
    while (child.exitCode === null && child.signalCode === null) {
      if (await isReady(port).catch(() => false)) return { port, stop };
      await sleep(50);
    }
  }
  throw new Error(`${program} did not start:\n${output.join("")}`);
}

/** Waits until `check` gives something true, and returns that. */
export async function until(check) {
  for (;;) {
    const result = await check();
    if (result) return result;
    await sleep(20);
  }
}
