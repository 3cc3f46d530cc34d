import { generateKeyPairSync } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { AllowList } from "../../hub/webhooks/allow-list.js";
import { withRegistry } from "../../registry/with-registry.js";
import { signDigest } from "../../store/format/signature.js";
import { putSignature } from "../../store/sign/remote.js";
import { ADMIN_TOKEN, startTestHub } from "../support/hub.js";
import { serve } from "../support/servers.js";
import { until } from "../support/services.js";
import { artifactOf, Client } from "./client.js";
import { newHub, onEachDatabase } from "./fixture.js";
import { newVisitor } from "./web/visitor.js";

/** Keeps what it gets in `got`, and answers with `receiver.answer`. */
async function newReceiver() {
  const got = [];
  const receiver = await serve(async (req, res) => {
    const body = Buffer.concat(await req.toArray()).toString();
    got.push({ path: req.url, headers: req.headers, body });
    receiver.answer(res);
  });
  return Object.assign(receiver, { got, answer: (res) => res.end() });
}

/** A hub with one webhook, for `team/*`. */
async function hookedHub(backEnds = {}) {
  const receiver = await newReceiver();
  const hub = await newHub(backEnds, { webhookAllow: [receiver.host] });
  const add = (more) =>
    hub.admin.api("POST", "/webhooks", { repositories: "team/*", url: receiver.url, ...more });
  const { secret, webhook } = await add();
  const path = `/webhooks/${webhook.id}`;
  const log = async (query = "") => (await hub.admin.api("GET", `${path}/deliveries${query}`)).deliveries;
  const attempted = (count) =>
    until(async () => (await log()).find(({ attempts }) => attempts.length === count));
  const setRows = (values) =>
    hub.inner.db.write((tx) => tx.updateTable("webhook_deliveries").set(values).execute());
  return { receiver, hub, add, secret, path, log, attempted, setRows };
}

onEachDatabase("webhooks", (backEnds) => {
  test("tell of each push, signature and deletion once, across replicas, as the standard's library verifies", async () => {
    const { receiver, hub, secret, log } = await hookedHub(backEnds);
    const { admin } = await newHub({ place: hub.place }, { webhookAllow: [receiver.host] });
    const { digest, manifest } = await admin.pushArtifact("team/app", "v1", ["x"]);
    const bundle = signDigest(digest, generateKeyPairSync("ed25519").privateKey);
    await withRegistry(undefined, { hub: hub.url, token: ADMIN_TOKEN }, (registry) =>
      putSignature(registry, "team/app", { digest, size: manifest.length }, bundle),
    );
    await admin.pushArtifact("team/app", `${digest.replace(":", "-")}.sig`, ["older form"]);
    await admin.pushArtifact("teammate/app", "v1", ["of another"]);
    expect((await admin.putManifest("team/app", "refused", artifactOf(["absent"]))).status).toBe(400);
    await admin.putManifest("team/app", "v2", manifest);
    await hub.collect({ keepLast: 1, dryRun: true });
    await hub.collect({ keepLast: 1 });
    await admin.ok("DELETE", "/v2/team/app/manifests/v2");
    await admin.ok("DELETE", `/v2/team/app/manifests/${digest}`);
    await admin.api("DELETE", "/repositories/team/app");

    await until(async () => (await log()).every(({ state }) => state === "delivered"));
    const deliveries = (await log()).reverse();
    const by = { repository: "team/app", actor: "admin" };
    const signed = ["sign", { ...by, digest, signature: expect.stringMatching(/^sha256:/) }];
    expect(deliveries.map(({ payload }) => [payload.type, payload.data])).toEqual([
      ["push", { ...by, digest, tags: ["v1"], kind: "artifact" }],
      signed,
      signed,
      ["push", { ...by, digest, tags: ["v2"], kind: "artifact" }],
      ["delete", { ...by, actor: "(operator)", scope: "tag", tags: ["v1"] }],
      ["delete", { ...by, scope: "tag", tags: ["v2"] }],
      ["delete", { ...by, scope: "manifest", digest, tags: [] }],
      ["delete", { ...by, scope: "repository" }],
    ]);
    const verified = receiver.got.map(({ body, headers }) => [
      headers["webhook-id"],
      new Webhook(secret).verify(body, headers),
    ]);
    expect(verified.sort()).toEqual(deliveries.map(({ id, payload }) => [id, payload]).sort());
    const [{ body, headers }] = receiver.got;
    expect(() => new Webhook(secret).verify(`${body} `, headers)).toThrow();
  });

  test("retry under one id, honour Retry-After, give up in the end, and can be sent again", async () => {
    const { receiver, hub, path, log, attempted, setRows } = await hookedHub(backEnds);
    receiver.answer = (res) => res.writeHead(503, { "retry-after": "7200" }).end('{"error":"inner detail"}');
    await hub.admin.api("POST", `${path}/ping`);
    const first = await attempted(1);
    expect(first).toMatchObject({
      state: "pending",
      attempts: [{ status: 503, error: "the receiver answered 503" }],
    });
    expect(Date.parse(first.next_attempt_at) - Date.parse(first.attempts[0].time)).toBeGreaterThanOrEqual(
      7_200_000,
    );

    receiver.answer = (res) => res.destroy();
    await setRows({ due_at: 0, failures: 8 });
    expect(await attempted(2)).toMatchObject({ state: "failed", next_attempt_at: null });

    receiver.answer = (res) => res.writeHead(204).end();
    await hub.admin.api("POST", `${path}/deliveries/${first.id}/retry`);
    expect((await attempted(3)).attempts.map(({ status }) => status)).toEqual([503, null, 204]);
    expect(receiver.got.map(({ headers }) => headers["webhook-id"])).toEqual(Array(3).fill(first.id));

    // A hub that starts drops what is older than 30 days.
    await setRows({ created_at: 0 });
    await newHub({ place: hub.place });
    await until(async () => (await log()).length === 0);
  });
});

test("go only to what the operator allows, when they are made and when they are sent", async () => {
  const { receiver, hub, path, attempted } = await hookedHub();
  const other = await newReceiver();
  for (const [method, at, body] of [
    ["POST", "/webhooks", { repositories: "*" }],
    ["PATCH", path, {}],
  ]) {
    const { outcome, error } = await hub.admin.call(method, `/api/v1${at}`, { ...body, url: other.url });
    expect([outcome, error.hint]).toEqual([
      "400 BAD_REQUEST",
      expect.stringContaining(`--webhook-allow ${other.host}`),
    ]);
  }

  receiver.answer = (res) => res.writeHead(307, { location: other.url }).end();
  await hub.admin.api("POST", `${path}/ping`);
  expect((await attempted(1)).attempts[0].error).toContain("no redirect is followed");
  // The operator's own command does not know the list.
  await hub.run(["webhook", "set", path.split("/").at(-1), "--url", other.url]);
  const { id } = await hub.admin.api("POST", `${path}/ping`);
  const refused = await until(
    async () =>
      (await hub.admin.api("GET", `${path}/deliveries`)).deliveries.find((each) => each.id === id)
        .attempts[0],
  );
  expect(refused.error).toContain("not served with --webhook-allow");
  expect(other.requests).toEqual([]);

  const closed = await newHub();
  expect(
    await closed.admin.outcome("POST", "/api/v1/webhooks", { repositories: "*", url: receiver.url }),
  ).toBe("400 BAD_REQUEST");
});

test("a rule allows its own name or range, on its own port", async () => {
  const { url, host } = await newReceiver();
  const { port } = new URL(url);
  const allows = (rule, target = url) => new AllowList([rule]).allows(new URL(target));
  expect([host, ` ${host} `, `127.0.0.0/30:${port}`].map((rule) => allows(rule))).toEqual([true, true, true]);
  expect(["127.0.0.1", `127.0.0.2/31:${port}`, `localhost:${port}`].map((rule) => allows(rule))).toEqual([
    false,
    false,
    false,
  ]);
  expect(
    [`LOCALHOST:${port}`, `127.0.0.0/8:${port}`].map((rule) => allows(rule, `http://localhost:${port}`)),
  ).toEqual([true, false]);
  for (const rule of ["", "*", url, "127.1", "127.0.0.1/33", "localhost/8", "localhost:70000"])
    expect(() => new AllowList([rule]), rule).toThrow("--webhook-allow");
});

test("are disabled by a 410, and a receiver that hangs holds up no other", async () => {
  const { receiver, hub, add, path, log, attempted } = await hookedHub();
  await add({ url: `${receiver.url}/hangs`, repositories: "*" });
  await add({ url: `${receiver.url}/deletions`, events: ["delete"] });
  receiver.answer = (res) => res.req.url === "/hangs" || res.writeHead(410).end();
  await hub.admin.pushArtifact("own/app", "v1", ["x"]);
  await until(() => receiver.got.length === 1);
  await hub.admin.pushArtifact("team/app", "v1", ["x"]);
  expect(await attempted(1)).toMatchObject({ state: "failed" });
  expect((await hub.admin.api("GET", path)).enabled).toBe(false);
  await hub.admin.pushArtifact("team/app", "v2", ["x"]);
  expect(await log()).toHaveLength(1);
  expect(await hub.admin.outcome("POST", `/api/v1${path}/ping`)).toBe("409 CONFLICT");
  expect(receiver.got.map((request) => request.path)).toEqual(["/hangs", "/"]);
});

test("belong to their namespace's admins, go with its account, and keep their secret", async () => {
  const { receiver, hub, secret, add } = await hookedHub();
  const alice = await hub.user("alice");
  const wanted = (repositories) => ({ repositories, url: `${receiver.url}/private-path` });
  const outcomes = [];
  for (const repositories of ["*", "team/*", "alice", " Alice/* "])
    outcomes.push(await alice.outcome("POST", "/api/v1/webhooks", wanted(repositories)));
  expect(outcomes).toEqual(["403 DENIED", "403 DENIED", "400 BAD_REQUEST", "201"]);
  const { error } = await alice.call("POST", "/api/v1/webhooks", wanted("team/*"));
  expect(error.hint).toContain("the organisation's admins");
  const names = async (client) =>
    (await client.api("GET", "/webhooks")).webhooks.map((each) => each.repositories);
  expect(await names(alice)).toEqual(["alice/*"]);
  expect(await (await hub.token({ user: "alice" })).outcome("GET", "/api/v1/webhooks")).toBe("403 DENIED");
  expect(JSON.stringify(await hub.admin.api("GET", "/webhooks"))).not.toContain(secret);
  expect(JSON.stringify(hub.auditLines())).not.toMatch(/whsec_|private-path/);
  await expect(add({ url: `http://me:pw@${receiver.host}` })).rejects.toThrow("no user or password");

  await hub.admin.api("DELETE", "/accounts/alice");
  expect(await names(hub.admin)).toEqual(["team/*"]);
});

test("are not saved or deleted by a form that showed older settings, which then shows the newer", async () => {
  const { receiver, hub, path } = await hookedHub();
  const visitor = await newVisitor(hub, hub.adminToken);
  const shownBy = ({ html }) => /name="shown" value="([^"]+)"/.exec(html)[1];
  const [settings, question] = [await visitor.get(path), await visitor.get(`${path}/delete`)];
  expect(settings.text).not.toContain("Saved in the meantime");
  const url = `${receiver.url}/newer`;
  await hub.admin.api("PATCH", path, { url });

  const typed = { url: `${receiver.url}/typed`, on_push: "on" };
  const saved = await visitor.post(path, { ...typed, shown: shownBy(settings) });
  const deleted = await visitor.post(`${path}/delete`, { shown: shownBy(question) });
  for (const { status, text } of [saved, deleted])
    expect([status, text]).toEqual([412, expect.stringContaining(url)]);
  expect(saved.html).toContain(`value="${typed.url}"`);
  expect(await hub.admin.api("GET", path)).toMatchObject({ url });
  expect((await visitor.post(`${path}/delete`, { shown: shownBy(deleted) })).status).toBe(303);
});

test("are added and inspected from the command line, and what is pending outlasts a restart", async () => {
  const receiver = await newReceiver();
  const args = ["--webhook-allow", receiver.host];
  const hub = await startTestHub({ args });
  const run = async (...words) => (await hub.run(["webhook", ...words])).stdout.trim();
  const secret = await run("add", "team/*", receiver.url, "--events", "Push, sign");
  await new Client(hub.url, hub.token).pushArtifact("team/app", "v1", ["x"]);
  await until(() => receiver.got.length === 1);
  await hub.stop("SIGTERM");
  const [{ id, events }] = JSON.parse(await run("list", "--json")).webhooks;
  expect(events).toEqual(["push", "sign"]);
  await run("ping", id);
  expect(await run("deliveries", id)).toMatch(/ping +- +pending[\s\S]*push +team\/app/);

  await newHub({ place: hub.place }, { webhookAllow: [receiver.host] });
  const { body, headers } = await until(() =>
    receiver.got.find((request) => request.body.includes('"ping"')),
  );
  expect(new Webhook(secret).verify(body, headers).type).toBe("ping");
});
