import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { OPERATOR } from "../../../hub/accounts/access.js";
import { startHub } from "../../../hub/index.js";
import { createWebhook } from "../../../hub/webhooks/webhooks.js";
import { tempDir } from "../../support/temp.js";
import { Client } from "../client.js";
import { newHub, onEachDatabase } from "../fixture.js";
import { newVisitor } from "../web/visitor.js";
import { hubWithProvider } from "./scene.js";

const DAY = 86_400_000;

onEachDatabase("signing on", (backEnds) => {
  let hub;
  beforeAll(async () => {
    hub = await hubWithProvider(backEnds);
  });
  const rolesOf = async (name) =>
    Object.fromEntries((await hub.account(name)).organisations.map(({ name, role }) => [name, role]));

  it("makes an account once, and finds it by the subject whatever the name becomes", async () => {
    const first = await hub.signOn("1", { preferred_username: "Zoë.Smith@example.com" }, "?next=/docs/api");
    expect([first.status, first.headers.location, first.user]).toEqual([303, "/docs/api", "zoe-smith"]);
    expect([...first.visitor.cookies.keys()]).toEqual([expect.stringMatching(/^forkd_session/)]);
    expect((await hub.signOn("1", { preferred_username: "zoe.jones" })).user).toBe("zoe-smith");
    expect(await hub.account("zoe-smith")).toMatchObject({
      admin: false,
      has_password: false,
      sign_on: { issuer: hub.provider.issuer, subject: "1" },
    });
    expect((await hub.signOn("1", undefined, "?next=//other.test")).headers.location).toBe("/");
  });

  it("gives no one a name that is another's, or that has repositories", async () => {
    await hub.admin.pushArtifact("orphan/app", "v1", []);
    const cases = [
      [{ preferred_username: "zoe.smith" }, "zoe-smith-2"],
      [{ preferred_username: "Admin" }, "admin-2"],
      [{ preferred_username: "team" }, "team-2"],
      [{ preferred_username: "library" }, "library-2"],
      [{ preferred_username: "orphan" }, "orphan-2"],
      [{ preferred_username: "张伟", email: "wei_zhang@example.com" }, "wei_zhang"],
      [{ preferred_username: "x".repeat(300) }, "x".repeat(56)],
      [{}, "user"],
    ];
    for (const [claims, name] of cases) expect((await hub.signOn(`for ${name}`, claims)).user).toBe(name);
  });

  it("lets an earlier user connect their account, and never hands it to a namesake", async () => {
    const { token } = await hub.user("ada");
    const refused = await hub.signOn("ada", { preferred_username: "ada" });
    expect([refused.status, refused.user]).toEqual([409, undefined]);
    expect((await hub.signOn("other ada", { preferred_username: "ada" }, "?account=new")).user).toBe("ada-2");

    const connect = async (subject, visitor, comeBack = visitor) => {
      const { headers } = await visitor.post("/account/connect");
      for (const [name, value] of visitor.cookies)
        if (name.includes("sign_on")) comeBack.cookies.set(name, value);
      return comeBack.get(await hub.visitProvider(headers.refresh.slice("0; url=".length), subject));
    };
    const ada = await newVisitor(hub, token);
    expect((await connect("ada", ada, await newVisitor(hub, hub.adminToken))).status).toBe(403);
    expect((await connect("other ada", ada)).text).toContain("You sign on to the account ada-2 already");
    const brief = await hub.token({ user: "ada", scope: "admin", expires_in_seconds: 3600 });
    expect((await connect("ada", await newVisitor(hub, brief.token))).text).toContain("A token that expires");
    expect((await connect("ada", ada)).status).toBe(303);
    expect((await ada.get("/accounts/ada")).text).toContain("You can now sign on to this account");
    hub.provider.people.third = {};
    expect((await connect("third", ada)).text).toContain("Someone else signs on to the account ada");
    expect((await hub.signOn("ada")).user).toBe("ada");
  });

  it("makes roles follow groups, and leaves those that were given by hand", async () => {
    const withGroups = (...groups) => hub.signOn("bo", { preferred_username: "bo", groups });
    await withGroups("leads", "engineers", "cn=All staff,ou=groups", "unknown", "ops");
    expect([await rolesOf("bo"), (await hub.account("bo")).admin]).toEqual([
      { everyone: "read", team: "admin" },
      true,
    ]);
    await withGroups("engineers");
    expect([await rolesOf("bo"), (await hub.account("bo")).admin]).toEqual([{ team: "write" }, false]);
    await hub.admin.api("PUT", "/accounts/everyone/members/bo", { role: "write" });
    await hub.admin.api("PATCH", "/accounts/bo", { admin: true });
    await withGroups("cn=All staff,ou=groups", "ops");
    await withGroups();
    expect([await rolesOf("bo"), (await hub.account("bo")).admin]).toEqual([{ everyone: "write" }, true]);
  });

  it("keeps a locked user out until they are unlocked, and gives them no password of their own", async () => {
    const { visitor } = await hub.signOn("cy", { preferred_username: "cy" });
    expect((await visitor.post("/accounts/cy/password", { password: "a way around it" })).status).toBe(403);
    await hub.admin.api("DELETE", "/accounts/cy/credentials");
    expect((await visitor.get("/accounts/cy")).status).toBe(303);
    expect(await hub.signOn("cy")).toMatchObject({
      status: 403,
      user: undefined,
      text: expect.stringContaining("cy is locked"),
    });
    await hub.admin.api("PATCH", "/accounts/cy", { locked: false });
    expect((await hub.signOn("cy")).user).toBe("cy");
  });

  it("gives the command line a token once its code is confirmed, and only once", async () => {
    const begin = () => hub.anonymous.api("POST", "/login/requests", { name: "laptop" });
    const collect = ({ secret }) => hub.anonymous.call("POST", "/api/v1/login/collect", { secret });
    const { visitor } = await hub.signOn("di", { preferred_username: "di" });
    const answer = (code, answer) => visitor.post(`/login/confirm?code=${code}`, { answer });
    const [wanted, unwanted, late, orphaned] = [await begin(), await begin(), await begin(), await begin()];

    expect((await collect(wanted)).json).toEqual({ issued: null });
    await answer(wanted.code.toLowerCase().replace("-", "+"), "yes");
    const answers = await Promise.all([collect(wanted), collect(wanted)]);
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 404]);
    const { secret, token } = answers.find(({ status }) => status === 200).json.issued;
    expect(await new Client(hub.url, secret).api("GET", "/whoami")).toMatchObject({ user: "di" });
    expect(Math.round((Date.parse(token.expires_at) - Date.now()) / DAY)).toBe(30);

    await answer(unwanted.code, "");
    await hub.inner.db.write((tx) =>
      tx
        .updateTable("login_requests")
        .set({ expires_at: Date.now() })
        .where("code", "=", late.code)
        .execute(),
    );
    expect((await answer(late.code, "yes")).text).toContain("No login is waiting with that code");
    await answer(orphaned.code, "yes");
    await visitor.post("/logout");
    for (const request of [unwanted, late, orphaned]) expect((await collect(request)).status).toBe(404);
  });

  it("lets no lesser token confirm a login, and no address pile them up", async () => {
    const { code } = await hub.anonymous.api("POST", "/login/requests", {});
    const lesser = await newVisitor(hub, (await hub.token({ scope: "write" })).token);
    expect((await lesser.post(`/login/confirm?code=${code}`, { answer: "yes" })).status).toBe(403);
    const more = await Promise.all(
      Array.from({ length: 25 }, () => hub.anonymous.call("POST", "/api/v1/login/requests", {})),
    );
    expect(more.filter(({ status }) => status === 429)).toHaveLength(6);
  });
});

describe("a sign-on is refused", () => {
  let hub;
  const staff = { preferred_username: "eve", realm: { roles: ["staff"] } };
  beforeAll(async () => {
    hub = await hubWithProvider({}, { require: ["realm.roles=staff", "realm.roles = guest"] });
  });
  async function expectRefusal({ status, text, user }, reason, expected = 403) {
    expect([status, user]).toEqual([expected, undefined]);
    expect(text).toMatch(reason);
    expect((await hub.admin.api("GET", "/accounts?kind=user")).accounts).toHaveLength(1);
  }

  it("while the provider is down, which does not stop the hub from starting", async () => {
    hub.provider.isDown = true;
    onTestFinished(() => Object.assign(hub.provider, { isDown: false }));
    await expectRefusal(
      await (await newVisitor(hub)).get("/login/sso"),
      /no usable answer from the identity provider/,
      503,
    );
  });

  it.each([
    ["issuer", { iss: "https://other.test" }, /iss/],
    ["audience", { aud: "another-client" }, /aud/],
    ["nonce", { nonce: "of another attempt" }, /nonce/],
    ["expiry", { exp: Math.floor(Date.now() / 1000) - 60 }, /exp/],
  ])("for an ID token with a wrong %s", async (_, forge, claim) => {
    hub.provider.forge = forge;
    onTestFinished(() => Object.assign(hub.provider, { forge: undefined }));
    await expectRefusal(
      await hub.signOn("eve", staff),
      new RegExp(`not valid for this hub.*${claim.source}`),
    );
  });

  it("without a claim that the operator requires, or by the provider", async () => {
    await expectRefusal(
      await hub.signOn("eve", { ...staff, realm: { roles: ["alumni"] } }),
      /claim realm.roles/,
    );
    await expectRefusal(await hub.signOn("nobody"), /provider refused the sign-on.*not staff/);
  });

  it("with a word to the operator if the hub's secret is wrong", async () => {
    const mistyped = await hubWithProvider({}, { clientSecret: "wrong" });
    await expectRefusal(await mistyped.signOn("eve", staff), /check its client id, secret/);
  });

  it("in another browser than the one that began it, and a second time", async () => {
    hub.provider.people.eve = staff;
    const [visitor, other] = [await newVisitor(hub), await newVisitor(hub)];
    const callback = await hub.visitProvider((await visitor.get("/login/sso")).headers.location, "eve");
    await expectRefusal(await other.get(callback), /not begun in this browser/);
    other.cookies = new Map(visitor.cookies);
    expect((await visitor.get(callback)).status).toBe(303);
    expect((await other.get(callback)).status).toBe(403);
  });
});

it("gives a new user no name that a webhook or one of the hub's options has", async () => {
  const hub = await hubWithProvider();
  await hub.admin.api("DELETE", "/accounts/everyone");
  const webhook = { repositories: "planned/*", url: `${hub.url}/private-path` };
  await createWebhook({ ...hub.inner, webhookTargets: undefined }, OPERATOR, webhook);
  for (const name of ["everyone", "planned"])
    expect((await hub.signOn(name, { preferred_username: name })).user).toBe(`${name}-2`);
});

it("names the option that keeps a hub with sign-on from starting", async () => {
  const oidc = { issuer: "http://127.0.0.1:9", clientId: "hub" };
  const start = (options, data = tempDir()) =>
    startHub({ data, bind: "127.0.0.1:0", logLevel: "silent", ...options });
  const cases = [
    [{ oidc: { ...oidc, issuer: "http://login.test" } }, /--oidc-issuer/],
    [{ oidc: { ...oidc, clientId: " " } }, /--oidc-client-id/],
    [{ oidc: { ...oidc, groups: ["engineers"] } }, /--oidc-group "engineers"/],
    [{ oidc: { ...oidc, groups: ["a=team:boss"] } }, /--oidc-group/],
    [{ oidc: { ...oidc, require: ["hd"] } }, /--oidc-require/],
    [{ ciIssuers: [oidc.issuer] }, /--public-url/],
    [{ ciIssuers: ["github"], publicUrl: "https://hub.test" }, /--ci-issuer "github"/],
  ];
  for (const [options, message] of cases) await expect(start(options)).rejects.toThrow(message);
  const hub = await newHub();
  await hub.user("ada");
  await expect(start({ oidc: { ...oidc, groups: ["a=ada"] } }, hub.location.data)).rejects.toThrow(
    /organisation ada/,
  );
});
