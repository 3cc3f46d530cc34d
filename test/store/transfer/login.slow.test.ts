import { readFileSync, statSync, writeFileSync } from "node:fs";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { basicAuth, PASSWORD } from "../../registry/helpers.js";
import { startDockerRegistry } from "../../support/docker-registry.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers } from "../../support/peers.js";
import { serve } from "../../support/servers.js";
import { makeChain } from "../../support/snapshots.js";
import { onTerminal } from "../../support/terminal.js";
import { expectFailure, newUser } from "../../support/transfers.js";

let hub;
const api = (token, path, body) =>
  fetch(`${hub.url}/api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
const logIn = async (user, args, input) => (await user.ok(["login", ...args, "--json"], {}, { input })).json;
const secretIn = ({ path }) => JSON.parse(readFileSync(path, "utf8")).secret;

beforeAll(async () => {
  hub = await startTestHub();
  await api(hub.token, "accounts", { name: "ada", password: PASSWORD });
});

it("trades a password for a token, which later commands use and logout revokes", async () => {
  const user = await newUser(hub.url);
  const [base] = await makeChain(user.store, { tags: ["base"] });
  const first = await logIn(user, ["-u", "Ada"], `${PASSWORD}\r\n`);
  expect(first).toMatchObject({ url: hub.url, user: "ada" });
  expect(statSync(first.path).mode & 0o777).toBe(0o600);
  expect(readFileSync(first.path, "utf8")).not.toContain(PASSWORD);
  await user.push(base.snapshot, "ada/base");
  await expect(user.push(base.snapshot, "library/base")).rejects.toMatchObject({
    code: "FORKD_HUB_REFUSED",
    status: 403,
  });

  const replaced = secretIn(first);
  const current = secretIn(await logIn(user, ["-u", "ada", "--password-stdin"], PASSWORD));
  expect([(await api(replaced, "whoami")).status, (await api(current, "whoami")).status]).toEqual([401, 200]);

  expect(await user.json(["logout"])).toEqual({ url: hub.url, removed: true, revoked: true });
  expect((await api(current, "whoami")).status).toBe(401);
  await expect(user.pull("ada/base")).rejects.toThrow(/wants credentials/);
  expect((await user.ok(["logout"])).stdout).toContain("no saved login");
});

it.each([
  ["a line end", (token) => `${token}\n`],
  ["a mark, spaces and CRLF", (token) => `\uFEFF ${token} \r\n\r\n`],
  ["UTF-16", (token) => Buffer.from(`\uFEFF${token}\r\n`, "utf16le")],
])("saves a token from a file with %s", async (_, save) => {
  const user = await newUser(hub.url);
  expect(secretIn(await logIn(user, [`${hub.host}/`], save(hub.token)))).toBe(hub.token);
});

it("leaves valid at logout a token that it did not make", async () => {
  const user = await newUser(hub.url);
  const { secret } = await (await api(hub.token, "tokens", { user: "ada" })).json();
  await logIn(user, [], secret);
  expect(await user.json(["logout", hub.host])).toMatchObject({ removed: true, revoked: false });
  expect((await api(secret, "whoami")).status).toBe(200);
});

it("keeps the earlier login when a new one is refused", async () => {
  const user = await newUser(hub.url);
  const saved = await logIn(user, [], hub.token);
  expectFailure(
    await user.run(["login"], {}, { input: "hunter2" }),
    "FORKD_UNAUTHORIZED",
    "did not accept the token",
  );
  expectFailure(
    await user.run(["login", "-u", "ada"], {}, { input: "hunter2" }),
    "FORKD_UNAUTHORIZED",
    "password of ada",
  );
  expect((await user.run(["login"], {}, { input: "" })).code).toBe(2);
  expect(secretIn(saved)).toBe(hub.token);

  writeFileSync(saved.path, "{");
  expectFailure(await user.run(["search"]), "FORKD_BAD_INPUT", saved.path);
  expect((await user.json(["logout"])).removed).toBe(true);
});

it("sends no password where a hub redirects", async () => {
  const elsewhere = await serve((_, res) => res.end());
  const moved = await serve((req, res) =>
    res.writeHead(req.method === "GET" ? 200 : 307, { "forkd-hub": "1", location: elsewhere.url }).end(),
  );
  const user = await newUser(moved.url);
  expectFailure(
    await user.run(["login", "-u", "ada"], {}, { input: PASSWORD }),
    "FORKD_HUB_REFUSED",
    `redirects to ${elsewhere.url}`,
  );
  expect(elsewhere.requests).toEqual([]);
});

describeWithPeers(["script"], "on a terminal", () => {
  it("asks for the password without showing it", async () => {
    const { env } = await newUser(hub.url);
    const { code, screen } = await onTerminal(["login", "-u", "ada"], env, "Password: ", PASSWORD);
    expect([code, screen]).toEqual([0, expect.stringContaining(`Logged in to ${hub.url} as ada`)]);
    expect(screen).not.toContain(PASSWORD);
  });
});

describeWithPeers(["docker-registry"], "on another registry", () => {
  it("checks and saves the password, for references that name that host", async () => {
    const registry = await startDockerRegistry({ auth: basicAuth() });
    onTestFinished(registry.stop);
    const user = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
    await makeChain(user.store, { tags: ["base"] });
    const login = (input) => user.run(["login", registry.host, "-u", "ada"], {}, { input });
    expectFailure(await login("hunter2"), "FORKD_UNAUTHORIZED", "password of ada");
    expect((await login(PASSWORD)).code).toBe(0);
    await user.ok(["push", `${registry.host}/ada/base`]);
    await user.pull(`${registry.host}/ada/base`);
  });
});
