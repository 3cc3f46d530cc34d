import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** How far a timer may be late without the link losing that time. */
const BURST_MS = 10;

/** A TCP proxy to a loopback URL. What comes back, over all connections, is limited to `megabits` a second. */
export async function startSlowLink(
  target: string,
  megabits: number,
): Promise<{ url: string; server: Server }> {
  let freeAt = 0;
  async function* limit(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      const now = performance.now();
      freeAt = Math.max(freeAt, now - BURST_MS) + (chunk.length * 8) / (megabits * 1000);
      if (freeAt > now) await sleep(freeAt - now);
      yield chunk;
    }
  }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: Number(new URL(target).port), host: "127.0.0.1", noDelay: true });
    // A client that exits resets its connections.
    pipeline(client, upstream).catch(() => {});
    pipeline(upstream, limit, client).catch(() => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, server };
}
