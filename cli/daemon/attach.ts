import { once } from "node:events";
import type { StreamEvent } from "../../schemas/daemon-api.js";
import type { DaemonClient } from "./client.js";

const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export function terminalSize(): { columns: number; rows: number } {
  return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

/** Byte for byte, and no faster than it is read. */
export async function printOutput(event: StreamEvent): Promise<void> {
  if (event.type !== "stdout" && event.type !== "stderr") return;
  const stream = process[event.type];
  if (!stream.write(Buffer.from(event.data, "base64"))) await once(stream, "drain");
}

/** Passes this process's input, signals and terminal size on to the one at `path`. Returns what undoes that. */
export function attach(
  client: DaemonClient,
  path: string,
  { stdin, tty }: { stdin: boolean; tty: boolean },
): () => void {
  const detached = new AbortController();
  // These fail if the program has just ended, or has closed its input. Its own answer tells the rest.
  const post = (what: string, call: object): void =>
    void client.call("POST", `${path}/${what}`, { ...call, signal: detached.signal }).catch(() => {});
  const onSignal = (signal: string): void => post("signal", { json: { signal } });
  const onResize = (): void => post("resize", { json: terminalSize() });
  const isRaw = tty && stdin && process.stdin.isTTY;
  // Once, so that a second Ctrl-C ends this command even if the program ignores the first.
  for (const name of FORWARDED) process.once(name, onSignal);
  if (tty) process.stdout.on("resize", onResize);
  if (isRaw) process.stdin.setRawMode(true);
  if (stdin) post("input", { bytes: process.stdin, query: { close: true } });
  return () => {
    for (const name of FORWARDED) process.off(name, onSignal);
    process.stdout.off("resize", onResize);
    if (isRaw && !process.stdin.destroyed) process.stdin.setRawMode(false);
    detached.abort();
    if (stdin) process.stdin.destroy();
  };
}
