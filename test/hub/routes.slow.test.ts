import fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import { createApp } from "../../hub/http/app.js";
import { httpSettings } from "../../hub/start-hub.js";
import { PAGES } from "../../hub/web/routes.js";
import { lastingReceiver } from "../support/servers.js";
import { makeChain, tempStore } from "../support/snapshots.js";
import { artifactOf, digestOf } from "./client.js";
import { newHub, onEachDatabase } from "./fixture.js";
import { CALLERS, ROUTES } from "./route-table.js";

const SECRET = "team/classified";

onEachDatabase("every route", (backEnds) => {
  let hub;
  let snapshot;
  let receiver;
  let count = 0;
  const clients = {};
  beforeAll(async () => {
    receiver = await lastingReceiver();
    hub = await newHub(backEnds, { webhookAllow: [receiver.host] });
    Object.assign(clients, {
      anonymous: hub.anonymous,
      stranger: await hub.user("stranger", { rivals: "admin" }),
      reader: await hub.user("reader", { team: "read" }),
      writer: await hub.user("writer", { team: "write" }),
      owner: await hub.user("owner", { team: "admin" }),
      admin: await hub.token({ scope: "admin" }),
    });
    await hub.user("other");
    const store = await tempStore();
    [{ snapshot }] = await makeChain(store, { tags: ["base"] });
    await hub.admin.pushSnapshot(SECRET, "v1", store, snapshot);
  });

  /** Makes a row's request. With `isReal` false, it is about a repository and digests that do not exist. */
  async function ask(
    route,
    caller,
    { isReal = true, method = route.split(" ")[0], mangle = (request) => request } = {},
  ) {
    const { admin } = hub;
    let client = clients[caller];
    const newName = () => `spare${count++}`;
    const repository = isReal ? SECRET : "team/imaginary";
    const spares = {
      tag: (name) => admin.push(SECRET, name, artifactOf([]), []).then(() => name),
      blob: (name) => admin.pushBlob(SECRET, name),
      user: (name) => admin.api("POST", "/accounts", { name }).then(() => name),
      token: async () => (await admin.api("POST", "/tokens", { user: "other" })).token.id,
      async webhook(name) {
        await hub.inner.db.write((tx) => tx.deleteFrom("webhooks").execute());
        const wanted = { repositories: `team/${name}-none`, url: receiver.url };
        return `/api/v1/webhooks/${(await admin.api("POST", "/webhooks", wanted)).webhook.id}`;
      },
      async delivery(name) {
        const path = await spares.webhook(name);
        return `${path}/deliveries/${(await admin.ok("POST", `${path}/ping`)).json.id}`;
      },
      async repository(name) {
        if (isReal) await admin.pushArtifact(`team/${name}`, "v1", []);
        return `team/${name}`;
      },
      async upload() {
        const own = await client.call("POST", `/v2/${SECRET}/blobs/uploads/`);
        return (own.headers.location ?? (await admin.beginUpload(SECRET))).replace(SECRET, repository);
      },
      async "own token"() {
        if (client.token) client = await hub.token({ user: caller });
      },
    };
    const real = {
      digest: snapshot.digest,
      link: snapshot.links[0].id,
      blob: snapshot.links[0].index.digest,
    };
    const scene = {
      ...(isReal ? real : { digest: digestOf("1"), link: digestOf("2"), blob: digestOf("3") }),
      repository,
      newName,
      receiver: receiver.url,
      login: { username: "admin", password: hub.adminToken },
      spare: (kind) => spares[kind](newName()),
    };
    const [, pathOf, bodyOf] = ROUTES[route];
    const { path, body, headers } = mangle({ path: await pathOf(scene), body: bodyOf?.(scene) });
    return { path, ...(await client.call(method, path, body, headers)) };
  }

  it("has a row in the table", () => {
    const { routes } = createApp(
      hub.inner,
      httpSettings({}, () => false),
    );
    const served = routes
      .filter(({ method, path }) => method !== "ALL" || !path.endsWith("*"))
      .map(({ method, path }) => `${method} ${path.replace(/{[^}]*}/g, "")}`);
    // The web site's pages take a cookie, and have a table of their own in web/.
    expect([...new Set(served)].sort()).toEqual([...Object.keys(ROUTES), ...Object.keys(PAGES)].sort());
  });

  it.each(Object.keys(ROUTES))("%s answers each caller as the table says", async (route) => {
    const expected = Object.fromEntries(CALLERS.map((caller, at) => [caller, ROUTES[route][0][at]]));
    for (const method of route.startsWith("GET") ? ["GET", "HEAD"] : [undefined]) {
      const actual = {};
      for (const caller of CALLERS) actual[caller] = (await ask(route, caller, { method })).status;
      expect(actual).toEqual(expected);
    }
  });

  it("tells an outsider the same of a private repository as of none", async () => {
    const masked = ({ status, headers, bytes }) =>
      JSON.stringify({ status, ...headers, date: 0, "content-length": 0, body: String(bytes) })
        .replace(/team\/(classified|imaginary|spare\d+)/g, "NAME")
        .replace(/[0-9a-f]{16,}/g, "HEX");
    // These differ from one call to the next, and are about no repository.
    const routes = Object.keys(ROUTES).filter((route) => !/metrics|login|tokens/.test(route));
    for (const route of routes) {
      for (const caller of ["anonymous", "stranger"]) {
        const real = await ask(route, caller);
        expect(masked(real), route).toBe(masked(await ask(route, caller, { isReal: false })));
        if (!real.path.includes(SECRET)) expect(String(real.bytes), route).not.toContain("classified");
      }
    }
    expect(String((await hub.anonymous.ok("GET", "/metrics")).bytes)).not.toMatch(/team|classified|sha256/);
  });

  it("answers bad input with a 4xx, never a 500", async () => {
    const odd = [
      "",
      "%00",
      "%",
      "%ff",
      "%2f",
      "-",
      "*",
      "A",
      "é",
      "'",
      "-1",
      "1e99",
      "9".repeat(30),
      "a".repeat(300),
      "sha256:",
      "sha512:00",
      "__proto__",
      "%0d%0a",
      "WyJcdTAwMDAiXQ",
      "WzkwMDcxOTkyNTQ3NDA5OTFd",
    ];
    const queries = [
      "n",
      "last",
      "limit",
      "cursor",
      "q",
      "owner",
      "arch",
      "sort",
      "cells",
      "digest",
      "mount",
      "from",
      "user",
      "actor",
      "repository",
      "artifactType",
      "challenge",
      "action",
      "since",
      "actor_contains",
    ];
    const values = [
      null,
      -1,
      1.5,
      2 ** 53 - 1,
      1e30,
      "",
      "\0",
      "\ud800",
      "a".repeat(2000),
      [],
      ["\0"],
      {},
      true,
    ];
    const fields = [
      "name",
      "user",
      "username",
      "password",
      "description",
      "readme",
      "keep_last",
      "quota_bytes",
      "repositories",
      "expires_in_seconds",
      "links",
      "role",
      "immutable",
      "claims",
      "secret",
      "id_token",
    ];
    const pick = fc.constantFrom;
    const manglings = fc.oneof(
      fc.tuple(fc.nat(7), pick(...odd)).map(([at, text]) => (request) => {
        const parts = request.path.split("/");
        parts[Math.max(parts.length - 1 - at, Math.min(2, parts.length - 1))] = text;
        return { ...request, path: parts.join("/") };
      }),
      fc.subarray(queries, { minLength: 1, maxLength: 3 }).chain((names) =>
        pick(...odd).map((text) => (request) => ({
          ...request,
          path: `${request.path.split("?")[0]}?${names.map((name) => `${name}=${text}`).join("&")}`,
        })),
      ),
      fc.tuple(pick(...fields), pick(...values)).map(([field, value]) => (request) => ({
        ...request,
        body: request.body?.constructor === Object ? { ...request.body, [field]: value } : request.body,
      })),
      pick("", "null", "[]", "{", "\xff", "[".repeat(50_000)).map((text) => (request) => ({
        ...request,
        body: request.body && text,
      })),
      fc
        .tuple(
          pick("range", "content-range", "content-type", "authorization", "x-forwarded-host"),
          pick("x", "-", "Basic !", "Basic AA==", "Basic ADp4", "Bearer", '"', "bytes=9-1"),
        )
        .map(([name, value]) => (request) => ({ ...request, headers: { [name]: value } })),
    );
    const routes = Object.keys(ROUTES).filter((route) => !/logout|metrics/.test(route));
    for (const [seed, route] of routes.entries()) {
      for (const mangle of fc.sample(manglings, {
        seed,
        numRuns: Number(process.env.FORKD_FUZZ_RUNS ?? 12),
      })) {
        const { status, path, bytes } = await ask(route, "admin", { mangle });
        expect(status, `${route}: ${path} ${bytes}`).toBeLessThan(500);
      }
    }
  });
});
