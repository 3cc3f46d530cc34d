import { once } from "node:events";
import { connect } from "node:net";
import { expect, it, vi } from "vitest";
import { describeWithPeers } from "../../support/peers.js";
import { startFleet } from "../fleet/scene.js";
import { open, startApp, visit } from "./scene.js";

vi.mock("../../../runtime/network/guest-servers.js", () => import("./stand-in.js"));

describeWithPeers(["postgres"], "any node of a fleet", () => {
  it("serves a preview, with its WebSockets, and changes the rules of a paused sandbox", async () => {
    const { nodes, rows } = await startFleet([{}, {}]);
    const [holder, other] = nodes;
    const app = await startApp((_incoming, outgoing) => outgoing.end("page"));
    const [{ id }] = await holder.spawnHere();
    const { url, origin } = await other.ok("POST", `/v1/sandboxes/${id}/previews`, { port: app.port });
    expect(new URL(url).port).toBe(new URL(other.url).port);
    expect((await visit(other, origin)).status).toBe(401);
    const [, cookie] = (await visit(other, url, { headers: { accept: "text/html" } })).headers["set-cookie"];
    const headers = { cookie: cookie.split(";")[0], origin };
    expect((await visit(other, origin, { headers })).text).toBe("page");
    expect(JSON.stringify(app.seen[0].headers)).not.toContain("forkd");

    // Node refuses to send the first header without a chunked body. The second alone upgrades nothing.
    for (const odd of ["trailer: a", "upgrade: websocket"]) {
      const raw = connect(new URL(other.url).port, "127.0.0.1");
      const lines = [`host: ${new URL(origin).host}`, `cookie: ${headers.cookie}`, "connection: close", odd];
      raw.write(`GET / HTTP/1.1\r\n${lines.join("\r\n")}\r\n\r\n`);
      expect(String((await once(raw, "data"))[0])).toMatch(/^HTTP\/1.1 200/);
      raw.destroy();
    }

    const upgrade = { ...headers, connection: "Upgrade", upgrade: "websocket" };
    const [, socket, head] = await once(open(other, origin, { headers: upgrade }).end(), "upgrade");
    let heard = head.toString("latin1");
    socket.on("data", (bytes) => (heard += bytes.toString("latin1"))).write("ping");
    await expect.poll(() => heard, { timeout: 60_000 }).toBe("\x81\x05helloping");
    socket.destroy();

    await other.ok("POST", `/v1/sandboxes/${id}/pause`);
    const version = () => rows("select xmin::text from sandboxes");
    const before = await version();
    expect([(await visit(other, url)).status, await version()]).toEqual([502, before]);
    const rules = { mode: "restricted", allow: ["example.test:443"], deny: [] };
    await other.ok("PUT", `/v1/sandboxes/${id}/network`, rules);
    await holder.ok("POST", `/v1/sandboxes/${id}/resume`);
    expect(await holder.ok("GET", `/v1/sandboxes/${id}/network`)).toEqual(rules);
    expect((await visit(holder, url)).text).toBe("page");

    // Whoever has no token learns nothing from the start of an id, or from a name.
    const start = id.slice(0, 8);
    await rows(`insert into sandboxes select '${start}0000000', owner, '', 'twin', 'paused', 4e12, null, details
      from sandboxes`);
    for (const [typed, port] of [start, id.slice(0, 13), "twin"].flatMap((each) =>
      [80, 49983].map((port) => [each, port]),
    )) {
      const inside = { "e2b-sandbox-id": typed, "e2b-sandbox-port": port, "x-access-token": "wrong" };
      for (const node of nodes) {
        const { status, text } = await visit(node, `${node.url}/health`, { headers: inside });
        expect([status, /sb-\w{12}/.test(text)]).toEqual([502, false]);
      }
    }
  });
});
