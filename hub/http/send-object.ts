import type { ServerResponse } from "node:http";
import type { OpenObject } from "../storage/storage.js";

/** Sends an object as the body. A client that leaves is no error. After an error, the connection is closed. */
export async function sendObject(
  { body, borrow }: OpenObject,
  outgoing: ServerResponse,
  onSent: (bytes: number) => void,
): Promise<void> {
  // The socket's, because a response that waits behind another does not hear of the end.
  const { socket } = outgoing.req;
  let wake = (): void => {};
  const stop = (): void => {
    body.destroy();
    wake();
  };
  socket.once("close", stop);
  try {
    // One that waits takes no buffer before its turn, or a packet full of requests would fill our memory.
    if (!outgoing.socket && !socket.destroyed) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        outgoing.once("socket", resolve);
      });
    }
    for await (const chunk of borrow?.() ?? (body as AsyncIterable<Buffer>)) {
      if (socket.destroyed) return;
      // Only then has the kernel taken the bytes, so that a borrowed buffer may change.
      await new Promise<void>((resolve) => {
        wake = resolve;
        outgoing.write(chunk, () => resolve());
      });
      onSent(chunk.length);
    }
    outgoing.end();
  } catch (error) {
    if (socket.destroyed) return;
    socket.destroy();
    throw error;
  } finally {
    socket.off("close", stop);
    body.destroy();
  }
}
