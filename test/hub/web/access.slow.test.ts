import { beforeAll, expect, it } from "vitest";
import { PAGES } from "../../../hub/web/routes.js";
import { lastingReceiver } from "../../support/servers.js";
import { onEachDatabase } from "../fixture.js";
import { CALLERS } from "../route-table.js";
import { filledHub, lastLink, OTHER_PAGES, PASSWORD, pagesAbout } from "./scene.js";
import { newVisitor } from "./visitor.js";

const R = "/r/:repository";
const all = (status) => CALLERS.map(() => status);
const readers = [404, 404, 200, 200, 200, 200];
const adminsPost = (status) => [403, 403, 403, 403, 403, status];
const ownersPost = (status) => [403, 403, 403, 403, status, status];
const admins = [303, 403, 403, 403, 403, 200];
const managers = [403, 404, 404, 404, 303, 303];

const receiver = await lastingReceiver();
const WEBHOOK = { repositories: "team/none", url: receiver.url, on_push: "on" };

/** The status that each of CALLERS gets for the private team/classified, and the fields of a form. */
const TABLE = {
  "GET /": [all(200)],
  [`GET ${R}`]: [readers],
  [`GET ${R}/-/snapshots/:version`]: [readers],
  [`GET ${R}/-/snapshots/:version/pack`]: [readers],
  [`GET ${R}/-/snapshots/:version/files`]: [readers],
  [`GET ${R}/-/snapshots/:version/packages`]: [readers],
  [`GET ${R}/-/snapshots/:version/changes`]: [readers],
  [`GET ${R}/-/snapshots/:version/compare`]: [readers],
  // The snapshot has no disk.
  [`GET ${R}/-/snapshots/:version/file`]: [[404, 404, 422, 422, 422, 422]],
  [`GET ${R}/-/manifests/:version`]: [readers],
  [`GET ${R}/-/manifests/:version/raw`]: [readers],
  [`GET ${R}/-/lineage`]: [readers],
  [`GET ${R}/-/tags`]: [readers],
  [`GET ${R}/-/tags/:tag/history`]: [readers],
  [`POST ${R}/-/tags/:tag/immutable`]: [[403, 403, 403, 403, 303, 303], { immutable: "true" }],
  [`GET ${R}/-/tags/:tag/delete`]: [[404, 404, 403, 200, 200, 200]],
  [`POST ${R}/-/tags/:tag/delete`]: [[403, 403, 403, 303, 303, 303]],
  [`GET ${R}/-/settings`]: [[404, 404, 403, 200, 200, 200]],
  [`POST ${R}/-/settings`]: [[403, 404, 403, 303, 303, 303], { description: "Changed" }],
  [`GET ${R}/-/settings/visibility`]: [[404, 404, 403, 403, 200, 200]],
  [`POST ${R}/-/settings/visibility`]: [[403, 404, 403, 403, 303, 303]],
  [`GET ${R}/-/settings/ci`]: [[404, 404, 403, 403, 200, 200]],
  [`POST ${R}/-/settings/ci`]: [[403, 404, 403, 403, 400, 400]],
  [`POST ${R}/-/settings/ci/:id/remove`]: [[403, 404, 403, 403, 404, 404]],
  "GET /links/:id": [readers],
  "GET /links/:id/lineage": [readers],
  "GET /login": [[200, 303, 303, 303, 303, 303]],
  "POST /login": [all(403), { password: `forkd_${"0".repeat(64)}` }],
  // This hub has no provider. ../sign-on/ has one.
  "GET /login/sso": [all(404)],
  "GET /login/callback": [all(404)],
  "POST /account/connect": [[403, 404, 404, 404, 404, 404]],
  "GET /login/confirm": [[303, 200, 200, 200, 200, 200]],
  "POST /login/confirm": [[403, 400, 400, 400, 400, 400]],
  "GET /accounts/:name": [[303, 403, 200, 200, 200, 200]],
  "POST /accounts/:name/settings": [adminsPost(303), { quota: "1 GiB" }],
  "POST /accounts/:name/password": [ownersPost(400), { password: "short" }],
  "POST /accounts/:name/members": [ownersPost(409), { user: "reader", role: "admin" }],
  "POST /accounts/:name/members/:user": [ownersPost(303), { to: "read" }],
  "POST /accounts/:name/repositories": [ownersPost(409), { repository: "classified" }],
  "GET /accounts/:name/lock": [admins],
  "POST /accounts/:name/lock": [adminsPost(404)],
  "POST /accounts/:name/unlock": [adminsPost(303)],
  "GET /accounts/:name/remove": [admins],
  "POST /accounts/:name/remove": [adminsPost(409)],
  "GET /admin/users": [admins],
  "POST /admin/users": [adminsPost(400), { name: "not a name" }],
  "GET /admin/organisations": [admins],
  "POST /admin/organisations": [adminsPost(303), { name: "new" }],
  "POST /logout": [all(303)],
  "GET /account/tokens": [[303, 200, 200, 200, 200, 200]],
  "POST /account/tokens": [[403, 303, 303, 303, 303, 303], { name: "new", scope: "read", days: "7" }],
  "POST /account/tokens/:id/revoke": [[403, 404, 404, 404, 303, 303]],
  "GET /admin/storage": [admins],
  "GET /admin/audit": [admins],
  "GET /webhooks": [[303, 200, 200, 200, 200, 200]],
  "POST /webhooks": [[403, 403, 403, 403, 303, 303], WEBHOOK],
  "GET /webhooks/:id": [[303, 404, 404, 404, 200, 200]],
  "POST /webhooks/:id": [managers, WEBHOOK],
  "POST /webhooks/:id/ping": [managers],
  "POST /webhooks/:id/deliveries/:delivery/retry": [managers],
  "GET /webhooks/:id/delete": [[303, 404, 404, 404, 200, 200]],
  "POST /webhooks/:id/delete": [managers],
  "GET /docs/api": [all(200)],
  "GET /assets/:version/:name": [all(200)],
};

onEachDatabase("access to the web site", (backEnds) => {
  let hub;
  let spares = 0;
  const as = (caller) => newVisitor(hub, hub.tokens[caller]);
  const changes = async () => (await hub.admin.api("GET", "/audit?limit=1")).events;
  beforeAll(async () => {
    hub = await filledHub(backEnds, { webhookAllow: [receiver.host] });
  });

  /** A route's path. A form gets a tag and a token of `owner` that it may use up. */
  async function pathOf(route) {
    const values = { repository: "team/classified", version: "v1", tag: "v1", user: "reader" };
    values.name = route.includes("/assets/") ? "site.css" : "team";
    values.id = lastLink(hub.secret);
    if (route.startsWith("POST")) {
      values.tag = `spare${spares++}`;
      await hub.admin.putManifest("team/classified", values.tag, hub.secret.manifestBytes);
      values.id = (await hub.admin.api("POST", "/tokens", { user: "owner" })).token.id;
    }
    if (route.includes("/webhooks/")) {
      await hub.inner.db.write((tx) => tx.deleteFrom("webhooks").execute());
      values.id = (
        await hub.admin.api("POST", "/webhooks", { repositories: "team/none", url: receiver.url })
      ).webhook.id;
      values.delivery = (await hub.admin.api("POST", `/webhooks/${values.id}/ping`)).id;
    }
    return route.split(" ")[1].replace(/:(\w+)/g, (_, name) => values[name]);
  }

  it("has a row in the table for each page", () => {
    expect(Object.keys(TABLE).sort()).toEqual(Object.keys(PAGES).sort());
  });

  it.each(Object.keys(TABLE))("%s answers each caller as the table says", async (route) => {
    const [expected, fields] = TABLE[route];
    const statuses = [];
    for (const caller of CALLERS) {
      const visitor = await as(caller);
      const answer = await visitor[route.split(" ")[0].toLowerCase()](await pathOf(route), fields);
      expect(answer.headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
      statuses.push(answer.status);
    }
    expect(statuses).toEqual(expected);
  });

  it("shows an outsider the same of a private repository as of none, and names it nowhere", async () => {
    const absent = `sha256:${"1".repeat(64)}`;
    const unreal = [...pagesAbout("team/imaginary", "v1", absent), "/team/imaginary"];
    const real = [...pagesAbout("team/classified", "v1", lastLink(hub.secret)), "/team/classified"];
    const masked = ({ status, html }) =>
      status + html.replace(/classified|imaginary|[0-9a-f]{64}|[0-9a-f-]{36}/g, "");
    const shared = pagesAbout("demo/py-numpy", "latest", lastLink(hub.chain[1].snapshot));
    for (const visitor of [await as("anonymous"), await as("stranger")]) {
      for (const [at, path] of real.entries()) {
        expect(masked(await visitor.get(path)), path).toBe(masked(await visitor.get(unreal[at])));
      }
      for (const path of [...shared, ...OTHER_PAGES]) {
        // The API's page gives `team/*` as an example.
        expect((await visitor.get(path)).text, path).not.toMatch(/classified|team\/(?!\*)/);
      }
      expect((await visitor.get("/")).html).not.toContain('value="team"');
    }
    expect((await (await as("reader")).get(shared.at(-1))).text).toContain("team/classified:");
  });

  it("refuses every form that did not come from its own page, and changes nothing", async () => {
    const visitor = await as("admin");
    const other = await as("admin");
    for (const route of Object.keys(TABLE).filter((route) => route.startsWith("POST"))) {
      const path = await pathOf(route);
      const fields = { ...TABLE[route][1], password: hub.adminToken };
      const before = await changes();
      const origins = [{}, { origin: "null" }, { origin: "http://127.0.0.1:1" }];
      const tries = [...origins, { "sec-fetch-site": "same-site" }].map((headers) => [fields, headers]);
      if (path !== "/login" && path !== "/logout")
        tries.push([{ ...fields, form_token: "" }], [{ ...fields, form_token: other.formToken }]);
      for (const request of tries) expect((await visitor.post(path, ...request)).status, route).toBe(403);
      expect(await changes(), route).toEqual(before);
    }
  });

  it("keeps the session in a cookie that scripts cannot read, and that only pages take", async () => {
    const visitor = await as("anonymous");
    const login = { username: " Owner ", password: PASSWORD };
    const cookie = (await visitor.post("/login", login)).headers["set-cookie"];
    expect(cookie).toMatch(/^forkd_session_\d+=\w+; Max-Age=604800; Path=\/; HttpOnly; SameSite=Lax$/);
    const proxied = {
      origin: "https://hub.test",
      "x-forwarded-proto": "https",
      "x-forwarded-host": "hub.test",
    };
    const secure = await visitor.post("/login", { password: hub.tokens.owner }, proxied);
    expect(secure.headers["set-cookie"]).toMatch(/^__Host-forkd_session=.*; HttpOnly; Secure; SameSite=Lax$/);

    expect((await visitor.get("/r/team/classified")).status).toBe(200);
    for (const path of ["/api/v1/whoami", "/v2/team/classified/manifests/v1"]) {
      expect((await visitor.get(path)).status).toBe(401);
    }
  });

  it("ends a session on the server at sign-out, and with the token that began it", async () => {
    const { secret, token } = await hub.admin.api("POST", "/tokens", { user: "reader" });
    const [leaving, staying] = [await newVisitor(hub, secret), await newVisitor(hub, secret)];
    await leaving.post("/logout");
    expect((await leaving.get("/r/team/classified")).status).toBe(404);
    expect((await staying.get("/r/team/classified")).status).toBe(200);
    await hub.admin.api("DELETE", `/tokens/${token.id}`);
    expect((await staying.get("/r/team/classified")).status).toBe(404);
    expect((await staying.get("/")).text).toContain("Sign in");
  });

  it("gives a session no more than its token had", async () => {
    const visitor = await newVisitor(hub, (await hub.token({ scope: "read" })).token);
    expect((await visitor.post("/account/tokens", { scope: "admin", days: "7" })).status).toBe(403);
    expect((await visitor.get("/admin/audit")).status).toBe(403);
  });

  it("goes on from signing in only to a page of its own", async () => {
    const visitor = await as("anonymous");
    const after = async (next) =>
      (await visitor.post(`/login?next=${encodeURIComponent(next)}`, { password: hub.adminToken })).headers
        .location;
    expect(await after("/admin/audit?actor=ada")).toBe("/admin/audit?actor=ada");
    for (const next of [
      "//other.test",
      "/\\other.test",
      "/\t/other.test",
      "https://other.test",
      "/a\r\nb: c",
    ]) {
      expect(await after(next)).toBe("/");
    }
  });

  it("answers odd addresses and fields without a fault", async () => {
    const visitor = await as("admin");
    const names = [
      "q",
      "owner",
      "platform",
      "sort",
      "cursor",
      "actor",
      "repository",
      "done",
      "near",
      "path",
      "link",
      "from",
      "next",
      "action",
      "since",
      "code",
      "state",
    ];
    const fields = [
      "description",
      "readme",
      "name",
      "scope",
      "repositories",
      "days",
      "username",
      "user",
      "role",
      "quota",
      "repository",
      "claims",
    ];
    for (const route of Object.keys(TABLE).filter((route) => !route.endsWith("logout"))) {
      const [method, pattern] = route.split(" ");
      const path = await pathOf(route);
      for (const odd of ["%00", "%ff", "__proto__", "a".repeat(300)]) {
        const every = (keys) => new URLSearchParams(keys.map((key) => `${key}=${odd}`).join("&"));
        const form = { ...Object.fromEntries(every(fields)), password: hub.adminToken };
        const paths = [
          `${path}?${every(names)}`,
          pattern.replace(":repository", "team/classified").replace(/:\w+/g, odd),
          pattern.replace(/:\w+/g, odd),
        ];
        for (const address of new Set(paths)) {
          const { status } = await (method === "GET" ? visitor.get(address) : visitor.post(address, form));
          expect(status, `${method} ${address}`).toBeLessThan(500);
        }
      }
    }
  });
});
