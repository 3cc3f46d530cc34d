import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { afterAll } from "vitest";

const closers = [];

afterAll(() => {
  for (const close of closers.splice(0)) close();
});

/** Starts a TCP or HTTP server on loopback until the test file ends, and returns its port. */
export async function listen(server, port = 0) {
  server.on("connection", (socket) => closers.push(() => socket.destroy()) && socket.on("error", () => {}));
  await once(server.listen(port, "127.0.0.1"), "listening");
  closers.push(() => server.close());
  return server.address().port;
}

/** `answer` returns the reply to a datagram, or nothing. */
export async function udpServer(answer, port = 0) {
  const socket = createSocket("udp4").on("message", (message, peer) => {
    const reply = answer(message, peer);
    if (reply) socket.send(reply, peer.port, peer.address);
  });
  await once(socket.bind(port, "127.0.0.1"), "listening");
  closers.push(() => socket.close());
  return { socket, port: socket.address().port };
}

export function dnsQuery(name) {
  const labels = name.split(".").flatMap((label) => [label.length, ...Buffer.from(label)]);
  return Buffer.of(0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, ...labels, 0, 0, 1, 0, 1);
}

/**
 * A DNS server, as FORKD_DNS names it. It gives every name the gateway's address, and a name that starts
 * with "many" a hundred addresses, which only TCP can carry.
 */
export async function dnsServer() {
  const answer = (query, limit) => {
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const count = question.at(-3) !== 1 ? 0 : question.toString("latin1", 1, 5) === "many" ? 100 : 1;
    const isCut = 16 * count > limit;
    const records = Array.from({ length: isCut ? 0 : count }, (_, index) =>
      Buffer.of(0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 10, 42, 0, 1 + index),
    );
    const header = Buffer.of(
      query[0],
      query[1],
      isCut ? 0x83 : 0x81,
      0x80,
      0,
      1,
      0,
      records.length,
      0,
      0,
      0,
      0,
    );
    return Buffer.concat([header, question, ...records]);
  };
  const port = await listen(
    createServer((socket) =>
      socket.on("data", (framed) => {
        const reply = answer(framed.subarray(2), 65535);
        socket.write(Buffer.concat([Buffer.of(reply.length >> 8, reply.length), reply]));
      }),
    ),
  );
  await udpServer((query) => answer(query, 512), port);
  return `127.0.0.1:${port}`;
}
