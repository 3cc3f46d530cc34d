import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Sandbox as E2bSandbox } from "e2b";
import { beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { parsePreviewUrl } from "../../../daemon/previews/addresses.js";
import { Controller, Sandbox } from "../../../sdk/typescript/index.js";
import { listen } from "../../runtime/network/servers.js";
import { forkd } from "../../support/cli.js";
import { open, startApp, startScene, visit } from "./scene.js";

vi.mock("../../../runtime/network/guest-servers.js", () => import("./stand-in.js"));

const token = "e2b_00000000000000000000";
const PAGE = { accept: "text/html" };
const WEB_SOCKET = { connection: "Upgrade", upgrade: "websocket", "sec-websocket-key": "a2V5" };
let scene, controller, app, sandbox, preview, withCookie, cli;

beforeAll(async () => {
  scene = await startScene({ bearerToken: token });
  controller = new Controller({ baseUrl: scene.url, token });
  cli = (...args) => forkd(args, { FORKD_URL: scene.url, FORKD_TOKEN: token });
  app = await startApp((incoming, outgoing) => {
    outgoing.setHeader("set-cookie", JSON.parse(incoming.headers["x-set-cookie"] ?? "[]"));
    outgoing.writeHead(200, { "access-control-allow-origin": "*", "clear-site-data": '"cookies"' });
    incoming.pipe(outgoing);
  });
  sandbox = await scene.spawn({ name: "web" });
  preview = await controller.previewSandbox("web", app.port);
  withCookie = { cookie: `forkd_preview=${preview.token}` };
});

const statusOf = async (url, headers, options) => (await visit(scene, url, { headers, ...options })).status;

describe("an address", () => {
  it("is printed by the command line, and moves its token into cookies that have no domain", async () => {
    const url = (await cli("preview", "web", `${app.port}`)).stdout.trim();
    expect(url).toBe(
      `http://${app.port}-${sandbox.id}.localhost:${scene.port}/?forkd_token=${preview.token}`,
    );
    const deep = `${preview.origin}//other.test/a?x=%20+&forkd_token=${preview.token}&y`;
    const { status, headers } = await visit(scene, deep, { headers: PAGE });
    expect([status, headers.location]).toEqual([303, `${preview.origin}//other.test/a?x=%20+&y`]);
    expect(headers["set-cookie"]).toEqual([
      `__Host-forkd_preview=${preview.token}; Path=/; HttpOnly; Secure; SameSite=None; Partitioned`,
      `forkd_preview=${preview.token}; Path=/; HttpOnly; SameSite=Lax`,
    ]);
  });

  it("opens one port of one sandbox, and no command", async () => {
    const other = await scene.spawn();
    const elsewhere = [preview.url.replace(sandbox.id, other.id), preview.url.replace(`${app.port}-`, "1-")];
    const forged = preview.url.replace("=0.", "=9999999999.");
    const byOwnToken = `${preview.origin}/?forkd_token=${sandbox.token}`;
    for (const url of [...elsewhere, forged, byOwnToken, preview.origin])
      expect(await statusOf(url)).toBe(401);
    expect(await statusOf(preview.origin, { authorization: `Bearer ${token}` })).toBe(401);
    expect(await statusOf(`${scene.url}/v1/sandboxes`, { authorization: `Bearer ${preview.token}` })).toBe(
      401,
    );
    expect(await statusOf(`${scene.url}/health`, { "x-access-token": preview.token })).toBe(401);
    expect(await statusOf(preview.url)).toBe(200);
  });

  it("expires, with its cookie and its open WebSockets", async () => {
    const brief = await (await Sandbox.get("web", { baseUrl: scene.url, token })).preview(app.port, {
      ttlSecs: 60,
    });
    expect((await visit(scene, brief.url, { headers: PAGE })).headers["set-cookie"][0]).toMatch(
      /Max-Age=\d\d?;/,
    );
    vi.useFakeTimers({ toFake: ["Date"], now: brief.expires_at_unix * 1000 - 200 });
    onTestFinished(() => vi.useRealTimers());
    const sent = open(scene, brief.url, { headers: WEB_SOCKET }).on("error", () => {});
    sent.on("upgrade", (_answer, socket) => socket.resume());
    const [socket] = await once(sent.end(), "socket");
    await new Promise((resolve) => socket.on("close", resolve));
    vi.setSystemTime(brief.expires_at_unix * 1000);
    expect((await visit(scene, brief.url)).text).toContain("has expired");
    expect(await statusOf(brief.origin, { cookie: `forkd_preview=${brief.token}` })).toBe(401);
  });

  it("lasts over a pause, and ends with the sandbox", async () => {
    const own = await scene.spawn();
    const { url } = await controller.previewSandbox(own.id, app.port);
    await own.pause();
    expect(await statusOf(url)).toBe(502);
    await own.resume({});
    expect(await statusOf(url)).toBe(200);
    await controller.killSandbox(own.id);
    expect(await statusOf(url)).toBe(502);
  });

  it("is refused where it could not work", async () => {
    await expect(controller.previewSandbox("web", 49983)).rejects.toThrow("keeps port");
    await expect(controller.previewSandbox("web", 70000)).rejects.toThrow("port: ");
    const { id } = await scene.spawn({ network: { mode: "none" } });
    await expect(controller.previewSandbox(id, 80)).rejects.toThrow("has no network");
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const byAddress = { method: "POST", headers, body: '{"port":80}' };
    expect((await visit(scene, "http://192.0.2.1/v1/sandboxes/web/previews", byAddress)).text).toContain(
      "--preview-url",
    );
  });

  it("lies below --preview-url", () => {
    expect(parsePreviewUrl(" *.Previews.test\r\n").origin).toBe("https://previews.test");
    for (const typed of ["https://a.test/path", "ftp://a.test", "192.0.2.1", "http://[::1]", "a b"])
      expect(() => parsePreviewUrl(typed)).toThrow("is not a domain's origin");
  });
});

describe("a request", () => {
  it("reaches the guest on every path, with its body and none of our credentials", async () => {
    const body = randomBytes(1 << 20).toString("hex");
    const headers = {
      cookie: `a=1; forkd_preview=tossed; forkd_preview=${preview.token}; __Host-forkd_session=s; b=2`,
      authorization: `Bearer ${token}`,
      "x-access-token": sandbox.token,
      "forkd-preview-token": preview.token,
      "x-api-key": "the app's own",
    };
    const url = `${preview.origin}/v1/sandboxes?a=%2f&forkd_token=${preview.token}`;
    expect((await visit(scene, url, { method: "POST", headers, body })).text).toBe(body);
    const host = new URL(preview.origin).host;
    expect(app.seen.at(-1).url).toBe("/v1/sandboxes?a=%2f");
    expect(app.seen.at(-1).headers).toEqual({
      ...{ host, "x-forwarded-host": host, "x-forwarded-proto": "http", connection: "close" },
      ...{ cookie: "a=1; b=2", "x-api-key": "the app's own", "content-length": `${body.length}` },
    });
    const withHubToken = { "x-api-key": `forkd_${"0".repeat(64)}` };
    expect(await statusOf(preview.url, withHubToken, { method: "HEAD" })).toBe(200);
    expect(app.seen.at(-1).headers).not.toHaveProperty("x-api-key");
    const audit = () => readFileSync(join(scene.services.engine.store.home, "daemon/audit.log"), "utf8");
    await expect.poll(audit).toMatch(new RegExp(`"HEAD".*"sandbox":"${sandbox.id}"`));
    expect(audit()).not.toContain(preview.token);
  });

  it("gets an answer that acts on no other host", async () => {
    const cookies = ["a=1; Domain = localhost; Path=/", "forkd_preview=x", "=forkd_preview=x", "b=2"];
    const { headers } = await visit(scene, preview.origin, {
      headers: { ...withCookie, "x-set-cookie": JSON.stringify(cookies) },
    });
    expect(headers["set-cookie"]).toEqual(["a=1; Path=/", "b=2"]);
    expect(headers["cross-origin-resource-policy"]).toBe("same-origin");
    for (const name of ["clear-site-data", "access-control-allow-origin", "cache-control"])
      expect(headers).not.toHaveProperty(name);
  });

  it.each([
    [{ "sec-fetch-site": "same-origin", origin: "null" }, "POST", 200],
    [{ "sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate" }, "GET", 200],
    [{ "sec-fetch-site": "same-site", "sec-fetch-mode": "navigate" }, "POST", 403],
    [{ "sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors" }, "GET", 403],
    [{ origin: "http://other.localhost", ...WEB_SOCKET }, "GET", 403],
  ])("with the cookie and %j, by %s, gets %i", async (headers, method, status) => {
    expect(await statusOf(preview.origin, { ...withCookie, ...headers }, { method })).toBe(status);
  });

  it.each([
    "",
    "garbage\r\n\r\n",
    "HTTP/1.1 099 Low\r\n\r\n",
    "HTTP/1.1 101 Unasked\r\n\r\n",
    "HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
  ])("gets 502 for the answer %j", async (answer) => {
    const port = await listen(createServer((socket) => socket.once("data", () => socket.end(answer))));
    const { status, text } = await visit(scene, (await controller.previewSandbox("web", port)).url);
    expect([status, text]).toEqual([502, expect.stringContaining("port is not open")]);
  });

  it("shows the guest no token in Referer, and a proxy no order of the guest's", async () => {
    const orders = { "x-accel-redirect": "/internal", "x-sendfile": "/a" };
    const { port, seen } = await startApp((_incoming, outgoing) => outgoing.writeHead(200, orders).end());
    const { url, origin } = await controller.previewSandbox("web", port);
    const { status, headers } = await visit(scene, url, { headers: { referer: `${url}&a` } });
    expect([status, seen[0].headers.referer]).toEqual([200, `${origin}/?a`]);
    expect(Object.keys(orders).filter((name) => name in headers)).toEqual([]);
  });

  it("fails if the answer is cut short, and ends the guest's if the client leaves", async () => {
    const streams = await startApp((_incoming, outgoing) => outgoing.write("a"));
    const { url } = await controller.previewSandbox("web", streams.port);
    const [cut] = await once(open(scene, url).end(), "response");
    streams.seen[0].socket.destroy();
    await expect(cut.toArray()).rejects.toThrow("aborted");
    (await once(open(scene, url).end(), "response"))[0].destroy();
    await vi.waitUntil(() => streams.seen[1].socket.destroyed, { timeout: 60_000 });
  });
});

describe("an upgrade", () => {
  it("to a WebSocket carries bytes both ways, and holds up no stop", async () => {
    const own = await startScene();
    const { url } = await new Controller({ baseUrl: own.url }).previewSandbox(
      (await own.spawn()).id,
      app.port,
    );
    const [, socket, head] = await once(open(own, url, { headers: WEB_SOCKET }).end(), "upgrade");
    let heard = head.toString("latin1");
    socket.on("data", (bytes) => (heard += bytes.toString("latin1"))).write("ping");
    await expect.poll(() => heard).toBe("\x81\x05helloping");
    await Promise.all([own.stop({ drainMs: 600_000 }), once(socket, "close")]);
  });

  it("that the guest refuses gets its answer", async () => {
    const headers = { ...withCookie, ...WEB_SOCKET };
    expect(await visit(scene, `${preview.origin}/refused`, { headers })).toMatchObject({
      status: 404,
      text: "no",
    });
  });

  it("to anything else is ignored, as Java's and curl's h2c is", async () => {
    const headers = {
      connection: "Upgrade",
      upgrade: "h2c",
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
    };
    const options = { method: "POST", headers, body: '{"port":80}' };
    expect((await visit(scene, `${scene.url}/v1/sandboxes/web/previews`, options)).status).toBe(201);
  });
});

describe("settings", () => {
  it("open a sandbox's ports to all, and give its servers another Host", async () => {
    const flags = ["--previews", "public", "--preview-host", `localhost:\${PORT}`];
    const id = (await cli("spawn", "--tag", "probe", ...flags)).stdout.trim();
    expect(await statusOf(`http://${app.port}-${id}.localhost`)).toBe(200);
    expect(app.seen.at(-1).headers.host).toBe(`localhost:${app.port}`);
  });

  it("of the daemon hold for a sandbox that has none", async () => {
    const own = await startScene({ publicPreviews: true });
    const statuses = [];
    for (const { id } of [await own.spawn(), await own.spawn({ previews: { public: false } })])
      statuses.push((await visit(own, `http://${app.port}-${id}.localhost`)).status);
    expect(statuses).toEqual([200, 401]);
  });

  it("of the network change while it runs or is paused, and pass to its forks", async () => {
    const { id } = await scene.spawn({ network: { publish: [{ guest_port: 80 }] } });
    expect((await cli("network", id, "--allow", "example.test:443")).stdout).toBe(
      "network  restricted\nallow    example.test:443\n",
    );
    await expect(controller.setSandboxNetwork(id, { mode: "none" })).rejects.toThrow("publishes nothing");
    await expect(controller.setSandboxNetwork(id, { denny: [] })).rejects.toThrow("denny");
    await controller.pauseSandbox(id);
    await controller.setSandboxNetwork(id, { deny: ["dns"] });
    expect((await controller.resumeSandbox(id)).ports).toHaveLength(1);
    const [child] = await controller.forkSandbox(id);
    expect((await cli("network", child.id, "--json")).json).toEqual({
      mode: "restricted",
      allow: [],
      deny: ["dns"],
    });
  });
});

describe("E2B's client", () => {
  const create = (network) =>
    E2bSandbox.create("probe", {
      apiUrl: scene.url,
      sandboxUrl: scene.url,
      domain: "localhost",
      apiKey: token,
      network,
    });

  it("reaches getHost with a token that runs no command", async () => {
    const box = await create();
    const [url, traffic] = [`http://${box.getHost(app.port)}`, box.trafficAccessToken];
    expect([await statusOf(url), await statusOf(url, { "e2b-traffic-access-token": traffic })]).toEqual([
      401, 200,
    ]);
    const routed = { "e2b-sandbox-id": box.sandboxId, "e2b-sandbox-port": `${app.port}` };
    expect(await statusOf(scene.url, { ...routed, "e2b-traffic-access-token": traffic })).toBe(200);
    expect(await statusOf(`${scene.url}/?forkd_token=${traffic}`, routed)).toBe(401);
    for (const name of ["x-access-token", "e2b-traffic-access-token"])
      expect(await statusOf(`http://${box.getHost(49983)}/health`, { [name]: traffic })).toBe(401);
  });

  it("sets public traffic, a mask and domains, and updates the network", async () => {
    const network = {
      allowPublicTraffic: true,
      maskRequestHost: "app.test",
      allowOut: ["*.example.test"],
      denyOut: ["0.0.0.0/0"],
    };
    const box = await create(network);
    expect(await statusOf(`http://${box.getHost(app.port)}`)).toBe(200);
    expect(app.seen.at(-1).headers.host).toBe("app.test");
    expect((await box.getInfo()).network).toMatchObject(network);
    await box.updateNetwork({ allowInternetAccess: false });
    expect(await controller.sandboxNetwork(box.sandboxId)).toEqual({
      mode: "restricted",
      allow: [],
      deny: [],
    });
  });
});
