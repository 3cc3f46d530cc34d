import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, onTestFinished } from "vitest";
import { findPeer } from "./peers.js";
import { tempDir } from "./temp.js";

const lasting = [];

afterAll(() => {
  for (const stop of lasting.splice(0)) stop();
});

/** Takes any webhook, until the test file ends. */
export function lastingReceiver() {
  return serve(
    (_req, res) => res.end(),
    (stop) => lasting.push(stop),
  );
}

/** Serves `handle` on loopback until the test ends. `requests` lists what came in. */
export async function serve(handle, atEnd = onTestFinished) {
  const requests = [];
  const server = createServer((req, res) => {
    requests.push({ method: req.method, url: req.url, headers: req.headers, at: performance.now() });
    req.on("error", () => {});
    handle(req, res);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  atEnd(stop);
  const host = `127.0.0.1:${server.address().port}`;
  const seen = (method, part = "") => requests.filter((r) => r.method === method && r.url.includes(part));
  return { server, host, url: `http://${host}`, requests, seen, stop };
}

/** A loopback address where nothing listens any more. */
export async function deadHost() {
  const { host, stop } = await serve(() => {});
  stop();
  return host;
}

/**
 * Stands before a real registry, to inject faults. `front.fault = (req, res, forward) => …` sees each
 * request first, and returns false to let it pass. `forward(relay)` asks the registry, and hands its
 * answer to `relay`, which by default passes it on.
 */
export async function faultyFront(upstream, fault = () => false) {
  const front = await serve((req, res) => {
    const passOn = (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers));
    const forward = (relay = passOn, body = req) => {
      const outgoing = request(
        upstream + req.url,
        { method: req.method, headers: req.headers, agent: false },
        relay,
      );
      outgoing.on("error", () => res.destroy());
      res.on("close", () => outgoing.destroy());
      body.pipe(outgoing);
    };
    if (front.fault(req, res, forward) === false) forward();
  });
  return Object.assign(front, { fault });
}

/** A relay for `forward` that hands the answer's whole body to `send`, after passing on its head. */
export function withBody(res, send) {
  return async (answer) => {
    const body = Buffer.concat(await answer.toArray().catch(() => []));
    res.writeHead(answer.statusCode, answer.headers);
    await send(body);
  };
}

export function refuse(res, status, code, { headers, ...error } = {}) {
  res.req.resume();
  res.writeHead(status, { "content-type": "application/json", ...headers });
  res.end(JSON.stringify({ errors: code ? [{ code, message: code.toLowerCase(), ...error }] : [] }));
}

/**
 * A forward proxy that reaches only `target`, a loopback host, for which a tunnel must ask by `alias`.
 * `tunnels` lists its CONNECT requests.
 */
export async function forwardProxy(target, { authorization, alias = target } = {}) {
  const isAllowed = (req) => req.headers["proxy-authorization"] === authorization;
  const proxy = await serve((req, res) => {
    if (!isAllowed(req)) return refuse(res, 407);
    if (new URL(req.url).host !== target) return refuse(res, 403);
    const relay = (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers));
    req.pipe(
      request(req.url, { method: req.method, headers: req.headers }, relay).on("error", () =>
        refuse(res, 502),
      ),
    );
  });
  const tunnels = [];
  proxy.server.on("connect", (req, socket) => {
    tunnels.push(req.url);
    socket.on("error", () => {});
    if (!isAllowed(req)) return socket.end("HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n");
    if (req.url !== alias) return socket.end("HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n");
    const inner = connect(Number(target.split(":")[1]), "127.0.0.1").on("error", () => socket.destroy());
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(inner).pipe(socket);
  });
  return { ...proxy, tunnels };
}

/** A private authority, and its certificate for these subjects. Needs openssl. */
export function makeCertificates(subjects = "IP:127.0.0.1") {
  const folder = tempDir();
  const [ca, caKey, certificate, key] = ["ca.pem", "ca.key", "server.pem", "server.key"].map((name) =>
    join(folder, name),
  );
  const create = (...args) =>
    execFileSync(
      findPeer("openssl"),
      [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
        ...args,
      ],
      { stdio: "pipe" },
    );
  create("-subj", "/CN=test authority", "-keyout", caKey, "-out", ca);
  create(
    ...["-subj", "/CN=test server", "-keyout", key, "-out", certificate, "-CA", ca, "-CAkey", caKey],
    ...["-addext", `subjectAltName=${subjects}`, "-addext", "basicConstraints=CA:FALSE"],
  );
  return { ca, certificate, key, caText: readFileSync(ca, "utf8") };
}
